#include "collector/analysis/clocks.h"

#include <errno.h>
#include <string.h>

#include "collector/analysis/matching.h"
#include "collector/analysis/timeline.h"
#include "common/macros.h"

struct clock_key {
	const void *node;
	uint64_t agent_run;
};

/* Where one clock saw a symmetric collective end. */
struct sighting {
	uint32_t meeting;
	int64_t own_ns;
};

struct member {
	struct node_clock *clock;
	VECTOR(struct sighting) sightings;
	size_t timed; /* sightings whose meeting has a job time */
	bool placed;
};

/* A meeting's end in job time, by the first of its clocks that was placed. */
struct moment {
	const struct node_clock *by;
	int64_t job_ns;
};

struct solver {
	const struct matching *matching;
	struct member *members;
	size_t count;
	struct moment *moments;
};

void clocks__init(struct clocks *clocks)
{
	*clocks = (struct clocks){ .all = TABLE(struct node_clock) };
}

void clocks__clear(struct clocks *clocks)
{
	table__each(struct node_clock, clock, &clocks->all) {
		vector__free(&clock->steps);
		clock_fit__clear(&clock->fit);
	}
	table__clear(&clocks->all);
	table__clear(&clocks->nodes);
}

/* Unix time as if the wall clock had always read as it did last. */
static int64_t own_ns(const struct node_clock *clock, uint64_t steady_ns)
{
	return MAX((int64_t)(steady_ns + clock->offset_ns), 0);
}

uint64_t node_clock__job_ns(const struct node_clock *clock, uint64_t steady_ns)
{
	return (uint64_t)clock_fit__apply(&clock->fit, own_ns(clock, steady_ns));
}

/* Steady time is negative for what began before the node booted, by a clock that was set later. */
static void extend(struct node_clock *clock, uint64_t first_ns, uint64_t last_ns)
{
	clock->first_ns = (uint64_t)MIN((int64_t)clock->first_ns, (int64_t)first_ns);
	clock->last_ns = (uint64_t)MAX((int64_t)clock->last_ns, (int64_t)last_ns);
}

static void add_events(struct node_clock *clock, const Wire__Batch *batch)
{
	for (size_t i = 0; i < batch->n_processes; i++) {
		int32_t rank = MAX(batch->processes[i]->rank, -1);

		if ((uint32_t)rank < (uint32_t)clock->lowest_rank)
			clock->lowest_rank = rank;
		clock->highest_rank = MAX(clock->highest_rank, rank);
	}
	for (size_t i = 0; i < batch->timeline->n_events; i++) {
		const Wire__Event *event = batch->timeline->events[i];

		clock->imported |= event->kind == WIRE__KIND__KIND_IMPORTED;
		extend(clock, clock__steady_ns(batch, timeline__start_ns(batch, event)),
		       clock__steady_ns(batch, timeline__end_ns(batch, event)));
	}
}

struct node_clock *clocks__add(struct clocks *clocks, const Wire__Batch *batch)
{
	struct clock_key key = { table__get(&clocks->nodes, batch->node, strlen(batch->node)),
				 batch->agent_run };
	struct node_clock *clock = key.node ? table__get(&clocks->all, &key, sizeof(key)) : NULL;
	uint64_t start_ns = clock__steady_ns(batch, batch->start_ns);
	uint64_t end_ns = clock__steady_ns(batch, batch->end_ns);
	struct clock_step step = { start_ns, end_ns, 0 };

	if (!clock)
		return NULL;
	if (!clock->node)
		*clock = (struct node_clock){ .node = table__key(key.node),
					      .agent_run = batch->agent_run,
					      .lowest_rank = -1,
					      .highest_rank = -1,
					      .first_ns = start_ns,
					      .last_ns = start_ns,
					      .offset_ns = batch->monotonic_offset_ns };
	step.size_ns = (int64_t)(batch->monotonic_offset_ns - clock->offset_ns);
	if (step.size_ns && vector__push(&clock->steps, step))
		return NULL;
	clock->offset_ns = batch->monotonic_offset_ns;
	clock->reading_error_ns =
		batch->clock_error_ns ? MIN(batch->clock_error_ns, INT64_MAX) : CLOCK_UNKNOWN;
	extend(clock, start_ns, end_ns);
	add_events(clock, batch);
	return clock;
}

const struct node_clock *clocks__find(const struct clocks *clocks, const Wire__Batch *batch)
{
	struct clock_key key = { table__find(&clocks->nodes, batch->node, strlen(batch->node)),
				 batch->agent_run };

	return table__find(&clocks->all, &key, sizeof(key));
}

static uint64_t add_errors(uint64_t a_ns, uint64_t b_ns)
{
	if (a_ns == CLOCK_UNKNOWN || b_ns == CLOCK_UNKNOWN)
		return CLOCK_UNKNOWN;
	return MIN(a_ns + b_ns, INT64_MAX);
}

/* A rank can see the end late but never early, so a clock's earliest rank speaks for it. */
static int add_sightings(struct solver *solver, const struct meeting *meeting)
{
	for (const struct arrival *at = meeting->arrivals; at < meeting->arrivals + meeting->count;
	     at++) {
		__auto_type sightings = &solver->members[table__number(at->clock)].sightings;
		struct sighting sighting = { at->meeting,
					     own_ns(at->clock, at->steady_ns + at->duration_ns) };
		struct sighting *last =
			sightings->count ? &sightings->items[sightings->count - 1] : NULL;

		if (last && last->meeting == at->meeting)
			last->own_ns = MIN(last->own_ns, sighting.own_ns);
		else if (vector__push(sightings, sighting))
			return -ENOMEM;
	}
	return 0;
}

/* The most anchors first. Without any, a clock that a time service keeps, then the lowest rank. */
static bool goes_before(const struct member *a, const struct member *b)
{
	const struct node_clock *x = a->clock, *y = b->clock;
	int order = COMPARE(b->timed, a->timed) ?: COMPARE(x->lowest_rank < 0, y->lowest_rank < 0);

	order = order
			?: COMPARE(x->reading_error_ns == CLOCK_UNKNOWN,
				   y->reading_error_ns == CLOCK_UNKNOWN);
	return (order ?: COMPARE(x->lowest_rank, y->lowest_rank)) < 0;
}

static int tie(const struct solver *solver, const struct member *member)
{
	struct clock_anchor *anchors = calloc(member->sightings.count, sizeof(*anchors));
	struct node_clock *clock = member->clock;
	uint64_t inherited_ns = 0;
	size_t count = 0;
	int err;

	if (!anchors)
		return -ENOMEM;
	vector__each(sighting, &member->sightings) {
		const struct moment *moment = &solver->moments[sighting->meeting];

		if (!moment->by)
			continue;
		anchors[count++] = (struct clock_anchor){ sighting->own_ns, moment->job_ns };
		inherited_ns = MAX(inherited_ns, moment->by->uncertainty_ns);
	}
	err = clock_fit__make(anchors, count, own_ns(clock, clock->first_ns),
			      own_ns(clock, clock->last_ns), &clock->fit);
	clock->basis = CLOCK_BY_COLLECTIVES;
	clock->uncertainty_ns = add_errors(clock->fit.error_ns, inherited_ns);
	free(anchors);
	return err;
}

static void time_meetings(const struct solver *solver, const struct member *member)
{
	vector__each(sighting, &member->sightings) {
		const struct meeting *meeting =
			&solver->matching->meetings.items[sighting->meeting];
		struct moment *moment = &solver->moments[sighting->meeting];

		if (moment->by)
			continue;
		moment->by = member->clock;
		moment->job_ns = clock_fit__apply(&member->clock->fit, sighting->own_ns);
		for (size_t i = 0; i < meeting->count; i++)
			if (!i || meeting->arrivals[i].clock != meeting->arrivals[i - 1].clock)
				solver->members[table__number(meeting->arrivals[i].clock)].timed++;
	}
}

static int place_next(struct clocks *clocks, const struct solver *solver)
{
	struct member *next = NULL;
	int err = 0;

	for (struct member *at = solver->members; at < solver->members + solver->count; at++)
		if (!at->placed && (!next || goes_before(at, next)))
			next = at;
	if (!next)
		return 0;
	next->placed = true;
	if (next->timed) {
		err = tie(solver, next);
	} else if (clocks->reference) {
		next->clock->uncertainty_ns = add_errors(next->clock->reading_error_ns,
							 clocks->reference->reading_error_ns);
	} else {
		next->clock->basis = CLOCK_REFERENCE;
		clocks->reference = next->clock;
	}
	time_meetings(solver, next);
	return err;
}

int clocks__solve(struct clocks *clocks, const struct matching *matching)
{
	struct solver solver = {
		.matching = matching,
		.members = calloc(clocks->all.values.count + 1, sizeof(struct member)),
		.moments = calloc(matching->meetings.count + 1, sizeof(struct moment)),
	};
	int err = solver.members && solver.moments ? 0 : -ENOMEM;

	for (; !err && solver.count < clocks->all.values.count; solver.count++)
		solver.members[solver.count].clock = clocks->all.values.items[solver.count];
	vector__each(meeting, &matching->meetings)
		if (!err && meeting->symmetric)
			err = add_sightings(&solver, meeting);
	for (size_t i = 0; !err && i < solver.count; i++)
		err = place_next(clocks, &solver);
	for (size_t i = 0; i < solver.count; i++)
		vector__free(&solver.members[i].sightings);
	free(solver.members);
	free(solver.moments);
	return err;
}
