#include "agent/gpu/windows/ledger.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"

#define LONGEST_LEAD 16384

static void record(void *context, const struct gpu_event *event)
{
	const struct ledger *ledger = context;
	struct event scaled = event->event;

	/* A blocking call's time already includes its thread's waits for a CPU. */
	if (scaled.kind != WIRE__KIND__KIND_SYNC)
		scaled.weight *= contention__factor(&ledger->contention);
	recorder__add(ledger->recorder, &scaled);
}

static void vote_for_launcher(struct ledger *ledger, uint32_t tid)
{
	if (!ledger->launcher_lead)
		ledger->launcher_tid = tid;
	if (tid != ledger->launcher_tid)
		ledger->launcher_lead--;
	else if (ledger->launcher_lead < LONGEST_LEAD)
		ledger->launcher_lead++;
}

static void record_coverage(const struct ledger *ledger, struct event coverage)
{
	const struct subject *subject = ledger->process->subject;

	coverage.kind = WIRE__KIND__KIND_GPU_WINDOW;
	coverage.thread = pool__thread(ledger->pool, subject, 0, subject->name);
	if (coverage.thread)
		recorder__add(ledger->recorder, &coverage);
	else
		recorder__lose(ledger->recorder, subject, LOSS_EVENTS_DROPPED, 1);
}

/* The time by the clock for which the window traced. */
static uint64_t covered_ns(const struct ledger *ledger)
{
	uint64_t traced_ns = window_extent__traced_ns(&ledger->extent, &ledger->plan);

	return traced_ns ? traced_ns + ledger->extent.lag_ns : 0;
}

bool ledger__is_bystander(const struct ledger *ledger)
{
	const struct subject *subject = ledger->process->subject;

	if (ledger->uses_gpu)
		return false;
	return subject->rank >= 0 ? subject->helper : ledger->was_forked;
}

static void record_window(const struct ledger *ledger, uint32_t flags, double weight)
{
	if (ledger__is_bystander(ledger))
		return;
	record_coverage(ledger, (struct event){
					.flags = flags,
					.start_ns = ledger->extent.start_ns,
					.duration_ns = covered_ns(ledger),
					.number = ledger->window_detail,
					.weight = weight,
				});
}

static double weight_in(const struct window_plan *plan, const struct gpu_event *event)
{
	double weight = window_plan__weight(plan, event->spent_ns);

	if (event->event.kind != WIRE__KIND__KIND_SYNC)
		return weight;
	return weight * plan->sync_divisor * (event->is_rare ? plan->rare_weight : 1);
}

/* A call that returns after its window was settled. Returns whether it began in such a window. */
static bool add_late(const struct ledger *ledger, const struct gpu_event *call)
{
	for (size_t i = 0; i < MIN(ledger->past_count, LEDGER_PAST_WINDOWS); i++) {
		const struct past_window *window = &ledger->past[i];
		struct event scaled = call->event;

		if (scaled.start_ns < window->opened_ns || scaled.start_ns >= window->settled_ns)
			continue;
		scaled.flags = EVENT_PROFILE_ONLY;
		scaled.weight = window->scale * weight_in(&window->plan, call);
		if (scaled.weight > 0)
			recorder__add(ledger->recorder, &scaled);
		return true;
	}
	return false;
}

void ledger__add(void *context, const struct gpu_event *event)
{
	struct ledger *ledger = context;
	const struct subject *subject = ledger->process->subject;
	bool is_launch = event->event.kind == WIRE__KIND__KIND_LAUNCH;
	struct event seen = event->event;

	ledger->uses_gpu = true;
	recorder__preview(ledger->recorder, &seen, event->launch_ns);
	if (is_launch)
		vote_for_launcher(ledger, seen.thread->tid);
	if (is_launch && event->stack_weight && !seen.stack)
		recorder__lose(ledger->recorder, subject, LOSS_LAUNCH_STACKS_SHED, 1);
	if (seen.kind == WIRE__KIND__KIND_SYNC &&
	    (!ledger->scaling || seen.start_ns < ledger->opened_ns)) {
		if (add_late(ledger, event))
			seen.flags |= EVENT_TIMELINE_ONLY;
	} else if (ledger->scaling) {
		if (!(seen.flags & EVENT_TIMELINE_ONLY) &&
		    scaler__add(&ledger->scaler, event, weight_in(&ledger->plan, event)))
			recorder__lose(ledger->recorder, subject, LOSS_EVENTS_DROPPED, 1);
		seen.flags |= EVENT_TIMELINE_ONLY;
	}
	recorder__add(ledger->recorder, &seen);
}

void ledger__open_window(struct ledger *ledger, const struct window_plan *plan, uint64_t now_ns)
{
	ledger->scaling = true;
	ledger->plan = *plan;
	ledger->opened_ns = now_ns;
	ledger->extent = (struct window_extent){};
}

void ledger__close_window(struct ledger *ledger, struct window_extent extent,
			  Wire__GpuDetail detail)
{
	ledger->extent = extent;
	ledger->window_detail = detail;
	if (covered_ns(ledger))
		record_window(ledger, EVENT_TIMELINE_ONLY, 0);
}

void ledger__settle(struct ledger *ledger, uint64_t until_ns)
{
	uint64_t traced_ns = covered_ns(ledger);
	uint64_t present_ns =
		MAX(until_ns, ledger->accounted_ns + traced_ns) - ledger->accounted_ns;
	double scale = window_extent__scale(&ledger->extent, &ledger->plan, present_ns);

	if (traced_ns) {
		log_debug("gpu: process %u: %zu events in %" PRIu64 " of %" PRIu64
			  " ns%s, with a lag of %" PRIu64 " ns, stand for %" PRIu64 " ns",
			  ledger->process->pid, ledger->scaler.events.count,
			  traced_ns - ledger->extent.lag_ns, ledger->plan.window_ns,
			  ledger->extent.is_cut ? " (cut)" : "", ledger->extent.lag_ns, present_ns);
		record_window(ledger, EVENT_PROFILE_ONLY, (double)present_ns / (double)traced_ns);
		scaler__release(&ledger->scaler, scale, record, ledger);
		ledger->accounted_ns += present_ns;
	}
	if (ledger->scaling)
		ledger->past[ledger->past_count++ % LEDGER_PAST_WINDOWS] =
			(struct past_window){ ledger->plan, ledger->opened_ns,
					      clock__monotonic_ns(), scale };
	scaler__clear(&ledger->scaler);
	ledger->scaling = false;
	ledger->extent = (struct window_extent){};
}

void ledger__cover(struct ledger *ledger, uint64_t until_ns, Wire__GpuDetail detail)
{
	if (until_ns <= ledger->accounted_ns)
		return;
	record_coverage(ledger, (struct event){
					.start_ns = ledger->accounted_ns,
					.duration_ns = until_ns - ledger->accounted_ns,
					.number = detail,
				});
	ledger->accounted_ns = until_ns;
}
