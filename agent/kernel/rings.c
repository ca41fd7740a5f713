#include "agent/kernel/rings.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "agent/kernel/ring_view.h"
#include "common/clock.h"
#include "common/vector.h"

/* A drain ends at a record this much younger than itself, so a busy ring cannot hold the loop. */
#define MAX_OVERRUN_NS (10 * NS_PER_MS)

struct kernel_rings {
	struct ring_view *main;
	VECTOR(struct ring_view *) others;
	record_handler handler;
	void *context;
	int epoll_fd;
	bool draining;
	uint64_t main_drained_ns, other_drained_ns; /* when each last drain began */
};

static bool on_main_record(void *context, const void *data, size_t bytes)
{
	const struct record_header *record = data;
	struct kernel_rings *rings = context;

	rings->handler(rings->context, record, bytes);
	return record->time_ns <= rings->main_drained_ns + MAX_OVERRUN_NS;
}

static void drain_main(struct kernel_rings *rings)
{
	rings->main_drained_ns = clock__monotonic_ns();
	ring_view__consume(rings->main, on_main_record, rings);
}

static bool on_other_record(void *context, const void *data, size_t bytes)
{
	const struct record_header *record = data;
	struct kernel_rings *rings = context;

	if (bytes < sizeof(*record))
		return true;
	if (record->time_ns >= rings->main_drained_ns)
		drain_main(rings);
	rings->handler(rings->context, record, bytes);
	return record->time_ns <= rings->other_drained_ns + MAX_OVERRUN_NS;
}

/* A ring polls as readable whenever it holds anything, so only its edges mean a wakeup. */
static int watch(struct kernel_rings *rings, int map_fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	return epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, map_fd, &event) ? -errno : 0;
}

int kernel_rings__new(int main_fd, record_handler handler, void *context, struct kernel_rings **out)
{
	struct kernel_rings *rings = calloc(1, sizeof(*rings));
	int err;

	if (!rings)
		return -ENOMEM;
	rings->handler = handler;
	rings->context = context;
	rings->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	err = rings->epoll_fd < 0 ? -errno : ring_view__new(main_fd, &rings->main);
	err = err ?: watch(rings, main_fd);
	if (err) {
		kernel_rings__free(rings);
		return err;
	}
	*out = rings;
	return 0;
}

void kernel_rings__free(struct kernel_rings *rings)
{
	if (!rings)
		return;
	ring_view__free(rings->main);
	vector__each(ring, &rings->others)
		ring_view__free(*ring);
	vector__free(&rings->others);
	if (rings->epoll_fd >= 0)
		close(rings->epoll_fd);
	free(rings);
}

int kernel_rings__add(struct kernel_rings *rings, int map_fd)
{
	struct ring_view *ring;
	int err = ring_view__new(map_fd, &ring);

	if (err)
		return err;
	if (vector__push(&rings->others, ring)) {
		ring_view__free(ring);
		return -ENOMEM;
	}
	return watch(rings, map_fd);
}

int kernel_rings__fd(const struct kernel_rings *rings)
{
	return rings->epoll_fd;
}

void kernel_rings__acknowledge(struct kernel_rings *rings)
{
	struct epoll_event edges[16];

	epoll_wait(rings->epoll_fd, edges, sizeof(edges) / sizeof(*edges), 0);
}

void kernel_rings__drain(struct kernel_rings *rings)
{
	if (rings->draining)
		return;
	rings->draining = true;
	drain_main(rings);
	vector__each(ring, &rings->others) {
		rings->other_drained_ns = clock__monotonic_ns();
		ring_view__consume(*ring, on_other_record, rings);
	}
	rings->draining = false;
}
