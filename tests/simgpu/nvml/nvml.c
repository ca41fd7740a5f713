/*
 * nvml.c - a stand-in for libnvidia-ml. Every call reads the file $SIMGPU_NVML, whose lines are
 * "DEVICE KEY [NUMBER [NUMBER]]". What a device has no line for is not supported.
 */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEVICES 8
#define POLL_MS 5

struct nvmlDevice_st {
	bool registered;
	unsigned int xids_delivered;
};

struct nvmlEventSet_st {
	bool created;
};

static struct nvmlDevice_st devices[DEVICES];
static struct nvmlEventSet_st events;
static bool initialised;

/* Finds the device's line with this key, after skipping `skip` of them. */
static bool find(nvmlDevice_t device, const char *key, unsigned int skip, long long numbers[2])
{
	FILE *file = fopen(getenv("SIMGPU_NVML") ?: "", "re");
	bool found = false;
	char line[256];

	while (file && !found && fgets(line, sizeof(line), file)) {
		char *rest;

		if (strtol(line, &rest, 10) != device - devices)
			continue;
		rest += strspn(rest, " ");
		if (strcspn(rest, " \n") != strlen(key) || strncmp(rest, key, strlen(key)) != 0 ||
		    skip--)
			continue;
		numbers[0] = strtoll(rest + strlen(key), &rest, 0);
		numbers[1] = strtoll(rest, NULL, 0);
		found = true;
	}
	if (file)
		fclose(file);
	return found;
}

static bool has(nvmlDevice_t device, const char *key)
{
	return find(device, key, 0, (long long[2]){ 0 });
}

/* The file $SIMGPU_NVML.open exists from nvmlInit to nvmlShutdown. */
static void set_initialised(bool value)
{
	char path[4096];
	FILE *file;

	snprintf(path, sizeof(path), "%s.open", getenv("SIMGPU_NVML"));
	initialised = value;
	if (!value)
		unlink(path);
	else if ((file = fopen(path, "we")))
		fclose(file);
}

static nvmlReturn_t enter(nvmlDevice_t device)
{
	while (has(device, "hung"))
		usleep(POLL_MS * 1000);
	if (!initialised)
		return NVML_ERROR_UNINITIALIZED;
	return has(device, "lost") ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

static nvmlReturn_t query(nvmlDevice_t device, const char *key, long long numbers[2])
{
	nvmlReturn_t result = enter(device);

	return result || find(device, key, 0, numbers) ? result : NVML_ERROR_NOT_SUPPORTED;
}

static nvmlReturn_t query_one(nvmlDevice_t device, const char *key, unsigned int *out)
{
	long long numbers[2] = { 0 };
	nvmlReturn_t result = query(device, key, numbers);

	*out = (unsigned int)numbers[0];
	return result;
}

const char *nvmlErrorString(nvmlReturn_t result)
{
	if (result == NVML_ERROR_LIB_RM_VERSION_MISMATCH)
		return "Driver/library version mismatch";
	return result == NVML_ERROR_GPU_IS_LOST ? "GPU is lost" : "Unknown Error";
}

nvmlReturn_t nvmlInit_v2(void)
{
	if (!getenv("SIMGPU_NVML"))
		return NVML_ERROR_DRIVER_NOT_LOADED;
	if (has(devices, "mismatch"))
		return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
	set_initialised(true);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void)
{
	set_initialised(false);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned int *count)
{
	*count = DEVICES;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned int index, nvmlDevice_t *device)
{
	if (index >= DEVICES)
		return NVML_ERROR_INVALID_ARGUMENT;
	*device = &devices[index];
	return has(*device, "forbidden") ? NVML_ERROR_NO_PERMISSION : enter(*device);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned int length)
{
	snprintf(uuid, length, "GPU-00000000-0000-0000-0000-%012td", device - devices);
	return enter(device);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned int length)
{
	snprintf(name, length, "Simulated GPU");
	return enter(device);
}

static nvmlReturn_t list(nvmlDevice_t device, const char *key, unsigned int *count,
			 nvmlProcessInfo_v2_t *infos)
{
	nvmlReturn_t result = enter(device);
	unsigned int room = *count;
	long long numbers[2];

	for (*count = 0; !result && find(device, key, *count, numbers); ++*count)
		if (*count < room)
			infos[*count] = (nvmlProcessInfo_v2_t){ numbers[0], numbers[1], -1U, -1U };
	return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : result;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned int *count,
						     nvmlProcessInfo_v2_t *infos)
{
	return list(device, "process", count, infos);
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v2(nvmlDevice_t device, unsigned int *count,
							nvmlProcessInfo_v2_t *infos)
{
	return list(device, "mps", count, infos);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates)
{
	long long numbers[2] = { 0 };
	nvmlReturn_t result = query(device, "utilization", numbers);

	*rates = (nvmlUtilization_t){ numbers[0], numbers[1] };
	return result;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
	long long numbers[2] = { 0 };
	nvmlReturn_t result = query(device, "memory", numbers);

	*memory = (nvmlMemory_t){ numbers[1], numbers[1] - numbers[0], numbers[0] };
	return result;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned int *clock)
{
	return query_one(device, type == NVML_CLOCK_MEM ? "memory_clock" : "clock", clock);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type,
				       unsigned int *clock)
{
	return query_one(device, type == NVML_CLOCK_MEM ? "max_memory_clock" : "max_clock", clock);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned int *power)
{
	return query_one(device, "power", power);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned int *limit)
{
	return query_one(device, "power_limit", limit);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
				      unsigned int *celsius)
{
	return sensor == NVML_TEMPERATURE_GPU ? query_one(device, "temperature", celsius)
					      : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
						    unsigned long long *reasons)
{
	unsigned int bits;
	nvmlReturn_t result = query_one(device, "throttle", &bits);

	*reasons = bits;
	return result;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
	events.created = true;
	*set = &events;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set)
{
	for (int i = 0; i < DEVICES; i++)
		devices[i].registered = false;
	set->created = false;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
				      nvmlEventSet_t set)
{
	nvmlReturn_t result = query(device, "events", (long long[2]){ 0 });

	device->registered = !result && set->created && (types & nvmlEventTypeXidCriticalError);
	return result;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned int timeout_ms)
{
	for (unsigned int waited_ms = 0; set->created; waited_ms += POLL_MS) {
		for (nvmlDevice_t device = devices; device < devices + DEVICES; device++) {
			long long numbers[2];

			if (!device->registered ||
			    !find(device, "xid", device->xids_delivered, numbers))
				continue;
			device->xids_delivered++;
			*data = (nvmlEventData_t){ device, nvmlEventTypeXidCriticalError,
						   numbers[0], -1U, -1U };
			return NVML_SUCCESS;
		}
		if (waited_ms >= timeout_ms)
			return NVML_ERROR_TIMEOUT;
		usleep(POLL_MS * 1000);
	}
	return NVML_ERROR_INVALID_ARGUMENT;
}
