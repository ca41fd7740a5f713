/*
 * The rank that arrives last has the shortest collective, so no clock is needed. A rank's lateness
 * is its peers' median duration less its own. That is negative where it waits, so a rank that is
 * late in one communicator only because it waited in another adds up to nothing.
 */
#include "collector/report/lateness.h"

#include <math.h>
#include <string.h>

#include "collector/diagnosis/statistics.h"
#include "collector/export/wording.h"
#include "collector/report/culprit.h"

#define FEWEST_STEPS 3
#define LEAST_SHARE 0.05 /* of a step */
#define PERSISTENCE 0.8  /* the share of steps in which it must be late */

/* Its root need not wait for anyone. */
static bool is_rooted(const char *operation)
{
	return !strcmp(operation, "Broadcast") || !strcmp(operation, "Reduce") ||
	       !strcmp(operation, "Gather") || !strcmp(operation, "Scatter");
}

static void charge_steps(struct report *report, const struct meeting *meeting, const double *sorted)
{
	for (size_t i = 0; i < meeting->count; i++) {
		const struct arrival *arrival = &meeting->arrivals[i];
		const struct report_rank *rank = report__find_rank(report, arrival->rank);
		double own_ns = (double)arrival->duration_ns;
		double late_ns =
			statistics__median_of_others(sorted, meeting->count, own_ns) - own_ns;
		struct report_step *step =
			rank ? report_rank__step(rank, (int64_t)arrival->steady_ns) : NULL;

		if (!step)
			continue;
		step->met = true;
		/* Gloo's calls run side by side, and all of them wait out the same delay. */
		if (meeting->on_device)
			step->late_ns += late_ns;
		else if (fabs(late_ns) > fabs(step->host_late_ns))
			step->host_late_ns = late_ns;
	}
}

static void add_volume(const struct report *report, const struct meeting *meeting,
		       struct report_collective *sum)
{
	uint32_t size = meeting->size
				?: meeting->count == report->world_size ? report->world_size
									: 0;
	struct collective_volume volume;
	double bytes = 0;

	for (size_t i = 0; i < meeting->count; i++)
		bytes += (double)meeting->arrivals[i].bytes / (double)meeting->count;
	/* A file that does not give the size gives the whole input. */
	if (size && !meeting->size)
		bytes /= collective__volume(meeting->operation, size, 1).in_bytes;
	volume = collective__volume(meeting->operation, size, bytes);
	sum->size = MAX(sum->size, size);
	sum->matched_bytes += volume.bytes;
	sum->matched_bus_bytes += volume.bus_bytes;
}

static void add_meeting(struct report *report, const struct meeting *meeting, double *durations)
{
	struct report_collective *sum =
		report__collective(report, meeting->operation, meeting->communicator);
	const struct arrival *last = meeting->arrivals;
	double total_ns = 0, wait_ns;

	if (!sum || (!meeting->on_device && sum->calls.time_ns <= 0))
		return;
	for (size_t i = 0; i < meeting->count; i++) {
		total_ns += durations[i] = (double)meeting->arrivals[i].duration_ns;
		if (meeting->arrivals[i].duration_ns < last->duration_ns)
			last = &meeting->arrivals[i];
	}
	statistics__sort(durations, meeting->count);
	if (is_rooted(meeting->operation))
		return;
	wait_ns = total_ns - (double)meeting->count * durations[0];
	sum->matched++;
	sum->wait_ns += wait_ns;
	sum->transfer_ns += durations[0];
	add_volume(report, meeting, sum);
	if (wait_ns > 0)
		report__add(report, &sum->last, &last->rank, sizeof(last->rank),
			    (struct report_sum){ 1, wait_ns });
	charge_steps(report, meeting, durations);
}

void report__measure_lateness(struct report *report)
{
	vector__each(meeting, &report->matching.meetings) {
		double *durations = calloc(meeting->count, sizeof(*durations));

		report->failed |= !durations;
		if (meeting->mismatched)
			report__note(report,
				     "ranks ran different collectives at the same point of "
				     "communicator '%s'",
				     meeting->communicator);
		else if (durations)
			add_meeting(report, meeting, durations);
		free(durations);
	}
}

static struct delay measure_delay(const struct report_rank *rank)
{
	struct delay delay = { 0 };

	vector__each(step, &rank->steps) {
		double late_ns = MIN(step->late_ns + step->host_late_ns, step->time_ns);

		if (!step->met)
			continue;
		delay.steps++;
		delay.late_steps += late_ns > LEAST_SHARE * step->time_ns;
		delay.late_ns += late_ns;
		delay.step_ns += step->time_ns;
	}
	return delay;
}

static void add_straggler(struct report *report, const struct report_rank *rank,
			  const struct delay *delay)
{
	struct finding finding = { .kind = FINDING_STRAGGLER,
				   .cost_percent = 100 * delay->late_ns / delay->step_ns,
				   .start_ns = report->start_ns,
				   .end_ns = report->end_ns };

	finding__add_rank(&finding, rank->rank, rank->node);
	finding__add_evidence(
		&finding,
		"In %zu of %zu steps it reached the collectives after its peers, by %s "
		"of a %s step on average.",
		delay->late_steps, delay->steps,
		wording__duration(delay->late_ns / (double)delay->steps).text,
		wording__duration(delay->step_ns / (double)delay->steps).text);
	report__explain_culprit(report, rank, delay, &finding);
	if (report->world_size > report->ranks.values.count)
		finding__add_evidence(&finding,
				      "Only %zu of %u ranks are here; another may be later.",
				      report->ranks.values.count, report->world_size);
	if (finding.incomplete || vector__push(&report->diagnosis.findings, finding)) {
		report->failed = true;
		finding__clear(&finding);
	}
}

static void give_verdict(struct report *report, size_t ranks, size_t steps, size_t met_steps)
{
	struct verdict *verdict = &report->diagnosis.verdict;
	const size_t room = sizeof(verdict->reason);
	bool alone = ranks < 2 && report->world_size < 2;

	verdict->state = (alone ? steps : met_steps) >= FEWEST_STEPS ? VERDICT_HEALTHY
								     : VERDICT_TOO_LITTLE_EVIDENCE;
	if (met_steps >= FEWEST_STEPS)
		snprintf(verdict->reason, room, "%zu ranks were compared over %zu steps.", ranks,
			 met_steps);
	else if (alone && report->ranks.values.count > 1)
		snprintf(verdict->reason, room, "The job has no ranks to compare.");
	else if (alone)
		snprintf(verdict->reason, room, "There is one process, and so no peer to compare.");
	else if (ranks < 2)
		snprintf(verdict->reason, room,
			 "Only 1 of %u ranks is here, which is too little to name a straggler.",
			 report->world_size);
	else if (!steps)
		snprintf(verdict->reason, room,
			 "No steps are marked, and naming a straggler takes %d.", FEWEST_STEPS);
	else if (steps < FEWEST_STEPS)
		snprintf(verdict->reason, room, "%s too little to name a straggler; that takes %d.",
			 steps == 1 ? "One step is" : "Two steps are", FEWEST_STEPS);
	else
		snprintf(verdict->reason, room,
			 "Too few collectives could be matched across ranks to name a straggler.");
}

void report__find_stragglers(struct report *report)
{
	size_t ranks = 0, steps = 0, met_steps = 0;

	table__each(struct report_rank, rank, &report->ranks) {
		const struct delay delay = measure_delay(rank);

		ranks += rank->rank >= 0;
		steps = MAX(steps, rank->steps.count);
		met_steps = MAX(met_steps, delay.steps);
		if (delay.steps >= FEWEST_STEPS && delay.late_ns > LEAST_SHARE * delay.step_ns &&
		    (double)delay.late_steps >= PERSISTENCE * (double)delay.steps)
			add_straggler(report, rank, &delay);
	}
	give_verdict(report, ranks, steps, met_steps);
}
