#include "collector/export/trace/clocks.h"

#include <math.h>

#include "collector/api/values.h"
#include "common/clock.h"
#include "common/macros.h"

/* More than most kernels last. */
#define ALARMING_UNCERTAINTY_NS NS_PER_MS

static json_t *uncertainty_json(uint64_t ns)
{
	return ns == CLOCK_UNKNOWN ? json_null() : json_integer((json_int_t)ns);
}

/* Imported files may share a node's name, so a clock is known by its lowest rank too. */
static int warn(json_t *summary, const struct node_clock *clock, json_t *text)
{
	char rank[32] = "";
	int failed;

	if (clock->lowest_rank >= 0)
		snprintf(rank, sizeof(rank), " (rank %d)", clock->lowest_rank);
	failed = !text ||
		 json_array_append_new(json_object_get(summary, "warnings"),
				       json_sprintf("the clock of node %s%s %s", clock->node, rank,
						    json_string_value(text)));
	json_decref(text);
	return failed;
}

static int add_step(json_t *steps, const struct node_clock *clock, struct clock_step steady,
		    const char *source)
{
	return json_array_append_new(
		steps,
		json_pack("{sIsIsIss}", "after_ns",
			  (json_int_t)node_clock__job_ns(clock, steady.after_ns), "before_ns",
			  (json_int_t)node_clock__job_ns(clock, steady.before_ns), "size_ns",
			  (json_int_t)steady.size_ns, "seen_in", source));
}

static int add_steps(json_t *summary, const struct node_clock *clock, json_t *steps)
{
	int failed = 0;

	vector__each(step, &clock->steps)
		failed |= add_step(steps, clock, *step, "readings");
	vector__each(step, &clock->fit.steps) {
		struct clock_step steady = { step->after_ns - clock->offset_ns,
					     step->before_ns - clock->offset_ns, step->size_ns };

		failed |= add_step(steps, clock, steady, "collectives");
		failed |= warn(
			summary, clock,
			json_sprintf("jumped by %.3f ms against the others; its times near the "
				     "jump may be off by that much (see lockstep.clocks)",
				     (double)step->size_ns / NS_PER_MS));
	}
	return failed;
}

static int add_clock(json_t *summary, const struct node_clock *clock, json_t *nodes)
{
	static const char *const bases[] = { [CLOCK_BY_READING] = "reading",
					     [CLOCK_BY_COLLECTIVES] = "collectives",
					     [CLOCK_REFERENCE] = "reference" };
	uint64_t added_ns =
		node_clock__job_ns(clock, clock->first_ns) - (clock->first_ns + clock->offset_ns);
	json_t *steps = json_array();
	int failed = add_steps(summary, clock, steps);

	if (clock->basis == CLOCK_BY_COLLECTIVES && clock->fit.error_ns > ALARMING_UNCERTAINTY_NS)
		failed |=
			warn(summary, clock,
			     json_sprintf("is known only to within %.1f ms, since its collectives "
					  "end at other times than its peers'",
					  (double)clock->fit.error_ns / NS_PER_MS));
	return failed |
	       json_array_append_new(
		       nodes,
		       json_pack("{sssosssIsIsfsoso}", "node", clock->node, "lowest_rank",
				 value__rank(clock->lowest_rank), "basis", bases[clock->basis],
				 "anchors", (json_int_t)clock->fit.anchors, "added_ns",
				 (json_int_t)added_ns, "drift_ppm",
				 0 - round(clock->fit.slope * 1e8) / 100, "uncertainty_ns",
				 uncertainty_json(clock->uncertainty_ns), "steps", steps));
}

int trace_clocks__describe(const struct timeline *timeline, json_t *summary)
{
	const struct node_clock *reference = timeline->clocks->reference;
	uint64_t largest_ns = 0, second_ns = 0;
	json_t *nodes = json_array();
	int failed = 0;

	table__each(struct timeline_sender, sender, &timeline->senders)
		failed |= add_clock(summary, sender->clock, nodes);
	table__each(struct node_clock, clock, &timeline->clocks->all) {
		second_ns = MAX(second_ns, MIN(largest_ns, clock->uncertainty_ns));
		largest_ns = MAX(largest_ns, clock->uncertainty_ns);
	}
	/* Two nodes may be off in opposite directions. */
	if (largest_ns != CLOCK_UNKNOWN)
		largest_ns = MIN(largest_ns + second_ns, INT64_MAX);
	failed |= json_object_set_new(
		summary, "clocks",
		json_pack("{ss?soso}", "reference", reference ? reference->node : NULL,
			  "uncertainty_ns", uncertainty_json(largest_ns), "nodes", nodes));
	return failed | json_object_set_new(
				summary, "collectives",
				json_pack("{sIsI}", "matched",
					  (json_int_t)timeline->matching->meetings.count,
					  "unmatched", (json_int_t)timeline->matching->unmatched));
}
