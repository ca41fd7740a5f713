/* tracer.c - attaching to the driver, the single subscriber, and its callbacks. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "tests/simgpu/cupti/tracer.h"

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)

static struct CUpti_Subscriber_st {
	bool taken;
	CUpti_CallbackFunc callback;
	void *userdata;
	bool enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];
} subscriber;
static bool attached;
static uint32_t version;
static const char *faults;
static __thread bool in_exit_callback;

__attribute__((constructor)) static void on_load(void)
{
	version = sim__setting("SIMGPU_CUPTI_VERSION", CUPTI_API_VERSION);
	faults = strdup(getenv("SIMGPU_FAULT") ?: "");
}

uint32_t tracer__version(void)
{
	return version;
}

bool tracer__has_fault(const char *name)
{
	return faults && strstr(faults, name);
}

void tracer__crash(const char *reason)
{
	fprintf(stderr, "simulated CUPTI: %s\n", reason);
	abort();
}

static void *driver_symbol(const char *name)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);

	return driver ? dlsym(driver, name) : NULL;
}

void tracer__log(const char *event)
{
	__typeof__(simgpu_log) *log = driver_symbol("simgpu_log");

	if (log)
		log("\"kind\":\"cupti\",\"name\":\"%s\",\"start_ns\":%lu", event, sim__now_ns());
}

static void on_call(struct call *call, bool returning)
{
	CUpti_CallbackFunc callback = LOAD(subscriber.callback);
	CUpti_CallbackData data = {
		.callbackSite = returning ? CUPTI_API_EXIT : CUPTI_API_ENTER,
		.functionName = call->name,
		.functionParams = call->parameters,
		.functionReturnValue = &call->result,
		.symbolName = call->symbol,
		.correlationData = &call->tracer_data,
		.correlationId = call->correlation,
	};

	if (!callback || !LOAD(subscriber.enabled[call->id]))
		return;
	in_exit_callback = returning;
	callback(LOAD(subscriber.userdata), CUPTI_CB_DOMAIN_DRIVER_API, call->id, &data);
	in_exit_callback = false;
}

CUptiResult tracer__attach(void)
{
	static const struct tracer tracer = { on_call, activity__submitted, activity__timed };
	__typeof__(simgpu_set_tracer) *set_tracer = driver_symbol("simgpu_set_tracer");

	if (!set_tracer || tracer__has_fault("no-device"))
		return version < 130000 ? CUPTI_ERROR_NOT_INITIALIZED : CUPTI_ERROR_UNKNOWN;
	if (!LOAD(attached) && version < VERSION_12_6 && activity__saw_graphs())
		tracer__crash("attached again after cuptiFinalize in a process that uses graphs");
	set_tracer(&tracer);
	STORE(attached, true);
	return CUPTI_SUCCESS;
}

bool tracer__is_attached(void)
{
	return LOAD(attached);
}

CUptiResult cuptiGetVersion(uint32_t *out)
{
	*out = version;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
#define NAME(result) [result] = #result
	static const char *const names[] = {
		NAME(CUPTI_SUCCESS),
		NAME(CUPTI_ERROR_INVALID_PARAMETER),
		NAME(CUPTI_ERROR_NOT_INITIALIZED),
		NAME(CUPTI_ERROR_INVALID_KIND),
		NAME(CUPTI_ERROR_INSUFFICIENT_PRIVILEGES),
		NAME(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED),
		NAME(CUPTI_ERROR_UNKNOWN),
	};

	*text = result <= CUPTI_ERROR_UNKNOWN ? names[result] : NULL;
	return *text ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
			   void *userdata)
{
	CUptiResult result = tracer__attach();

	if (result)
		return result;
	if (__atomic_exchange_n(&subscriber.taken, true, __ATOMIC_ACQ_REL))
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	STORE(subscriber.userdata, userdata);
	STORE(subscriber.callback, callback);
	*handle = &subscriber;
	tracer__log("subscribe");
	return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
				CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
	if (handle != &subscriber || !LOAD(subscriber.taken))
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (domain != CUPTI_CB_DOMAIN_DRIVER_API)
		return CUPTI_SUCCESS;
	/* Older releases do not know the calls that came after them. */
	if (id >= (version < 130000 ? CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz + 1
				    : CUPTI_DRIVER_TRACE_CBID_SIZE))
		return CUPTI_ERROR_INVALID_PARAMETER;
	STORE(subscriber.enabled[id], enable);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
	if (handle != &subscriber || !LOAD(subscriber.taken))
		return CUPTI_ERROR_INVALID_PARAMETER;
	for (int id = 0; id < CUPTI_DRIVER_TRACE_CBID_SIZE; id++)
		STORE(subscriber.enabled[id], false);
	STORE(subscriber.callback, NULL);
	STORE(subscriber.taken, false);
	tracer__log("unsubscribe");
	return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void)
{
	if (!LOAD(attached))
		return CUPTI_SUCCESS;
	if (!in_exit_callback)
		tracer__crash("cuptiFinalize outside an API-exit callback");
	cuptiUnsubscribe(&subscriber);
	activity__reset();
	STORE(attached, false);
	tracer__log("finalize");
	return CUPTI_SUCCESS;
}
