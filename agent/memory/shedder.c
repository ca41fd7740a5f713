#include "agent/memory/shedder.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include "agent/memory/usage.h"
#include "agent/stacks/stacks.h"
#include "common/clock.h"
#include "common/log.h"

/* Shares of the limit. What lies above is for one turn's records, and for packing a message. */
#define CACHES_SHED_PERCENT 70
#define STACKS_SHED_PERCENT 85
#define RECOVERY_PERCENT 5 /* below either, so that it does not flap */
/* The caches, and the open window's stacks, may then take these parts of the limit. */
#define TIGHT_PARTS 16
#define TIGHT_WINDOW_PARTS 48
/* Packing a window takes several times its stacks, so it must go while it is this part of the room.
 */
#define ROOM_PARTS 8
#define LIMIT_INTERVAL_NS (10 * NS_PER_S)
#define TRIM_INTERVAL_NS NS_PER_S
#define MB 1e6

struct shedder {
	const struct pipeline_parts *parts;
	struct control *control;
	uint64_t option_bytes, limit_bytes, map_bytes;
	uint64_t limit_due_ns, trim_due_ns;
	size_t kept_pool_bytes; /* what the last early window did not release */
	int statm_fd;
	bool sheds_caches, sheds_stacks;
};

static int start(void *context)
{
	struct shedder *s = context;

	s->map_bytes = usage__map_bytes();
	return 0;
}

static uint64_t used_bytes(const struct shedder *s)
{
	return s->map_bytes + usage__private_bytes(s->statm_fd);
}

static bool is_over(const struct shedder *s, uint64_t bytes, uint64_t percent, bool was_over)
{
	return s->limit_bytes &&
	       bytes >= s->limit_bytes / 100 * (percent - (was_over ? RECOVERY_PERCENT : 0));
}

static void release(struct shedder *s, uint64_t now_ns)
{
	const struct pipeline_parts *parts = s->parts;
	size_t pool_bytes = pool__bytes(parts->pool);
	bool is_window_large =
		pool_bytes > s->kept_pool_bytes + s->limit_bytes / TIGHT_WINDOW_PARTS;

	s->kept_pool_bytes = MIN(s->kept_pool_bytes, pool_bytes);
	if (!is_window_large && now_ns < s->trim_due_ns)
		return;
	s->trim_due_ns = now_ns + TRIM_INTERVAL_NS;
	if (s->sheds_caches)
		control__shed_history(s->control);
	stacks__trim(parts->stacks);
	pool__sweep(parts->pool); /* first, since packing can then use that memory */
	if (is_window_large) {
		recorder__send_early(parts->recorder);
		pool__sweep(parts->pool);
		s->kept_pool_bytes = pool__bytes(parts->pool);
	}
	malloc_trim(0);
}

static void note_change(const struct shedder *s, const char *what, bool sheds, uint64_t bytes)
{
	if (sheds)
		log_warn_limited("the agent takes %.0f of its %.0f MB, so it sheds %s; raise "
				 "--memory-limit or its cgroup's limit",
				 (double)bytes / MB, (double)s->limit_bytes / MB, what);
	else
		log_debug("the agent has room for %s again", what);
}

static uint64_t tick(void *context, uint64_t now_ns)
{
	struct shedder *s = context;
	uint64_t bytes;

	if (now_ns >= s->limit_due_ns) {
		uint64_t cgroup_bytes = usage__cgroup_limit_bytes() ?: s->option_bytes;

		s->limit_bytes = MIN(cgroup_bytes, s->option_bytes ?: cgroup_bytes);
		s->limit_due_ns = now_ns + LIMIT_INTERVAL_NS;
	}
	bytes = s->limit_bytes ? used_bytes(s) : 0;
	if (is_over(s, bytes, CACHES_SHED_PERCENT, s->sheds_caches) != s->sheds_caches) {
		s->sheds_caches = !s->sheds_caches;
		stacks__squeeze(s->parts->stacks,
				s->sheds_caches ? s->limit_bytes / TIGHT_PARTS : 0);
		if (!is_over(s, bytes, STACKS_SHED_PERCENT, false))
			note_change(s, "caches", s->sheds_caches, bytes);
	}
	if (s->sheds_caches ||
	    (s->limit_bytes &&
	     pool__bytes(s->parts->pool) >
		     s->kept_pool_bytes +
			     (s->limit_bytes - MIN(bytes, s->limit_bytes)) / ROOM_PARTS)) {
		release(s, now_ns);
		bytes = used_bytes(s);
	}
	if (is_over(s, bytes, STACKS_SHED_PERCENT, s->sheds_stacks) != s->sheds_stacks) {
		s->sheds_stacks = !s->sheds_stacks;
		resolver__shed_stacks(s->parts->resolver, s->sheds_stacks);
		note_change(s, "caches and stacks", s->sheds_stacks, bytes);
	}
	return LOOP_NEVER;
}

int shedder__new(const struct pipeline_parts *parts, struct control *control, uint64_t limit_bytes,
		 struct shedder **out)
{
	struct shedder *s = calloc(1, sizeof(*s));
	struct loop_module module = { .start = start, .tick = tick, .context = s };

	if (!s || loop__add(parts->loop, &module)) {
		free(s);
		return -ENOMEM;
	}
	s->parts = parts;
	s->control = control;
	s->option_bytes = limit_bytes;
	s->statm_fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	*out = s;
	return 0;
}

void shedder__free(struct shedder *s)
{
	if (s && s->statm_fd >= 0)
		close(s->statm_fd);
	free(s);
}
