#include "agent/kernel/ring_view.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bpf/records.h"
#include "common/macros.h"

#define RECORD_ALIGNMENT 8

struct ring_view {
	size_t page_bytes, ring_bytes, mapped_bytes;
	unsigned long *consumed; /* a page of its own */
	unsigned long *produced; /* the next page, which the data follows */
};

int ring_view__new(int map_fd, struct ring_view **out)
{
	struct bpf_map_info info = { 0 };
	uint32_t info_bytes = sizeof(info);
	int err = bpf_obj_get_info_by_fd(map_fd, &info, &info_bytes);
	struct ring_view *view = err ? NULL : malloc(sizeof(*view));

	if (!view)
		return err ?: -ENOMEM;
	view->page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	view->ring_bytes = info.max_entries;
	/* The kernel repeats the data after its end, so a record that wraps is in one piece. */
	view->mapped_bytes =
		view->page_bytes + view->ring_bytes + MIN(view->ring_bytes, RECORD_MAX_BYTES);
	view->consumed =
		mmap(NULL, view->page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);
	view->produced = mmap(NULL, view->mapped_bytes, PROT_READ, MAP_SHARED, map_fd,
			      (off_t)view->page_bytes);
	if (view->consumed == MAP_FAILED || view->produced == MAP_FAILED) {
		err = -errno;
		ring_view__free(view);
		return err;
	}
	*out = view;
	return 0;
}

void ring_view__free(struct ring_view *view)
{
	if (!view)
		return;
	if (view->consumed != MAP_FAILED)
		munmap(view->consumed, view->page_bytes);
	if (view->produced != MAP_FAILED)
		munmap(view->produced, view->mapped_bytes);
	free(view);
}

static const char *at(const struct ring_view *view, unsigned long position)
{
	return (const char *)view->produced + view->page_bytes +
	       (position & (view->ring_bytes - 1));
}

void ring_view__consume(struct ring_view *view, ring_visitor visit, void *context)
{
	unsigned long position = *view->consumed;
	bool go_on = true;

	while (go_on && position < __atomic_load_n(view->produced, __ATOMIC_ACQUIRE)) {
		const char *start = at(view, position);
		uint32_t header = __atomic_load_n((const uint32_t *)start, __ATOMIC_ACQUIRE);
		size_t bytes = header & ~(BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT);

		if (header & BPF_RINGBUF_BUSY_BIT)
			return;
		position += BPF_RINGBUF_HDR_SZ +
			    (bytes + RECORD_ALIGNMENT - 1) / RECORD_ALIGNMENT * RECORD_ALIGNMENT;
		__builtin_prefetch(at(view, position));
		if (!(header & BPF_RINGBUF_DISCARD_BIT))
			go_on = visit(context, start + BPF_RINGBUF_HDR_SZ, bytes);
		__atomic_store_n(view->consumed, position, __ATOMIC_RELEASE);
	}
}
