#include "agent/inject/session.h"

#include <stdlib.h>

#include "agent/inject/activities.h"
#include "agent/inject/calls.h"
#include "agent/inject/devices.h"
#include "agent/inject/launches.h"
#include "agent/inject/system.h"
#include "common/macros.h"

#define DRAIN_NS (2 * NS_PER_S)
#define EXIT_DRAIN_NS (500 * NS_PER_MS)
#define DRAIN_POLL_US 2000

static struct {
	struct cupti cupti;
	bool inherited;
	struct writer *writer;
	CUpti_SubscriberHandle subscriber;
	struct gpu_session record;
	bool described; /* the devices, in this session */
	uint32_t reclaim;
	uint64_t switch_ns;
} session;

static __thread bool finalize_here;

static void on_callback(UNUSED void *userdata, CUpti_CallbackDomain domain, CUpti_CallbackId id,
			const void *argument)
{
	const CUpti_CallbackData *data = argument;

	if (domain != CUPTI_CB_DOMAIN_DRIVER_API)
		return;
	if (id != CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent)
		launches__on_callback(id, data);
	else if (finalize_here && data->callbackSite == CUPTI_API_EXIT)
		finalize_here = session.cupti.Finalize() != CUPTI_SUCCESS;
}

static uint32_t read_control(enum gpu_control control)
{
	return LOAD(writer__header(session.writer)->controls[control]);
}

static bool explain(CUptiResult result, struct failure *failure)
{
	const char *name = NULL;

	if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
		return failure__set(
			failure, GPU_STATE_OTHER_SUBSCRIBER,
			"another profiler, such as torch.profiler or Nsight, holds CUPTI; "
			"device times resume when it lets go");
	session.cupti.GetResultString(result, &name);
	return failure__set(
		failure, GPU_STATE_CUPTI_FAILED, "CUPTI did not start: %s (%d); %s",
		name ?: "unknown error", result,
		result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES
			? "load the driver with NVreg_RestrictProfilingToAdminUsers=0"
			: "check that nvidia-smi sees a GPU here, and that this CUPTI supports it");
}

static bool load(struct writer *writer, struct failure *failure)
{
	if (session.inherited)
		return failure__set(
			failure, GPU_STATE_CUPTI_FAILED,
			"this process was forked from one that had used CUPTI; start GPU "
			"workers with spawn or exec");
	if (!session.cupti.version && !cupti__load(&session.cupti, failure))
		return false;
	STORE(writer__header(writer)->status[GPU_STATUS_CUPTI_VERSION], session.cupti.version);
	return true;
}

bool session__start(struct writer *writer, enum gpu_purpose purpose, struct failure *failure)
{
	const struct cupti *cupti = &session.cupti;
	bool is_first = !session.writer; /* what CUPTI does only once is not switching */
	uint64_t began_ns = system__now_ns();
	CUptiResult result;

	if (!load(writer, failure))
		return false;
	/* Subscribing is the test for another profiler, so nothing of its is touched before. */
	result = cupti->Subscribe(&session.subscriber, on_callback, NULL);
	if (result)
		return explain(result, failure);
	launches__prepare();
	/* Callbacks start first and stop last, so that they can tell which activities to leave out.
	 */
	result = calls__enable(cupti, session.subscriber) ?: activities__start(cupti, writer);
	if (result) {
		cupti->Unsubscribe(session.subscriber);
		return explain(result, failure);
	}
	if (purpose == GPU_PURPOSE_CAPTURE)
		activities__add_capture_kinds();
	session.writer = writer;
	session.described = false;
	session.reclaim = read_control(GPU_CONTROL_RECLAIM);
	session.record = (struct gpu_session){
		.record = { sizeof(session.record), GPU_RECORD_SESSION },
		.start_ns = system__now_ns(),
		.purpose = purpose,
	};
	session.switch_ns = is_first ? 0 : session.record.start_ns - began_ns;
	writer__put_vital(writer, &session.record.record);
	launches__begin(writer, session.record.start_ns);
	return true;
}

bool session__poll(enum gpu_purpose purpose)
{
	uint32_t reclaim = read_control(GPU_CONTROL_RECLAIM);

	if (EXCHANGE(session.reclaim, reclaim) != reclaim)
		activities__claim();
	if (purpose == GPU_PURPOSE_CAPTURE) {
		session.record.purpose = purpose;
		activities__add_capture_kinds();
		if (!session.described)
			session.described = devices__describe(&session.cupti, session.writer);
	}
	activities__flush(false);
	launches__check();
	return !launches__have_ended();
}

static bool may_wait(uint64_t since_ns, uint32_t *exiting)
{
	if (system__now_ns() - since_ns >= (LOAD(*exiting) ? EXIT_DRAIN_NS : DRAIN_NS))
		return false;
	usleep(DRAIN_POLL_US);
	return true;
}

/*
 * A job can stay slow until CUPTI is finalised, so that follows each capture. Before CUDA 12.6,
 * starting CUPTI again afterwards crashes jobs that use graphs.
 */
static bool should_finalize(void)
{
	const char *setting = secure_getenv("LOCKSTEP_CUPTI_FINALIZE");

	return session.record.purpose == GPU_PURPOSE_CAPTURE && session.cupti.get_context &&
	       !read_control(GPU_CONTROL_OTHER_CLIENT) &&
	       session.cupti.version >= CUPTI_VERSION_12_6 && !(setting && !strcmp(setting, "0"));
}

/* CUPTI must be finalised from an API-exit callback. A call of our own spares the workload's
 * threads. */
static bool finalize(void)
{
	CUcontext context;
	bool done;

	if (session.cupti.EnableCallback(1, session.subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
					 CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent))
		return false;
	finalize_here = true;
	session.cupti.get_context(&context);
	done = !finalize_here;
	finalize_here = false;
	return done;
}

/* Returns whether every call that began in the session has returned. */
static bool wait_for_calls(uint32_t *exiting)
{
	uint64_t began_ns = system__now_ns();

	while (launches__in_progress()) {
		if (!may_wait(began_ns, exiting)) {
			launches__abandon();
			return false;
		}
		activities__flush(false);
	}
	return true;
}

/* Returns whether all of the session's work has finished. */
static bool wait_for_work(uint32_t *exiting)
{
	uint64_t began_ns = system__now_ns();
	bool finished;

	do {
		activities__flush(false);
		finished = !activities__pending();
	} while (!finished && may_wait(began_ns, exiting));
	activities__flush(true);
	return finished;
}

void session__stop(uint32_t *exiting)
{
	uint64_t began_ns;
	bool idle;

	session.record.end_ns = launches__end();
	idle = wait_for_calls(exiting);
	/* Another client's records share our switches and flushes, and it needs them more. */
	if (read_control(GPU_CONTROL_OTHER_CLIENT) < GPU_OTHER_CLIENT_RECORDS) {
		began_ns = system__now_ns();
		activities__stop();
		session.switch_ns += system__now_ns() - began_ns;
		idle = wait_for_work(exiting) && idle;
	}
	began_ns = system__now_ns();
	if (LOAD(*exiting) || !idle || !should_finalize() || !finalize())
		session.cupti.Unsubscribe(session.subscriber);
	session.record.switch_us = (session.switch_ns + system__now_ns() - began_ns) / NS_PER_US;
	launches__describe(&session.record);
	if (session.record.purpose == GPU_PURPOSE_CAPTURE && !(LOAD(*exiting) && session.described))
		devices__describe(&session.cupti, session.writer);
	writer__put_vital(session.writer, &session.record.record);
}

void session__forget(void)
{
	session.inherited = session.cupti.version;
	launches__forget();
	activities__forget();
}
