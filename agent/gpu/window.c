/*
 * window.c - runs a tracer's always-on windows. BPF and the library end a window by themselves, by
 * common/window_gate.h; the agent only takes the probes away and does the accounts.
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <time.h>

#include "agent/gpu/tracer_state.h"
#include "agent/gpu/windows/schedule.h"
#include "agent/overhead/overhead.h"
#include "common/clock.h"
#include "common/macros.h"

/* For the library to load and start CUPTI, and for the window's lag. */
#define LEASE_SLACK_NS (2 * NS_PER_S)
#define SHORTEST_TURN_NS (100 * NS_PER_US)

static uint64_t cpu_time_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static void charge_switching(struct tracer *tracer, uint64_t cost_ns)
{
	tracer->usage.switch_ns += cost_ns;
	overhead__charge(tracer->process, OVERHEAD_ANY_THREAD, COST_SWITCHING, cost_ns);
}

static void read_target(struct tracer *tracer)
{
	bpf_map_lookup_elem(tracer->host->targets_fd, &tracer->process->pid, &tracer->target);
}

static struct queue_reading read_launcher(const struct tracer *tracer)
{
	return queue_reading__take(tracer->process->pid, tracer->ledger.launcher_tid);
}

void window__report_usage(struct tracer *tracer)
{
	struct window_usage *usage = &tracer->usage;

	if (!tracer->has_usage)
		return;
	read_target(tracer);
	usage->calls += tracer->target.calls;
	usage->calls_ns += tracer->target.calls_ns;
	usage->stacks += tracer->target.stacks;
	usage->stacks_ns += tracer->target.stacks_ns;
	usage->waste_ns = tracer->target.waste_ns;
	governor__observe(&tracer->governor, usage);
	tracer->has_usage = false;
}

static int attach(struct tracer *tracer, const struct window_plan *plan)
{
	uint64_t began_ns = cpu_time_ns();
	int err = syncs__attach(&tracer->syncs, plan->rare_weight);

	if (err && err != -ESRCH)
		recorder__lose(tracer->host->parts.recorder, tracer->process->subject,
			       LOSS_SYNCS_DROPPED, LOSS_UNKNOWN);
	err = tracer->source == SOURCE_PROBES ? probe_set__attach(&tracer->probes, PROBE_DRIVER)
					      : 0;
	/* It holds the process's memory lock, and another thread will undo each step. */
	charge_switching(tracer, 2 * (cpu_time_ns() - began_ns));
	return err;
}

static int start(struct tracer *tracer, const struct window_plan *plan)
{
	int err = attach(tracer, plan);

	tracer->start_ns = clock__monotonic_ns();
	tracer->end_ns = UINT64_MAX;
	tracer->target = (struct launch_target){
		.since_ns = tracer->start_ns,
		.until_ns = tracer->start_ns + plan->window_ns / plan->sync_divisor,
		.limit_ns = plan->limit_ns,
		.stack_every = tracer->source == SOURCE_PROBES ? plan->stack_every : 0,
		.sync_stack_every = plan->stack_every,
	};
	err = err ?: tracer__write_target(tracer);
	if (err || tracer->source == SOURCE_PROBES)
		return err;
	library__plan_window(tracer->library, plan);
	tracer__start_library(tracer, GPU_PURPOSE_WINDOW, plan->stack_every,
			      tracer->start_ns + plan->window_ns + LEASE_SLACK_NS);
	return 0;
}

bool window__skip_time_off(struct tracer *tracer, uint64_t now_ns)
{
	bool is_off = tracer__mode(tracer) == GPU_MODE_OFF;

	if (is_off && !tracer->off_ns)
		tracer->off_ns = now_ns;
	if (tracer->off_ns && tracer__is_quiet(tracer)) {
		ledger__settle(&tracer->ledger, tracer->off_ns);
		tracer->ledger.accounted_ns = MAX(tracer->ledger.accounted_ns, now_ns);
		tracer->off_ns = is_off ? now_ns : 0;
	}
	return is_off;
}

static struct window_plan plan_window(struct tracer *tracer, uint64_t number)
{
	struct governor *governor = &tracer->governor;
	struct window_plan plan = governor__plan(governor, schedule__chance(number));

	if (tracer->source == SOURCE_LIBRARY)
		governor__favour_library(governor, &plan);
	if (!tracer->makes_rare_calls)
		governor__ration_rare_calls(governor, number, &plan);
	return plan;
}

/* Placing a probe locks the memory of every process that maps the file, so each one counts. */
void tracer__open_window(struct tracer *tracer, uint64_t number)
{
	uint64_t offset_ns = clock__offset_ns(), first, lag_ns;
	struct window_plan plan;

	if (tracer->phase != PHASE_IDLE || !tracer->has_driver || tracer->process->exited ||
	    !tracer__is_quiet(tracer))
		return;
	if (window__skip_time_off(tracer, clock__monotonic_ns()))
		return;
	window__report_usage(tracer);
	governor__expect(&tracer->governor, ledger__is_bystander(&tracer->ledger));
	if (!governor__is_due(&tracer->governor, number, overhead__steady_share(tracer->process),
			      &first))
		return;
	lag_ns = tracer->ledger.extent.lag_ns;
	ledger__settle(&tracer->ledger,
		       MAX(first * tracer->host->governor.interval_ns, offset_ns) - offset_ns);
	tracer->usage = (struct window_usage){};
	tracer->source = tracer__library_can_trace(tracer, GPU_PURPOSE_WINDOW) ? SOURCE_LIBRARY
									       : SOURCE_PROBES;
	plan = plan_window(tracer, number);
	if (start(tracer, &plan)) {
		tracer->end_ns = tracer->start_ns;
		probe_set__detach(&tracer->probes, PROBE_DRIVER);
		window__linger(tracer, true);
		return;
	}
	contention__open(&tracer->ledger.contention, read_launcher(tracer), lag_ns);
	ledger__open_window(&tracer->ledger, &plan, tracer->start_ns);
	tracer->has_usage = true;
	tracer->phase = PHASE_WINDOW;
}

static struct window_extent extent_of_probes(const struct launch_target *target, uint64_t now_ns)
{
	return (struct window_extent){ target->since_ns, target->cut_ns ?: now_ns, target->lag_ns,
				       target->cut_ns };
}

static struct window_extent extent_of_library(struct tracer *tracer, uint64_t now_ns)
{
	struct library_session session = library__session(tracer->library);

	tracer->usage.calls = session.usage.calls;
	tracer->usage.calls_ns = session.usage.calls_ns;
	tracer->usage.stacks = session.usage.stacks;
	tracer->usage.stacks_ns = session.usage.stacks_ns;
	charge_switching(tracer, session.usage.switch_ns);
	return (struct window_extent){ session.start_ns, session.end_ns ?: now_ns, session.lag_ns,
				       session.is_cut };
}

void window__close(struct tracer *tracer, uint64_t now_ns)
{
	struct window_extent extent;

	tracer->end_ns = tracer->process->ended_ns ?: now_ns;
	probe_set__detach(&tracer->probes, PROBE_DRIVER);
	read_target(tracer);
	extent = tracer->source == SOURCE_LIBRARY
			 ? extent_of_library(tracer, tracer->end_ns)
			 : extent_of_probes(&tracer->target, tracer->end_ns);
	ledger__close_window(&tracer->ledger, extent, tracer__detail(tracer));
	tracer->usage.traced_ns = window_extent__traced_ns(&extent, &tracer->ledger.plan);
	tracer->usage.events = tracer->ledger.scaler.events.count;
	tracer->target.until_ns = 0;
	tracer__write_target(tracer);
	tracer->phase = PHASE_IDLE;
	window__linger(tracer, false);
}

static void end_call_now(void *context, struct sync_record *call)
{
	struct tracer *tracer = context;

	call->header.time_ns =
		MAX(tracer->process->ended_ns ?: clock__monotonic_ns(), call->start_ns);
	tracer__add_sync(tracer, call, sizeof(*call));
}

void window__linger(struct tracer *tracer, bool at_once)
{
	double allowed_ns =
		tracer->host->governor.budget * (double)tracer->host->governor.interval_ns;
	uint64_t unfinished;

	read_target(tracer);
	if (!at_once && (double)tracer->target.waste_ns < allowed_ns &&
	    syncs__have_open_calls(&tracer->syncs))
		return;
	unfinished = syncs__detach(&tracer->syncs, end_call_now, tracer);
	if (!at_once)
		recorder__lose(tracer->host->parts.recorder, tracer->process->subject,
			       LOSS_SYNCS_UNFINISHED, unfinished);
	if (tracer->phase == PHASE_IDLE)
		bpf_map_delete_elem(tracer->host->targets_fd, &tracer->process->pid);
}

uint64_t window__steer(struct tracer *tracer, uint64_t now_ns)
{
	uint64_t planned_ns = tracer->start_ns + tracer->ledger.plan.window_ns, end_ns;

	read_target(tracer);
	end_ns = tracer->target.cut_ns ?: tracer->target.until_ns + tracer->target.lag_ns;
	if (now_ns < end_ns)
		return MAX(end_ns, now_ns + SHORTEST_TURN_NS);
	if (!tracer->ledger.contention.over.tid && now_ns >= planned_ns)
		contention__close(&tracer->ledger.contention, read_launcher(tracer));
	if (tracer->source == SOURCE_LIBRARY) {
		if (!library__is_idle(tracer->library)) {
			/* The rest of its window, and the wait for its kernels, need no probes. */
			if (tracer->syncs.attached)
				window__linger(tracer, false);
			return now_ns < planned_ns ? planned_ns : LOOP_NEVER;
		}
		library__stop(tracer->library);
	}
	window__close(tracer, now_ns);
	return LOOP_NEVER;
}
