#include "agent/vitals/progress.h"

#include <errno.h>
#include <string.h>

#include "common/macros.h"

struct kept_call {
	const char *operation; /* NULL in an unused place */
	const struct stack *stack;
	int64_t sequence;
	uint64_t time_ns, bytes;
};

/* One communicator. */
struct lane {
	struct collective_detail identity;
	const char *detail;
	uint64_t count;
	struct kept_call calls[PROGRESS_CALLS_KEPT]; /* a ring */
	struct kept_call numbered; /* the latest with a number; sends and receives may follow it */
	uint64_t numbered_count;   /* `count` just after it */
	int64_t finished_sequence;
	bool gap;
};

static const struct kept_call *call_before(const struct lane *lane, uint64_t back)
{
	return &lane->calls[(lane->count - 1 - back) % PROGRESS_CALLS_KEPT];
}

static void replace_call(struct kept_call *place, struct kept_call call)
{
	pool__hold(call.operation);
	pool__hold(call.stack);
	pool__drop(place->operation);
	pool__drop(place->stack);
	*place = call;
}

static void free_lane(struct lane *lane)
{
	for (size_t i = 0; i < PROGRESS_CALLS_KEPT; i++)
		replace_call(&lane->calls[i], (struct kept_call){ 0 });
	replace_call(&lane->numbered, (struct kept_call){ 0 });
	pool__drop(lane->detail);
	free(lane);
}

/* The rank tells apart a process's GPUs, and with the size most communicators that lack a name. */
static bool is_same(const struct collective_detail *a, const struct collective_detail *b)
{
	return a->rank == b->rank && a->size == b->size &&
	       !strcmp(a->communicator, b->communicator) && !strcmp(a->backend, b->backend);
}

static void forget_idlest(struct progress *progress)
{
	struct lane **idlest = progress->lanes.items;

	vector__each(lane, &progress->lanes)
		if (call_before(*lane, 0)->time_ns < call_before(*idlest, 0)->time_ns)
			idlest = lane;
	free_lane(*idlest);
	*idlest = progress->lanes.items[--progress->lanes.count];
}

static struct lane *lane_for(struct progress *progress, const struct collective_detail *detail)
{
	struct lane *made;

	vector__each(lane, &progress->lanes)
		if (is_same(&(*lane)->identity, detail))
			return *lane;
	if (progress->lanes.items && progress->lanes.count >= PROGRESS_MAX_COMMUNICATORS)
		forget_idlest(progress);
	made = calloc(1, sizeof(*made));
	if (!made || vector__push(&progress->lanes, made)) {
		free(made);
		return NULL;
	}
	made->identity = *detail;
	made->finished_sequence = COLLECTIVE_NO_SEQUENCE;
	return made;
}

int progress__add_call(struct progress *progress, const struct event *call,
		       const struct collective_detail *detail)
{
	const struct kept_call kept = { call->name, call->stack, call->number, call->start_ns,
					call->bytes };
	struct lane *lane = lane_for(progress, detail);

	if (!lane)
		return -ENOMEM;
	replace_call(&lane->calls[lane->count++ % PROGRESS_CALLS_KEPT], kept);
	if (kept.sequence >= 0) {
		replace_call(&lane->numbered, kept);
		lane->numbered_count = lane->count;
	}
	pool__hold(call->detail);
	pool__drop(lane->detail);
	lane->detail = call->detail;
	lane->gap = false;
	return 0;
}

void progress__add_transfer(struct progress *progress, const struct event *transfer)
{
	if (transfer->number < 0 || !transfer->detail)
		return;
	/* Only NCCL has kernels, and a communicator with numbers has a name of 16 digits. */
	vector__each(item, &progress->lanes) {
		struct lane *lane = *item;

		if (lane->numbered.operation && !strcmp(lane->identity.backend, "nccl") &&
		    strstr(transfer->detail, lane->identity.communicator))
			lane->finished_sequence = MAX(lane->finished_sequence, transfer->number);
	}
}

void progress__note_gap(struct progress *progress, const char *backend)
{
	vector__each(lane, &progress->lanes)
		(*lane)->gap |= !backend || !strcmp((*lane)->identity.backend, backend);
}

void progress__clear(struct progress *progress)
{
	vector__each(lane, &progress->lanes)
		free_lane(*lane);
	vector__free(&progress->lanes);
}

static void write_call(const struct kept_call *call, struct tables *tables, Wire__Progress *out)
{
	Wire__Call *to = tables__allocate(tables, sizeof(*to));

	if (!to)
		return;
	wire__call__init(to);
	to->operation = tables__text(tables, call->operation);
	to->sequence = call->sequence;
	to->time_ns = tables__unix_ns(tables, call->time_ns);
	to->bytes = call->bytes;
	to->stack = tables__stack(tables, call->stack);
	out->calls[out->n_calls++] = to;
}

static void write_lane(const struct lane *lane, uint64_t most_calls, struct tables *tables,
		       Wire__Vitals *out)
{
	uint64_t count = MIN(lane->count, most_calls);
	Wire__Call **calls = tables__allocate(tables, (count + 1) * sizeof(Wire__Call *));
	Wire__Progress *to = tables__allocate(tables, sizeof(*to));

	if (!calls || !to)
		return;
	wire__progress__init(to);
	to->detail = tables__text(tables, lane->detail);
	to->count = lane->count;
	to->gap = lane->gap;
	to->finished_sequence = lane->finished_sequence;
	to->calls = calls;
	if (lane->numbered.operation && lane->numbered_count + count <= lane->count)
		write_call(&lane->numbered, tables, to);
	while (count--)
		write_call(call_before(lane, count), tables, to);
	out->progress[out->n_progress++] = to;
}

void progress__write(const struct progress *progress, uint64_t quiet_ns, struct tables *tables,
		     Wire__Vitals *out)
{
	bool quiet = true;

	vector__each(lane, &progress->lanes)
		quiet &= call_before(*lane, 0)->time_ns < quiet_ns;
	out->progress = tables__allocate(tables, progress->lanes.count * sizeof(Wire__Progress *));
	for (size_t i = 0; out->progress && i < progress->lanes.count; i++)
		write_lane(progress->lanes.items[i], quiet ? PROGRESS_CALLS_KEPT : 1, tables, out);
}
