#include "agent/gpu/ledger.h"

#include <inttypes.h>

#include "common/log.h"

static void record(void *context, const struct gpu_event *event)
{
	const struct ledger *ledger = context;

	recorder__add(ledger->recorder, &event->event);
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

static void record_window(const struct ledger *ledger, uint32_t flags, double weight)
{
	record_coverage(ledger,
			(struct event){
				.flags = flags,
				.start_ns = ledger->window_start_ns,
				.duration_ns = ledger->window_end_ns - ledger->window_start_ns,
				.number = ledger->window_detail,
				.weight = weight,
			});
}

void ledger__add(void *context, const struct gpu_event *event)
{
	struct ledger *ledger = context;
	const struct subject *subject = ledger->process->subject;
	bool is_launch = event->event.kind == WIRE__KIND__KIND_LAUNCH;
	struct event seen = event->event;

	recorder__preview(ledger->recorder, &seen, event->launch_ns);
	if (is_launch && event->stack_weight && !seen.stack)
		recorder__lose(ledger->recorder, subject, LOSS_LAUNCH_STACKS_SHED, 1);
	if (ledger->scaling) {
		ledger->launches += is_launch;
		if (!(seen.flags & EVENT_TIMELINE_ONLY) && scaler__add(&ledger->scaler, event))
			recorder__lose(ledger->recorder, subject, LOSS_EVENTS_DROPPED, 1);
		seen.flags |= EVENT_TIMELINE_ONLY;
	}
	recorder__add(ledger->recorder, &seen);
}

void ledger__open_window(struct ledger *ledger)
{
	ledger->scaling = true;
	ledger->launches = 0;
	ledger->window_start_ns = ledger->window_end_ns = 0;
}

void ledger__close_window(struct ledger *ledger, uint64_t start_ns, uint64_t end_ns,
			  Wire__GpuDetail detail)
{
	if (!start_ns || end_ns <= start_ns)
		return;
	ledger->window_start_ns = start_ns;
	ledger->window_end_ns = end_ns;
	ledger->window_detail = detail;
	record_window(ledger, EVENT_TIMELINE_ONLY, 0);
}

void ledger__settle(struct ledger *ledger, uint64_t until_ns)
{
	uint64_t traced_ns = ledger->window_end_ns - ledger->window_start_ns;

	if (traced_ns) {
		uint64_t present_ns =
			MAX(until_ns, ledger->accounted_ns + traced_ns) - ledger->accounted_ns;

		log_debug("gpu: process %u: %" PRIu64 " launches from %" PRIu64 " to %" PRIu64
			  " ns stand for %" PRIu64 " ns",
			  ledger->process->pid, ledger->launches, ledger->window_start_ns,
			  ledger->window_end_ns, present_ns);
		record_window(ledger, EVENT_PROFILE_ONLY, (double)present_ns / (double)traced_ns);
		scaler__release(&ledger->scaler, traced_ns, present_ns, record, ledger);
		ledger->accounted_ns += present_ns;
	}
	scaler__clear(&ledger->scaler);
	ledger->scaling = false;
	ledger->window_start_ns = ledger->window_end_ns = 0;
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
