#include "agent/kernel/rings.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/vector.h"

/* A drain ends at a record this much younger than itself, so a busy ring cannot hold the loop. */
#define MAX_OVERRUN_NS (10 * NS_PER_MS)

struct kernel_rings {
	struct ring_buffer *main;
	VECTOR(struct ring_buffer *) others;
	record_handler handler;
	void *context;
	int epoll_fd;
	bool draining;
	uint64_t main_drained_ns, other_drained_ns; /* when each last drain began */
};

static void drain_main(struct kernel_rings *rings)
{
	rings->main_drained_ns = clock__monotonic_ns();
	ring_buffer__consume(rings->main);
}

static int on_main_record(void *context, void *data, size_t bytes)
{
	const struct record_header *record = data;
	struct kernel_rings *rings = context;

	rings->handler(rings->context, record, bytes);
	return record->time_ns > rings->main_drained_ns + MAX_OVERRUN_NS ? -EAGAIN : 0;
}

static int on_other_record(void *context, void *data, size_t bytes)
{
	const struct record_header *record = data;
	struct kernel_rings *rings = context;

	if (bytes < sizeof(*record))
		return 0;
	if (record->time_ns >= rings->main_drained_ns)
		drain_main(rings);
	rings->handler(rings->context, record, bytes);
	return record->time_ns > rings->other_drained_ns + MAX_OVERRUN_NS ? -EAGAIN : 0;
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
	if (rings->epoll_fd >= 0)
		rings->main = ring_buffer__new(main_fd, on_main_record, rings, NULL);
	err = rings->main ? watch(rings, main_fd) : -errno;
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
	ring_buffer__free(rings->main);
	vector__each(ring, &rings->others)
		ring_buffer__free(*ring);
	vector__free(&rings->others);
	if (rings->epoll_fd >= 0)
		close(rings->epoll_fd);
	free(rings);
}

int kernel_rings__add(struct kernel_rings *rings, int map_fd)
{
	struct ring_buffer *ring = ring_buffer__new(map_fd, on_other_record, rings, NULL);

	if (!ring)
		return -errno;
	if (vector__push(&rings->others, ring)) {
		ring_buffer__free(ring);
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
		ring_buffer__consume(*ring);
	}
	rings->draining = false;
}
