#include "agent/loop.h"

#include <errno.h>
#include <poll.h>
#include <time.h>

#include "common/clock.h"
#include "common/vector.h"

struct watcher {
	void (*ready)(void *context);
	void *context;
};

struct loop {
	VECTOR(struct loop_module) modules;
	/* Parallel arrays. */
	VECTOR(struct pollfd) fds;
	VECTOR(struct watcher) watchers;
};

int loop__new(struct loop **out)
{
	*out = calloc(1, sizeof(**out));
	return *out ? 0 : -ENOMEM;
}

void loop__free(struct loop *loop)
{
	if (!loop)
		return;
	vector__free(&loop->modules);
	vector__free(&loop->fds);
	vector__free(&loop->watchers);
	free(loop);
}

int loop__add(struct loop *loop, const struct loop_module *module)
{
	return vector__push(&loop->modules, *module);
}

int loop__watch(struct loop *loop, int fd, void (*ready)(void *context), void *context)
{
	struct pollfd polled = { .fd = fd, .events = POLLIN };
	struct watcher watcher = { ready, context };

	if (vector__push(&loop->watchers, watcher))
		return -ENOMEM;
	if (vector__push(&loop->fds, polled)) {
		loop->watchers.count--;
		return -ENOMEM;
	}
	return 0;
}

int loop__start(struct loop *loop)
{
	vector__each(module, &loop->modules) {
		int err = module->start ? module->start(module->context) : 0;

		if (err)
			return err;
	}
	return 0;
}

uint64_t loop__tick(struct loop *loop, uint64_t now_ns)
{
	uint64_t earliest_ns = LOOP_NEVER;

	vector__each(module, &loop->modules) {
		uint64_t next_ns =
			module->tick ? module->tick(module->context, now_ns) : LOOP_NEVER;

		if (next_ns < earliest_ns)
			earliest_ns = next_ns;
	}
	return earliest_ns;
}

void loop__flush(struct loop *loop, uint64_t now_ns)
{
	vector__each(module, &loop->modules) {
		if (module->flush)
			module->flush(module->context, now_ns);
	}
}

void loop__stop(struct loop *loop)
{
	vector__each(module, &loop->modules) {
		if (module->stop)
			module->stop(module->context);
	}
}

int loop__wait(struct loop *loop, uint64_t deadline_ns)
{
	uint64_t now_ns = clock__monotonic_ns();
	uint64_t wait_ns = deadline_ns > now_ns ? deadline_ns - now_ns : 0;
	struct timespec timeout = { (time_t)(wait_ns / NS_PER_S), (long)(wait_ns % NS_PER_S) };

	if (ppoll(loop->fds.items, loop->fds.count, &timeout, NULL) < 0)
		return errno == EINTR ? 0 : -errno;
	/* By index, because a callback may watch another fd. */
	for (size_t i = 0; i < loop->fds.count; i++) {
		struct watcher watcher = loop->watchers.items[i];

		if (loop->fds.items[i].revents && watcher.ready)
			watcher.ready(watcher.context);
	}
	return 0;
}
