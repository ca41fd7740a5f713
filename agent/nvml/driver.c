#include "agent/nvml/driver.h"

#define NVML_NO_UNVERSIONED_FUNC_DEFS /* declares the versions that old drivers have too */
#include <dlfcn.h>
#include <errno.h>
#include <nvml.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/macros.h"

/* Newer headers deprecate calls whose successors older drivers lack. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* clang-format off */
#define REQUIRED_CALLS(X) \
	X(Init_v2) X(Shutdown) X(ErrorString) X(DeviceGetCount_v2) X(DeviceGetHandleByIndex_v2) \
	X(DeviceGetUUID) X(DeviceGetName) X(DeviceGetComputeRunningProcesses_v2)
#define OPTIONAL_CALLS(X) \
	X(DeviceGetMPSComputeRunningProcesses_v2) X(DeviceGetUtilizationRates) \
	X(DeviceGetMemoryInfo) X(DeviceGetClockInfo) X(DeviceGetMaxClockInfo) \
	X(DeviceGetPowerUsage) X(DeviceGetEnforcedPowerLimit) X(DeviceGetTemperature) \
	X(DeviceGetCurrentClocksThrottleReasons) X(EventSetCreate) X(EventSetFree) \
	X(EventSetWait_v2) X(DeviceRegisterEvents)
/* clang-format on */

#define CALL(driver, name, ...)                                                                    \
	((driver)->name ? (driver)->name(__VA_ARGS__) : NVML_ERROR_FUNCTION_NOT_FOUND)

struct device {
	nvmlDevice_t handle;
	nvmlReturn_t result; /* of getting the handle */
	struct nvml_identity identity;
	bool watched;
};

struct nvml_driver {
#define DECLARE(name) __typeof__(nvml##name) *(name);
	REQUIRED_CALLS(DECLARE)
	OPTIONAL_CALLS(DECLARE)
	nvmlEventSet_t events;
	unsigned int device_count;
	struct device devices[NVML_MAX_DEVICES];
};

static const struct {
	enum gauge gauge;
	unsigned long long bits;
} throttles[] = {
	{ GAUGE_POWER_CAP, nvmlClocksThrottleReasonSwPowerCap },
	{ GAUGE_THERMAL,
	  nvmlClocksThrottleReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown },
	{ GAUGE_POWER_BRAKE, nvmlClocksThrottleReasonHwPowerBrakeSlowdown },
	{ GAUGE_HARDWARE_SLOWDOWN, nvmlClocksThrottleReasonHwSlowdown },
	{ GAUGE_SYNC_BOOST, nvmlClocksThrottleReasonSyncBoost },
	{ GAUGE_CLOCK_SETTING, nvmlClocksThrottleReasonApplicationsClocksSetting |
				       nvmlClocksThrottleReasonDisplayClockSetting },
};

/* The library stays loaded: NVIDIA's do not unload safely. */
int nvml_driver__load(struct nvml_driver **out)
{
	void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
	struct nvml_driver *driver;
	bool complete = true;

	if (!library)
		return -ENOENT;
	driver = calloc(1, sizeof(*driver));
	if (!driver)
		return -ENOMEM;
#define RESOLVE(name) driver->name = dlsym(library, "nvml" #name);
#define REQUIRE(name) complete &= !!driver->name;
	REQUIRED_CALLS(RESOLVE)
	OPTIONAL_CALLS(RESOLVE)
	REQUIRED_CALLS(REQUIRE)
	/* The same call under its name since driver 535. */
	driver->DeviceGetCurrentClocksThrottleReasons =
		dlsym(library, "nvmlDeviceGetCurrentClocksEventReasons")
			?: driver->DeviceGetCurrentClocksThrottleReasons;
	if (!complete) {
		free(driver);
		return -ENOTSUP;
	}
	*out = driver;
	return 0;
}

void nvml_driver__free(struct nvml_driver *driver)
{
	free(driver);
}

const char *nvml_driver__path(const struct nvml_driver *driver)
{
	Dl_info info;

	return dladdr(driver->Init_v2, &info) ? info.dli_fname : "";
}

static void open_device(struct nvml_driver *driver, unsigned int index)
{
	struct device *device = &driver->devices[index];
	struct nvml_identity *identity = &device->identity;

	*device = (struct device){ .identity.index = index };
	device->result = driver->DeviceGetHandleByIndex_v2(index, &device->handle);
	if (device->result)
		return;
	if (driver->DeviceGetUUID(device->handle, identity->uuid, sizeof(identity->uuid)))
		identity->uuid[0] = '\0';
	if (driver->DeviceGetName(device->handle, identity->name, sizeof(identity->name)))
		identity->name[0] = '\0';
	device->watched = driver->events && driver->EventSetWait_v2 &&
			  !CALL(driver, DeviceRegisterEvents, device->handle,
				nvmlEventTypeXidCriticalError, driver->events);
}

int nvml_driver__open(struct nvml_driver *driver, const char **reason)
{
	nvmlReturn_t result = driver->Init_v2();

	if (!result && (result = driver->DeviceGetCount_v2(&driver->device_count)))
		driver->Shutdown();
	if (result) {
		*reason = driver->ErrorString(result);
		return result == NVML_ERROR_DRIVER_NOT_LOADED ? -ENODEV : -EIO;
	}
	if (CALL(driver, EventSetCreate, &driver->events))
		driver->events = NULL;
	driver->device_count = MIN(driver->device_count, NVML_MAX_DEVICES);
	for (unsigned int i = 0; i < driver->device_count; i++)
		open_device(driver, i);
	return (int)driver->device_count;
}

void nvml_driver__close(struct nvml_driver *driver)
{
	if (driver->events && driver->EventSetFree)
		driver->EventSetFree(driver->events);
	driver->events = NULL;
	driver->Shutdown();
}

/* Returns whether the query worked. One that this device or driver never answers is no failure. */
static bool worked(const struct nvml_driver *driver, nvmlReturn_t result, struct nvml_reading *out)
{
	if (result && result != NVML_ERROR_NOT_SUPPORTED && result != NVML_ERROR_NO_PERMISSION &&
	    result != NVML_ERROR_FUNCTION_NOT_FOUND)
		out->failure = driver->ErrorString(result);
	return !result;
}

static nvmlReturn_t list_clients(__typeof__(nvmlDeviceGetComputeRunningProcesses_v2) *list,
				 nvmlDevice_t handle, struct nvml_reading *out)
{
	nvmlProcessInfo_v2_t found[NVML_MAX_CLIENTS];
	unsigned int room = NVML_MAX_CLIENTS - out->client_count, count = room;
	nvmlReturn_t result = list ? list(handle, &count, found) : NVML_ERROR_FUNCTION_NOT_FOUND;

	for (unsigned int i = 0; !result && i < MIN(count, room); i++)
		out->clients[out->client_count++] =
			(struct nvml_client){ found[i].pid,
					      MAX((int64_t)found[i].usedGpuMemory, NVML_UNKNOWN) };
	return result;
}

static void read_gauges(const struct nvml_driver *driver, nvmlDevice_t handle,
			struct nvml_reading *out)
{
	int64_t *values = out->values;
	nvmlUtilization_t rates;
	unsigned long long reasons;
	nvmlMemory_t memory;
	unsigned int number;

#define ASK(name, ...) worked(driver, CALL(driver, name, handle, __VA_ARGS__), out)
	if (ASK(DeviceGetUtilizationRates, &rates)) {
		values[GAUGE_UTILIZATION] = rates.gpu;
		values[GAUGE_MEMORY_UTILIZATION] = rates.memory;
	}
	if (ASK(DeviceGetMemoryInfo, &memory)) {
		values[GAUGE_MEMORY_USED] = (int64_t)memory.used;
		values[GAUGE_MEMORY_TOTAL] = (int64_t)memory.total;
	}
	if (ASK(DeviceGetClockInfo, NVML_CLOCK_SM, &number))
		values[GAUGE_SM_CLOCK] = number;
	if (ASK(DeviceGetClockInfo, NVML_CLOCK_MEM, &number))
		values[GAUGE_MEMORY_CLOCK] = number;
	if (ASK(DeviceGetMaxClockInfo, NVML_CLOCK_SM, &number))
		values[GAUGE_SM_CLOCK_MAX] = number;
	if (ASK(DeviceGetPowerUsage, &number))
		values[GAUGE_POWER] = number;
	if (ASK(DeviceGetEnforcedPowerLimit, &number))
		values[GAUGE_POWER_LIMIT] = number;
	if (ASK(DeviceGetTemperature, NVML_TEMPERATURE_GPU, &number))
		values[GAUGE_TEMPERATURE] = number;
	if (ASK(DeviceGetCurrentClocksThrottleReasons, &reasons))
		for (size_t i = 0; i < ARRAY_SIZE(throttles); i++)
			values[throttles[i].gauge] = !!(reasons & throttles[i].bits);
}

bool nvml_driver__read(struct nvml_driver *driver, uint32_t index, struct nvml_reading *out)
{
	const struct device *device = &driver->devices[index];

	*out = (struct nvml_reading){ .device = device->identity,
				      .time_ns = clock__monotonic_ns() };
	for (int i = 0; i < GAUGE_COUNT; i++)
		out->values[i] = NVML_UNKNOWN;
	if (!worked(driver, device->result, out))
		return out->failure;
	out->listed = worked(
		driver,
		list_clients(driver->DeviceGetComputeRunningProcesses_v2, device->handle, out),
		out);
	list_clients(driver->DeviceGetMPSComputeRunningProcesses_v2, device->handle, out);
	if (out->client_count || !out->listed)
		read_gauges(driver, device->handle, out);
	out->values[GAUGE_XIDS_WATCHED] = device->watched;
	return true;
}

int nvml_driver__wait_for_xid(struct nvml_driver *driver, unsigned int timeout_ms,
			      struct nvml_reading *out)
{
	nvmlEventData_t event = { 0 };
	nvmlReturn_t result;
	bool watched = false;

	for (unsigned int i = 0; i < driver->device_count; i++)
		watched |= driver->devices[i].watched;
	if (!watched)
		return -ENOTSUP;
	result = driver->EventSetWait_v2(driver->events, &event, timeout_ms);
	if (result)
		return result == NVML_ERROR_TIMEOUT ? -ETIMEDOUT : -ENOTSUP;
	for (unsigned int i = 0; i < driver->device_count; i++) {
		if (!driver->devices[i].watched || driver->devices[i].handle != event.device)
			continue;
		*out = (struct nvml_reading){ .device = driver->devices[i].identity,
					      .time_ns = clock__monotonic_ns(),
					      .is_xid = true,
					      .xid = event.eventData };
		return 0;
	}
	return -ETIMEDOUT;
}
