#include "agent/inject/devices.h"

#include <dlfcn.h>

#include "common/macros.h"

#define MAX_DEVICES 64

static const CUdevice_attribute attributes[] = {
#define ATTRIBUTE(key, name) CU_DEVICE_ATTRIBUTE_##name,
	GPU_DEVICE_ATTRIBUTES(ATTRIBUTE)
#undef ATTRIBUTE
};

_Static_assert(ARRAY_SIZE(attributes) == GPU_DEVICE_ATTRIBUTE_COUNT, "one value for each");

bool devices__describe(const struct cupti *cupti, struct writer *writer)
{
	__typeof__(cuDeviceGetCount) *get_count = dlsym(cupti->driver, "cuDeviceGetCount");
	__typeof__(cuDeviceGet) *get = dlsym(cupti->driver, "cuDeviceGet");
	__typeof__(cuDeviceGetName) *get_name = dlsym(cupti->driver, "cuDeviceGetName");
	__typeof__(cuDeviceTotalMem) *get_memory = dlsym(cupti->driver, "cuDeviceTotalMem_v2");
	__typeof__(cuDeviceGetAttribute) *get_attribute =
		dlsym(cupti->driver, "cuDeviceGetAttribute");
	uint32_t runtime_version;
	int count = 0;

	if (!get_count || !get || !get_name || !get_memory || !get_attribute || get_count(&count))
		return false;
	runtime_version = cupti__runtime_version();
	for (int index = 0; index < MIN(count, MAX_DEVICES); index++) {
		struct gpu_device record = {
			.record = { sizeof(record), GPU_RECORD_DEVICE },
			.index = index,
			.cupti_version = cupti->version,
			.driver_version = cupti->driver_version,
			.runtime_version = runtime_version,
		};
		char name[256] = "";
		CUdevice device;
		size_t bytes;

		if (get(&device, index) || get_name(name, sizeof(name) - 1, device) ||
		    get_memory(&bytes, device))
			continue;
		record.name = writer__name(writer, name);
		record.memory_bytes = bytes;
		for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
			if (get_attribute(&record.attributes[i], attributes[i], device))
				record.attributes[i] = -1;
		if (!writer__put(writer, &record.record))
			writer__count(writer, GPU_LOST_ACTIVITIES, 1);
	}
	return true;
}
