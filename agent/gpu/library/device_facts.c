#include "agent/gpu/library/device_facts.h"

#include <jansson.h>
#include <stdlib.h>

#include "common/macros.h"

void context_devices__note(struct context_devices *map, uint32_t context, uint32_t device)
{
	map->slots[context % DEVICE_FACTS_CONTEXTS].context = context;
	map->slots[context % DEVICE_FACTS_CONTEXTS].device = device;
	map->latest_device = device;
}

uint32_t context_devices__find(const struct context_devices *map, uint32_t context)
{
	size_t slot = context % DEVICE_FACTS_CONTEXTS;

	return map->slots[slot].context == context ? map->slots[slot].device : map->latest_device;
}

static json_t *version_json(uint32_t version)
{
	return version ? json_integer(version) : NULL;
}

struct event device_facts__properties(struct workload_names *names, const struct gpu_device *record,
				      uint64_t now_ns)
{
#define KEY(key, name) #key,
	static const char *const keys[] = { GPU_DEVICE_ATTRIBUTES(KEY) };
#undef KEY
	struct event event = { .kind = WIRE__KIND__KIND_DEVICE_PROPERTIES,
			       .flags = EVENT_TIMELINE_ONLY,
			       .thread = workload_names__thread(names, 0),
			       .name = workload_names__text(names, record->name),
			       .start_ns = now_ns,
			       .device = record->index };
	json_t *properties = json_pack("{s:I, s:s, s:I}", "id", (json_int_t)record->index, "name",
				       event.name ?: "", "totalGlobalMem",
				       (json_int_t)MIN(record->memory_bytes, (uint64_t)INT64_MAX));
	json_t *detail;
	char *text;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (record->attributes[i] >= 0)
			json_object_set_new(properties, keys[i],
					    json_integer(record->attributes[i]));
	detail = json_pack("{s:o, s:o*, s:o*, s:o*}", "properties", properties, "cupti_version",
			   version_json(record->cupti_version), "cuda_runtime_version",
			   version_json(record->runtime_version), "cuda_driver_version",
			   version_json(record->driver_version));
	text = json_dumps(detail, JSON_COMPACT);
	event.detail = pool__string(names->pool, text);
	free(text);
	json_decref(detail);
	return event;
}
