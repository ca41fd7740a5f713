/* driver.c - initialisation, injection, contexts, modules, and the frame around each traced call.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "tests/simgpu/cuda/driver.h"

static pthread_mutex_t init_lock = PTHREAD_MUTEX_INITIALIZER;
static bool initialised;
static uint32_t next_correlation = 1;
static const struct tracer *installed_tracer;
static struct CUctx_st contexts[DEVICE_COUNT];
static __thread CUcontext current;

static void after_fork(void)
{
	pthread_mutex_init(&init_lock, NULL);
	initialised = false;
	streams__forget();
	truth__forget();
}

__attribute__((constructor)) static void on_load(void)
{
	pthread_atfork(NULL, NULL, after_fork);
}

static void inject(void)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path && *path ? dlopen(path, RTLD_NOW) : NULL;
	int (*hook)(void) = library ? dlsym(library, "InitializeInjection") : NULL;

	if (library && (!hook || !hook()))
		dlclose(library);
}

CUresult cuInit(unsigned int flags)
{
	if (flags)
		return CUDA_ERROR_INVALID_VALUE;
	pthread_mutex_lock(&init_lock);
	if (!initialised) {
		next_correlation = sim__setting("SIMGPU_FIRST_CORRELATION", 1);
		for (uint32_t i = 0; i < DEVICE_COUNT; i++) {
			contexts[i] = (struct CUctx_st){ .device = i, .id = i + 1 };
			contexts[i].legacy_stream = stream__new(&contexts[i]);
			contexts[i].legacy_stream->id = 7;
		}
		inject();
		__atomic_store_n(&initialised, true, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&init_lock);
	return CUDA_SUCCESS;
}

void simgpu_set_tracer(const struct tracer *tracer)
{
	__atomic_store_n(&installed_tracer, tracer, __ATOMIC_RELEASE);
}

const struct tracer *driver__tracer(void)
{
	return __atomic_load_n(&installed_tracer, __ATOMIC_ACQUIRE);
}

/* A thread that chose no context uses device 0, as under the runtime. */
CUcontext driver__context(void)
{
	return current ?: &contexts[0];
}

bool call__enter(struct call *call, uint32_t id, const char *name, const void *parameters)
{
	const struct tracer *tracer = driver__tracer();

	call->id = id;
	call->name = name;
	call->parameters = parameters;
	call->correlation = __atomic_fetch_add(&next_correlation, 1, __ATOMIC_RELAXED);
	if (tracer)
		tracer->call(call, false);
	call->start_ns = sim__now_ns();
	if (!__atomic_load_n(&initialised, __ATOMIC_ACQUIRE))
		call->result = CUDA_ERROR_NOT_INITIALIZED;
	return !call->result;
}

CUresult call__leave(struct call *call, CUresult result)
{
	const struct tracer *tracer = driver__tracer();

	call->result = call->result ?: result;
	if (tracer)
		tracer->call(call, true);
	return call->result;
}

CUresult cuDriverGetVersion(int *version)
{
	*version = (int)sim__setting("SIMGPU_DRIVER_VERSION", CUDA_VERSION);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	*count = DEVICE_COUNT;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	*device = ordinal;
	return ordinal >= 0 && ordinal < DEVICE_COUNT ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
	snprintf(name, size, "Simulated GPU %d", device);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	if (device < 0 || device >= DEVICE_COUNT)
		return CUDA_ERROR_INVALID_DEVICE;
	*context = &contexts[device];
	return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *parameters, unsigned int flags,
		     CUdevice device)
{
	static uint32_t last_id = DEVICE_COUNT;

	(void)parameters, (void)flags;
	if (device < 0 || device >= DEVICE_COUNT)
		return CUDA_ERROR_INVALID_DEVICE;
	*context = calloc(1, sizeof(**context));
	if (!*context)
		return CUDA_ERROR_OUT_OF_MEMORY;
	(*context)->device = device;
	(*context)->id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
	(*context)->legacy_stream = stream__new(*context);
	current = *context;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	current = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	cuCtxGetCurrent_params parameters = { context };
	struct call call = { 0 };

	if (call__enter(&call, API(cuCtxGetCurrent), &parameters))
		*context = current;
	return call__leave(&call, CUDA_SUCCESS);
}

/* Any image loads, and holds every kernel that is asked for. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	*module = (CUmodule)image;
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	(void)module;
	*function = malloc(sizeof(**function));
	if (!*function)
		return CUDA_ERROR_OUT_OF_MEMORY;
	(*function)->name = strdup(name);
	return (*function)->name ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuFuncGetName(const char **name, CUfunction function)
{
	*name = function->name;
	return CUDA_SUCCESS;
}

/* Hands out the exported functions' own addresses, as the real driver does. */
CUresult cuGetProcAddress(const char *symbol, void **function, int version, cuuint64_t flags,
			  CUdriverProcAddressQueryResult *status)
{
	static const char *const suffixes[] = { "_v2_ptsz", "_ptsz", "_v2", "" };
	void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	char name[256];

	(void)version;
	*function = NULL;
	for (int i = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? 0 : 2;
	     i < 4 && !*function; i++) {
		snprintf(name, sizeof(name), "%s%s", symbol, suffixes[i]);
		*function = dlsym(self, name);
	}
	if (status)
		*status = *function ? CU_GET_PROC_ADDRESS_SUCCESS
				    : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
	return CUDA_SUCCESS;
}
