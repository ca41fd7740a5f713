#include "agent/gpu/driver/syncs.h"

#include <bpf/bpf.h>
#include <string.h>

#define BATCH_CALLS 64

struct syncs syncs__make(const struct sync_host *host, uint32_t pid)
{
	return (struct syncs){ .host = host,
			       .entries = { .prober = host->entries, .pid = pid },
			       .returns = { .prober = host->returns, .pid = pid } };
}

static void add(struct syncs *syncs, struct object *driver, enum probe_library calls)
{
	if (probe_set__add(&syncs->returns, driver, calls))
		probe_set__add(&syncs->entries, driver, calls);
}

void syncs__add_driver(struct syncs *syncs, struct object *driver)
{
	if (!syncs->host->entries)
		return;
	add(syncs, driver, PROBE_SYNC);
	if (prober__max_points(syncs->host->entries) > PROBE_MAX_PERF_POINTS)
		add(syncs, driver, PROBE_RARE_SYNC);
}

/* Returns first, so that every call whose entry is seen has its return seen too. */
static int attach(struct syncs *syncs, enum probe_library calls)
{
	return probe_set__attach(&syncs->returns, calls)
		       ?: probe_set__attach(&syncs->entries, calls);
}

int syncs__attach(struct syncs *syncs, bool with_rare)
{
	int err = with_rare ? attach(syncs, PROBE_RARE_SYNC) : 0;

	syncs->attached = syncs->returns.entries.count;
	return err ?: attach(syncs, PROBE_SYNC);
}

/* Those that it visits are forgotten. */
static uint64_t count_open_calls(const struct syncs *syncs, sync_visitor visit, void *context)
{
	struct open_call calls[BATCH_CALLS];
	uint32_t tids[BATCH_CALLS], position;
	int fd = syncs->host->open_calls_fd, err = 0;
	uint64_t found = 0;

	for (void *from = NULL; syncs->attached && !err; from = &position) {
		uint32_t count = BATCH_CALLS;

		memset(calls, 0, sizeof(calls));
		err = bpf_map_lookup_batch(fd, from, &position, tids, calls, &count, NULL);
		for (uint32_t i = 0; i < count; i++) {
			if (calls[i].record.header.pid != syncs->entries.pid)
				continue;
			found++;
			if (visit && !bpf_map_delete_elem(fd, &tids[i]))
				visit(context, &calls[i].record);
		}
	}
	return found;
}

bool syncs__have_open_calls(const struct syncs *syncs)
{
	return count_open_calls(syncs, NULL, NULL);
}

uint64_t syncs__detach(struct syncs *syncs, sync_visitor visit, void *context)
{
	uint64_t unfinished;

	for (enum probe_library calls = PROBE_SYNC; calls <= PROBE_RARE_SYNC; calls++) {
		probe_set__detach(&syncs->entries, calls);
		probe_set__detach(&syncs->returns, calls);
	}
	unfinished = count_open_calls(syncs, visit, context);
	syncs->attached = false;
	return unfinished;
}

void syncs__clear(struct syncs *syncs)
{
	probe_set__clear(&syncs->entries);
	probe_set__clear(&syncs->returns);
}
