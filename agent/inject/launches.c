#include "agent/inject/launches.h"

#include "agent/inject/calls.h"
#include "agent/inject/system.h"
#include "common/costs.h"
#include "common/macros.h"
#include "common/window_gate.h"

#define LEFT_OUT_SLOTS 16384
/* CUPTI's own work for a traced launch, which no callback can time; as measured by others. */
#define CUPTI_LAUNCH_NS 300

void lockstep_launch_probe(uint64_t correlation);

/* CUPTI's callbacks outlive a session on other threads, so their state cannot be freed. */
static struct {
	struct writer *writer;
	uint64_t end_ns;  /* 0 while the session runs */
	uint32_t session; /* changes to void the calls in progress */
	uint32_t in_progress;
	uint64_t start_ns, calls, spent_ns, lag_ns; /* of the session */
	uint32_t left_out[LEFT_OUT_SLOTS];
} shared = { .end_ns = 1, .session = 1 };

static __thread struct thread_state {
	struct gpu_launch launch;
	uint32_t session; /* of the call in progress, or 0 */
	CUpti_CallbackId id;
	uint32_t tid;
	uint64_t random;
	uint64_t lag_ns, lag_since_ns;
	uint64_t exit_cost_ns; /* of its previous call */
} this_thread;

/* At random, since every Nth launch of a loop could be the same line each time. */
static bool wants_stack(struct thread_state *thread, uint32_t every)
{
	thread->random = thread->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return every && ((thread->random >> 32) * every) >> 32 == 0;
}

/* The gate closes before the clock is read, so that no admitted call starts after the end. */
static void end_session(void)
{
	uint64_t running = 0, closing = FOREVER;

	SWAP_IF(shared.end_ns, running, FOREVER);
	SWAP_IF(shared.end_ns, closing, system__now_ns());
}

static uint64_t control_ns(enum gpu_control control)
{
	return LOAD(writer__header(shared.writer)->controls[control]) * NS_PER_US;
}

static bool is_over(uint64_t now_ns)
{
	uint64_t window_ns = control_ns(GPU_CONTROL_WINDOW_US);

	return now_ns >= LOAD(writer__header(shared.writer)->lease_ns) ||
	       (window_ns && !window_gate__is_open(now_ns, LOAD(shared.start_ns) + window_ns,
						   LOAD(shared.lag_ns), LOAD(shared.spent_ns),
						   control_ns(GPU_CONTROL_LIMIT_US)));
}

static void spend(struct thread_state *thread, uint32_t cost_ns)
{
	uint64_t start_ns = LOAD(shared.start_ns), lag_ns = LOAD(shared.lag_ns);

	thread->lag_ns = (thread->lag_since_ns == start_ns ? thread->lag_ns : 0) + cost_ns;
	thread->lag_since_ns = start_ns;
	if (thread->lag_ns > lag_ns)
		SWAP_IF(shared.lag_ns, lag_ns, thread->lag_ns);
	ADD(shared.spent_ns, cost_ns);
}

static uint32_t cost_since(uint64_t start_ns)
{
	uint64_t cost_ns = system__now_ns() - start_ns;

	return MIN(cost_ns, COST_MAX_MEASURED_NS);
}

/* Counts the call as in progress and returns its start, if it belongs to the session; else 0. */
static uint64_t admit(void)
{
	/* Counting first means that a stop either waits for this call or has shut it out. */
	ADD(shared.in_progress, 1);
	if (!LOAD(shared.end_ns)) {
		uint64_t now_ns = system__now_ns();

		if (is_over(now_ns))
			end_session();
		if (!LOAD(shared.end_ns))
			return now_ns;
	}
	ADD(shared.in_progress, -1);
	return 0;
}

static void on_enter(struct thread_state *thread, CUpti_CallbackId id,
		     const CUpti_CallbackData *data)
{
	struct gpu_launch *launch = &thread->launch;
	uint32_t every;
	uint64_t start_ns;

	if (thread->session == LOAD(shared.session))
		return; /* the driver called itself */
	start_ns = launches__have_ended() ? 0 : admit();
	if (!start_ns) {
		STORE(shared.left_out[data->correlationId % LEFT_OUT_SLOTS], data->correlationId);
		return;
	}
	if (!thread->tid) {
		thread->tid = syscall(SYS_gettid);
		thread->random = start_ns ^ (uint64_t)thread->tid << 32;
	}
	thread->session = LOAD(shared.session);
	thread->id = id;
	*launch = (struct gpu_launch){
		.record = { sizeof(*launch), GPU_RECORD_LAUNCH },
		.start_ns = start_ns,
		.correlation = data->correlationId,
		.tid = thread->tid,
		.api = writer__name(shared.writer, data->functionName),
	};
	calls__describe(id, data->functionParams, launch);
	every = LOAD(writer__header(shared.writer)->controls[GPU_CONTROL_STACK_EVERY]);
	if (control_ns(GPU_CONTROL_WINDOW_US))
		every = window_gate__stack_every(every, ADD(shared.calls, 1));
	if (wants_stack(thread, every)) {
		launch->stack_weight = every;
		lockstep_launch_probe(launch->correlation);
	}
	launch->cost_ns = cost_since(start_ns) + thread->exit_cost_ns + CUPTI_LAUNCH_NS;
}

static void on_exit_call(struct thread_state *thread, CUpti_CallbackId id,
			 const CUpti_CallbackData *data)
{
	struct gpu_launch *launch = &thread->launch;

	if (thread->session != LOAD(shared.session) || thread->id != id ||
	    launch->correlation != data->correlationId)
		return;
	thread->session = 0;
	launch->end_ns = system__now_ns();
	if (data->functionReturnValue)
		launch->result = *(const CUresult *)data->functionReturnValue;
	spend(thread, launch->cost_ns);
	if (!writer__put(shared.writer, &launch->record))
		writer__count(shared.writer, GPU_LOST_LAUNCHES, 1);
	thread->exit_cost_ns = cost_since(launch->end_ns);
	ADD(shared.in_progress, -1);
}

void launches__on_callback(CUpti_CallbackId id, const CUpti_CallbackData *data)
{
	if (data->callbackSite == CUPTI_API_ENTER)
		on_enter(&this_thread, id, data);
	else
		on_exit_call(&this_thread, id, data);
}

void launches__prepare(void)
{
	/* Correlations may start again after CUPTI has been finalised. */
	for (size_t i = 0; i < LEFT_OUT_SLOTS; i++)
		__atomic_store_n(&shared.left_out[i], 0, __ATOMIC_RELAXED);
}

void launches__begin(struct writer *writer, uint64_t start_ns)
{
	if (!shared.writer)
		shared.writer = writer;
	STORE(shared.start_ns, start_ns);
	STORE(shared.calls, 0);
	STORE(shared.spent_ns, 0);
	STORE(shared.lag_ns, 0);
	STORE(shared.end_ns, 0);
}

void launches__check(void)
{
	if (is_over(system__now_ns()))
		end_session();
}

void launches__describe(struct gpu_session *session)
{
	session->lag_us = LOAD(shared.lag_ns) / NS_PER_US;
	session->is_cut = control_ns(GPU_CONTROL_WINDOW_US) &&
			  LOAD(shared.spent_ns) >= control_ns(GPU_CONTROL_LIMIT_US);
}

bool launches__have_ended(void)
{
	return LOAD(shared.end_ns);
}

uint64_t launches__end(void)
{
	end_session();
	return LOAD(shared.end_ns);
}

bool launches__in_progress(void)
{
	return (int32_t)LOAD(shared.in_progress) > 0;
}

void launches__abandon(void)
{
	int32_t unfinished;

	ADD(shared.session, 1);
	unfinished = (int32_t)EXCHANGE(shared.in_progress, 0);
	if (unfinished > 0)
		writer__count(shared.writer, GPU_LOST_LAUNCHES, unfinished);
}

void launches__forget(void)
{
	shared.writer = NULL;
	shared.end_ns = 1;
	shared.session++;
	shared.in_progress = 0;
	this_thread.tid = 0;
}

bool launches__left_out(uint32_t correlation)
{
	return correlation && LOAD(shared.left_out[correlation % LEFT_OUT_SLOTS]) == correlation;
}
