#include "agent/collectives/follower.h"

#include <errno.h>
#include <string.h>
#include <xxhash.h>

#include "agent/collectives/decoder.h"
#include "agent/collectives/plugin.h"
#include "agent/collectives/thrift.h"
#include "agent/collectives/transfers.h"
#include "agent/gpu/windows/schedule.h"
#include "agent/overhead/overhead.h"
#include "agent/probes/return_safety.h"
#include "agent/vitals/vitals.h"
#include "bpf/cost_records.h"
#include "common/clock.h"
#include "common/log.h"

#define BILLING_NS (100 * NS_PER_MS)
#define PLUGIN_TICK_NS (250 * NS_PER_MS) /* its ring cannot wake the agent */
#define BUSY_TICK_NS (10 * NS_PER_MS)
/* A generous figure for the plugin's two readings of the clock and its record. */
#define PLUGIN_CALL_NS 300

struct follower {
	const struct follower_host *host;
	struct process *process;
	enum follower_detail detail;
	struct collective_probes probes;
	struct decoder decoder;
	struct transfers transfers;

	struct plugin *plugin;
	bool plugin_refused;
	uint32_t plugin_stack_every;

	bool probing, in_window;
	double weight;           /* of a probed call */
	uint64_t next_window_ns; /* 0 while none is planned */
	struct thrift thrift;
	struct thrift_bill bill;
	uint64_t billed_ns;
	bool took_stack; /* for the previous record, whose cost comes with the next */

	uint64_t ticked_ns;
	uint64_t complete_ns; /* every call before this has been recorded */
};

struct follower *follower__new(const struct follower_host *host, struct process *process)
{
	struct follower *f = calloc(1, sizeof(*f));

	if (!f)
		return NULL;
	f->host = host;
	f->process = process;
	f->probes =
		(struct collective_probes){ &host->probers, process->pid, .target.stack_every = 1 };
	f->transfers =
		(struct transfers){ .pool = host->parts.pool, .recorder = host->parts.recorder };
	f->thrift = thrift__first(host->allowance);
	f->weight = 1;
	return f;
}

static void lose(const struct follower *f, enum loss loss, uint64_t count)
{
	recorder__lose(f->host->parts.recorder, f->process->subject, loss, count);
}

static void book(const struct follower *f, uint32_t tid, uint64_t cost_ns)
{
	overhead__charge(f->process, tid,
			 f->detail > FOLLOW_THRIFTILY ? COST_CAPTURE : COST_COLLECTIVES, cost_ns);
}

/* ---- Calls ---- */

static uint32_t hash_word(const char *word, uint64_t seed)
{
	return (uint32_t)XXH3_64bits_withSeed(word, strlen(word), seed);
}

static void count_towards_steps(const struct follower *f, const struct collective_call *call)
{
	/* What ranks exchange in pairs, as among experts, often differs from step to step. */
	bool varies =
		collective__is_pairwise(call->operation) || !strcmp(call->operation, "AlltoAll");
	const struct period_call step_call = {
		.time_ns = call->time_ns,
		.sequence = call->sequence,
		.symbol = hash_word(call->operation,
				    (varies ? 0 : call->count << 24) + call->detail.size),
		.lane = hash_word(call->detail.communicator, call->detail.backend[0]),
		.ranks = call->detail.size,
	};

	steps__add_collective(f->host->steps, f->process, &step_call);
}

static void record_call(struct follower *f, const struct collective_call *call, double weight)
{
	char detail[COLLECTIVE_DETAIL_BYTES];
	struct event event = {
		.kind = WIRE__KIND__KIND_COLLECTIVE,
		.thread = call->thread,
		.stack = call->stack,
		.name = call->operation,
		.action = recorder__action_at(f->host->parts.recorder, call->thread, call->time_ns),
		.start_ns = call->time_ns,
		.number = call->sequence,
		.weight = weight == 1 ? 0 : weight,
	};

	if (__builtin_mul_overflow(call->count, call->detail.element_bytes, &event.bytes))
		event.bytes = 0;
	collective_detail__write(&call->detail, detail);
	event.detail = pool__string(f->host->parts.pool, detail);
	recorder__add(f->host->parts.recorder, &event);
	if (call->sequence < 0 && !collective__is_pairwise(call->operation))
		lose(f, LOSS_COLLECTIVES_UNNUMBERED, 1);
	vitals__add_call(f->process, &event, &call->detail);
	if (!f->probing && (!f->plugin || !call->launch_from_ns))
		vitals__note_gap(f->process, call->detail.backend); /* the record was read late */
	transfers__add_call(&f->transfers, call, &event);
	f->bill.calls++;
	if (weight == 1)
		count_towards_steps(f, call);
}

static void on_plugin_call(void *context, const struct collective_call *call)
{
	struct follower *f = context;

	book(f, call->thread->tid, PLUGIN_CALL_NS);
	if (f->detail != FOLLOW_NOTHING)
		record_call(f, call, 1);
	else
		vitals__note_gap(f->process, NULL);
}

/* ---- Probes ---- */

static void attach(struct follower *f, enum function_set set)
{
	int err = collective_probes__attach(&f->probes, set);

	if (err && err != -ESRCH)
		lose(f, LOSS_COLLECTIVES_DROPPED, LOSS_UNKNOWN);
}

static void attach_all(struct follower *f)
{
	if (collective_probes__aim(&f->probes))
		lose(f, LOSS_COLLECTIVES_DROPPED, LOSS_UNKNOWN);
	attach(f, SET_PLUGIN);
	attach(f, SET_GLOO_CALLS);
	if (f->plugin)
		return;
	/* A communicator is known only if its birth is seen, so none of its calls can be missed. */
	attach(f, SET_NCCL_CALLS);
	if (return_probes__are_safe())
		attach(f, SET_COMMUNICATORS);
}

/* For a window, `length_ns` is its length. */
static void start_probing(struct follower *f, uint64_t length_ns)
{
	struct collective_target *target = &f->probes.target;

	if (!f->probing) {
		target->since_ns = target->until_ns = clock__monotonic_ns();
		if (length_ns)
			attach_all(f);
		/* Also for the communicators that were made while calls went unseen. */
		decoder__note_gap(&f->decoder);
		f->billed_ns = target->since_ns = clock__monotonic_ns();
		f->bill = (struct thrift_bill){ 0 };
	}
	target->until_ns = length_ns ? target->since_ns + length_ns : UINT64_MAX;
	attach_all(f);
	f->weight = length_ns ? (double)f->host->interval_ns / (double)length_ns : 1;
	f->probing = true;
	f->in_window = length_ns;
	f->next_window_ns = 0;
}

static void stop_probing(struct follower *f, uint64_t now_ns)
{
	struct collective_target *target = &f->probes.target;

	if (!f->probing)
		return;
	target->until_ns = MIN(target->until_ns, now_ns);
	collective_probes__aim(&f->probes);
	collective_probes__detach(&f->probes, SET_NCCL_CALLS);
	collective_probes__detach(&f->probes, SET_GLOO_CALLS);
	transfers__note_gap(&f->transfers, target->until_ns);
	vitals__note_gap(f->process, f->plugin ? "gloo" : NULL);
	if (!f->plugin)
		steps__note_gap(f->process);
	f->probing = f->in_window = false;
}

static void share_out_stacks(struct follower *f)
{
	uint32_t every = f->thrift.stack_every, plugin_every;

	if (f->detail == FOLLOW_ALL_STACKS)
		every = 1;
	else if (f->detail == FOLLOW_ALL_CALLS)
		every = (uint32_t)MIN(every / f->thrift.duty, UINT32_MAX);
	plugin_every = f->detail == FOLLOW_NOTHING ? 0 : every;
	if (every != f->probes.target.stack_every) {
		f->probes.target.stack_every = every;
		collective_probes__aim(&f->probes);
	}
	if (f->plugin && plugin_every != f->plugin_stack_every)
		plugin__ask_for_stacks(f->plugin, plugin_every);
	f->plugin_stack_every = plugin_every;
}

static void pay(struct follower *f, uint64_t until_ns)
{
	bool was_continuous = f->thrift.duty >= 1;

	f->bill.elapsed_ns = until_ns - MIN(f->billed_ns, until_ns);
	if (f->detail == FOLLOW_THRIFTILY)
		thrift__pay(&f->thrift, &f->bill);
	if (was_continuous && f->thrift.duty < 1)
		log_info(
			"collectives: process %u makes too many to probe all the time, so they are "
			"sampled; set NCCL_PROFILER_PLUGIN to liblockstep.so to see all of NCCL's",
			f->process->pid);
	f->bill = (struct thrift_bill){ 0 };
	f->billed_ns = until_ns;
	share_out_stacks(f);
}

/* Returns when it must be called again. */
static uint64_t steer_windows(struct follower *f, uint64_t now_ns)
{
	uint64_t offset_ns = clock__offset_ns(), interval_ns = f->host->interval_ns;
	uint64_t after_ns = now_ns;

	if (f->in_window && now_ns < f->probes.target.until_ns)
		return f->probes.target.until_ns;
	if (f->in_window) {
		/* The next may start before this one's end, and is then late rather than left out.
		 */
		after_ns = f->probes.target.since_ns;
		pay(f, f->probes.target.until_ns);
	}
	stop_probing(f, now_ns);
	if (!f->next_window_ns)
		f->next_window_ns =
			schedule__next_start(after_ns + offset_ns, interval_ns) - offset_ns;
	if (now_ns < f->next_window_ns)
		return f->next_window_ns;
	if (prober__is_busy(f->host->probers.entries))
		return now_ns + BILLING_NS;
	start_probing(f, MAX((uint64_t)(f->thrift.duty * (double)interval_ns), 1));
	return f->probes.target.until_ns;
}

static uint64_t steer(struct follower *f, uint64_t now_ns)
{
	if (f->detail == FOLLOW_NOTHING) {
		stop_probing(f, now_ns);
		return LOOP_NEVER;
	}
	if (f->detail == FOLLOW_THRIFTILY && f->thrift.duty < 1)
		return steer_windows(f, now_ns);
	if (!f->probing || f->in_window)
		start_probing(f, 0);
	return LOOP_NEVER;
}

void follower__set_detail(struct follower *f, enum follower_detail detail)
{
	uint64_t now_ns;

	if (detail == f->detail)
		return;
	now_ns = clock__monotonic_ns();
	f->detail = detail;
	f->bill = (struct thrift_bill){ 0 };
	f->billed_ns = now_ns;
	share_out_stacks(f);
	steer(f, now_ns);
}

/* ---- The process's files, records and turns ---- */

static void look_for_plugin(struct follower *f)
{
	const struct plugin_options options = {
		.pool = f->host->parts.pool,
		.recorder = f->host->parts.recorder,
		.process = f->process,
		.since_ns = f->host->started_ns,
		.sink = on_plugin_call,
		.context = f,
	};
	int err;

	if (f->plugin || f->plugin_refused || !f->probes.sets[SET_PLUGIN].object)
		return;
	err = plugin__open(&options, &f->plugin);
	f->plugin_refused = err && err != -ENOENT;
	if (err)
		return;
	collective_probes__detach(&f->probes, SET_NCCL_CALLS);
	collective_probes__detach(&f->probes, SET_COMMUNICATORS);
	/*
	 * With no agent before us, the ring may be full. This comes before the wake: a call waits
	 * one drain for its stack, and another drain may follow before the kernel's rings are read.
	 */
	plugin__drain(f->plugin);
	plugin__ask_for_stacks(f->plugin, f->plugin_stack_every);
	log_debug("collectives: process %u has the NCCL plugin", f->process->pid);
}

void follower__add_file(struct follower *f, struct object *object)
{
	if (!collective_probes__add_file(&f->probes, object))
		return;
	if (f->probing) {
		attach_all(f);
		log_debug("collectives: probing %s in process %u", object__name(object),
			  f->process->pid);
	}
	/* A ring that is not there yet will announce itself at the probe point. */
	look_for_plugin(f);
}

static void charge(struct follower *f, const struct collective_record *record, bool is_ticket)
{
	uint64_t trap_ns = (uint64_t)record->traps * prober__trap_ns(f->host->probers.entries);
	uint64_t program_ns = MIN(record->cost_ns, COST_MAX_MEASURED_NS);

	book(f, record->header.tid, trap_ns + program_ns);
	*(is_ticket ? &f->bill.stack_ns : &f->bill.trap_ns) += trap_ns;
	*(f->took_stack ? &f->bill.stack_ns : &f->bill.trap_ns) += program_ns;
	f->bill.stacks += f->took_stack;
	f->took_stack = record->header.snapshot_offset;
}

void follower__add_record(struct follower *f, const struct collective_record *record, size_t bytes)
{
	const struct collective_function *function = &collective_functions[record->function];
	bool is_ticket = function->set == SET_PLUGIN;
	struct collective_call call;
	struct resolved hit;

	charge(f, record, is_ticket);
	/* NCCL starts its plugin while it makes a communicator, so before any call on that. */
	if (is_ticket || function->set == SET_COMMUNICATORS)
		look_for_plugin(f);
	if (is_ticket) {
		if (f->plugin && record->subject &&
		    !resolver__resolve(f->host->parts.resolver, &record->header, bytes, &hit))
			plugin__add_stack(f->plugin, record->subject, &hit);
		return;
	}
	if (f->plugin && function->set != SET_GLOO_CALLS)
		return;
	if (!decoder__read(&f->decoder, record, &call) ||
	    resolver__resolve(f->host->parts.resolver, &record->header, bytes, &hit))
		return;
	call.thread = hit.thread;
	call.stack = hit.stack;
	call.operation = pool__string(f->host->parts.pool, function->operation);
	if (call.launch_from_ns)
		call.launch_until_ns = f->probes.target.until_ns;
	if (call.operation)
		record_call(f, &call, f->weight);
	else
		lose(f, LOSS_EVENTS_DROPPED, 1);
}

void follower__add_kernel(struct follower *f, const struct event *kernel, uint64_t launch_ns)
{
	transfers__add_kernel(&f->transfers, kernel, launch_ns);
}

bool follower__is_settled(const struct follower *f, uint64_t time_ns)
{
	return (!f->plugin || f->complete_ns >= time_ns) &&
	       transfers__has_tried_all(&f->transfers, f->complete_ns);
}

uint64_t follower__tick(struct follower *f, uint64_t now_ns)
{
	bool waiting = f->plugin && plugin__drain(f->plugin);
	uint64_t next_ns = LOOP_NEVER;

	f->complete_ns = f->ticked_ns;
	f->ticked_ns = now_ns;
	transfers__join(&f->transfers, f->complete_ns);
	if (!f->process->exited) {
		if (f->probing && !f->in_window && now_ns >= f->billed_ns + BILLING_NS)
			pay(f, now_ns);
		next_ns = steer(f, now_ns);
	}
	if (!f->plugin)
		return next_ns;
	return MIN(next_ns, now_ns + (waiting ? BUSY_TICK_NS : PLUGIN_TICK_NS));
}

void follower__free(struct follower *f, bool gone)
{
	plugin__close(f->plugin, gone);
	transfers__join(&f->transfers, clock__monotonic_ns());
	transfers__clear(&f->transfers);
	decoder__clear(&f->decoder);
	collective_probes__clear(&f->probes);
	free(f);
}
