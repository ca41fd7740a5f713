#include "agent/waits/listing.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "agent/python/python.h"
#include "agent/stacks/space.h"
#include "common/log.h"
#include "lockstep.skel.h"

#define PAGE_BYTES 4096
#define BUFFER_BYTES (32 * 1024)

struct thread_listing {
	const struct pipeline_parts *parts;
	struct lockstep_bpf *skeleton;
	struct bpf_link *link;
	uint64_t buffer[BUFFER_BYTES / 8];
	struct stack_snapshot snapshot;
	uint64_t copy[(SNAPSHOT_MAX_STACK_BYTES + SNAPSHOT_MAX_PYTHON_BYTES) / 8];
};
_Static_assert(offsetof(struct thread_listing, copy) ==
		       offsetof(struct thread_listing, snapshot) + sizeof(struct stack_snapshot),
	       "the copy follows the snapshot");

static int fail(int err)
{
	log_warn_limited("cannot list the threads in scope: %s", strerror(-err));
	return err;
}

static int start(void *context)
{
	struct thread_listing *listing = context;

	listing->link = bpf_program__attach(listing->skeleton->progs.list_threads);
	return listing->link ? 0 : fail(-errno);
}

struct thread_listing *thread_listing__new(const struct pipeline_parts *parts)
{
	struct thread_listing *listing = calloc(1, sizeof(*listing));

	if (!listing ||
	    loop__add(parts->loop, &(struct loop_module){ .start = start, .context = listing })) {
		free(listing);
		return NULL;
	}
	listing->parts = parts;
	listing->skeleton = kernel__skeleton(parts->kernel);
	return listing;
}

void thread_listing__free(struct thread_listing *listing)
{
	if (listing)
		bpf_link__destroy(listing->link);
	free(listing);
}

/* Visits the whole entries in the buffer, and moves the rest to its start. Returns that rest. */
static size_t visit_buffer(char *buffer, size_t bytes, thread_visitor visit, void *context)
{
	const char *next = buffer;

	while (bytes >= sizeof(struct listed_thread)) {
		const struct listed_thread *thread = (const void *)next;
		const struct stack_snapshot *snapshot =
			thread->header.snapshot_offset ? (const void *)(thread + 1) : NULL;
		size_t size = sizeof(*thread) + (snapshot ? sizeof(*snapshot) : 0);

		if (bytes < size)
			break;
		visit(context, thread, snapshot);
		next += size;
		bytes -= size;
	}
	memmove(buffer, next, bytes);
	return bytes;
}

int thread_listing__visit(struct thread_listing *listing, enum listing_mode mode,
			  uint64_t claim_before_ns, thread_visitor visit, void *context)
{
	int fd = bpf_iter_create(bpf_link__fd(listing->link)), err = 0;
	char *buffer = (char *)listing->buffer;
	size_t kept = 0;
	ssize_t bytes;

	if (fd < 0)
		return fail(fd);
	listing->skeleton->bss->listing_mode = mode;
	listing->skeleton->bss->listing_claim_before_ns = claim_before_ns;
	while (!err && (bytes = read(fd, buffer + kept, sizeof(listing->buffer) - kept))) {
		if (bytes > 0)
			kept = visit_buffer(buffer, kept + bytes, visit, context);
		else if (errno != EAGAIN && errno != EINTR)
			err = fail(-errno);
	}
	close(fd);
	return err;
}

static bool has_not_run(const struct thread_listing *listing, const struct listed_thread *thread)
{
	uint64_t arguments[] = { thread->task, thread->switches };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

	return !bpf_prog_test_run_opts(bpf_program__fd(listing->skeleton->progs.has_not_run),
				       &run) &&
	       run.retval;
}

/* A stack with no known top may end before the copy does. */
static void copy_stack(struct address_space *space, struct stack_snapshot *snapshot, char *to)
{
	if (!address_space__read(space, snapshot->stack_address, to, snapshot->stack_bytes))
		return;
	for (size_t done = 0, bytes; done < snapshot->stack_bytes; done += bytes) {
		uint64_t address = snapshot->stack_address + done;

		bytes = MIN(PAGE_BYTES - address % PAGE_BYTES, snapshot->stack_bytes - done);
		if (address_space__read(space, address, to + done, bytes)) {
			memset(to + done, 0, bytes);
			snapshot->flags |= SNAPSHOT_STACK_HOLES;
		}
	}
}

const struct stack *thread_listing__read_stack(struct thread_listing *listing,
					       struct process *process,
					       const struct listed_thread *thread,
					       const struct stack_snapshot *snapshot)
{
	struct stack_snapshot *whole = &listing->snapshot;
	char *copy = (char *)listing->copy;

	if (snapshot->stack_bytes > SNAPSHOT_MAX_STACK_BYTES || !has_not_run(listing, thread))
		return NULL;
	*whole = *snapshot;
	if (!(whole->flags & SNAPSHOT_NO_USER)) {
		copy_stack(process->space, whole, copy);
		whole->python_bytes = python__walk_sleeping(
			listing->parts->python, process, whole->thread_pointer,
			thread->header.time_ns, (struct python_stack *)(copy + whole->stack_bytes));
	}
	if (!has_not_run(listing, thread))
		return NULL;
	return resolver__stack(listing->parts->resolver, process, whole);
}

const struct thread *thread_listing__thread(struct thread_listing *listing,
					    const struct process *process,
					    const struct record_header *header)
{
	char name[COMM_BYTES] = "";

	memcpy(name, header->comm, sizeof(name) - 1);
	return pool__thread(listing->parts->pool, process->subject, header->tid, name);
}
