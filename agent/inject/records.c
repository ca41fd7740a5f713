/*
 * Each release appends to its record structs and keeps what was there. So these read the structs of
 * CUDA 11.8, the oldest supported, and CUPTI's own iterator steps over the true size.
 */
#include "agent/inject/records.h"

#include <stddef.h>

#include "common/macros.h"

typedef CUpti_ActivityKernel8 kernel_record;
typedef CUpti_ActivityMemcpy5 copy_record;
typedef CUpti_ActivityMemcpyPtoP4 peer_copy_record;
typedef CUpti_ActivityMemset4 memset_record;

_Static_assert(offsetof(kernel_record, name) == 104 && offsetof(kernel_record, graphId) == 156,
	       "kernel layout");
_Static_assert(offsetof(copy_record, graphId) == 72 && offsetof(memset_record, graphId) == 72,
	       "copy layout");

#define COMMON_FIELDS(from, record_kind)                                                           \
	.record = { sizeof(struct gpu_activity), record_kind }, .start_ns = (from)->start,         \
	.end_ns = (from)->end, .correlation = (from)->correlationId, .device = (from)->deviceId,   \
	.context = (from)->contextId, .stream = (from)->streamId, .graph = (from)->graphId

/* These are spelt as PyTorch's profiler spells them. */
static const char *direction_name(unsigned int kind)
{
	static const char *const names[] = { "Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
					     "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP" };

	return names[kind < ARRAY_SIZE(names) ? kind : 0];
}

static const char *memory_name(unsigned int kind)
{
	static const char *const names[] = { "Unknown",       "Pageable",      "Pinned",
					     "Device",        "Array",         "Managed",
					     "Device Static", "Managed Static" };

	return names[kind < ARRAY_SIZE(names) ? kind : 0];
}

static uint32_t copy_name(struct writer *writer, uint8_t direction, uint8_t from, uint8_t to)
{
	char text[64], *end = text;

	end = stpcpy(stpcpy(end, "Memcpy "), direction_name(direction));
	end = stpcpy(stpcpy(end, " ("), memory_name(from));
	stpcpy(stpcpy(stpcpy(end, " -> "), memory_name(to)), ")");
	return writer__name(writer, text);
}

static struct gpu_activity convert_kernel(struct writer *writer, const kernel_record *kernel)
{
	return (struct gpu_activity){
		COMMON_FIELDS(kernel, GPU_RECORD_KERNEL),
		.name = writer__name(writer, kernel->name),
		.grid = { kernel->gridX, kernel->gridY, kernel->gridZ },
		.block = { kernel->blockX, kernel->blockY, kernel->blockZ },
		.shared_bytes = (uint32_t)kernel->staticSharedMemory + kernel->dynamicSharedMemory,
		.registers = kernel->registersPerThread,
	};
}

static struct gpu_activity convert_copy(struct writer *writer, const copy_record *copy)
{
	return (struct gpu_activity){
		COMMON_FIELDS(copy, GPU_RECORD_COPY),
		.name = copy_name(writer, copy->copyKind, copy->srcKind, copy->dstKind),
		.bytes = copy->bytes,
	};
}

static struct gpu_activity convert_peer_copy(struct writer *writer, const peer_copy_record *copy)
{
	return (struct gpu_activity){
		COMMON_FIELDS(copy, GPU_RECORD_COPY),
		.name = copy_name(writer, copy->copyKind, copy->srcKind, copy->dstKind),
		.bytes = copy->bytes,
	};
}

static struct gpu_activity convert_memset(struct writer *writer, const memset_record *fill)
{
	char text[32];

	stpcpy(stpcpy(stpcpy(text, "Memset ("), memory_name(fill->memoryKind)), ")");
	return (struct gpu_activity){
		COMMON_FIELDS(fill, GPU_RECORD_MEMSET),
		.name = writer__name(writer, text),
		.bytes = fill->bytes,
	};
}

static struct gpu_activity convert_sync(struct writer *writer,
					const CUpti_ActivitySynchronization *sync)
{
	static const char *const names[] = { "Unknown Sync", "Event Sync", "Stream Wait Event",
					     "Stream Sync", "Context Sync" };

	return (struct gpu_activity){
		.record = { sizeof(struct gpu_activity), GPU_RECORD_SYNC },
		.start_ns = sync->start,
		.end_ns = sync->end,
		.correlation = sync->correlationId,
		.name = writer__name(writer,
				     names[sync->type < ARRAY_SIZE(names) ? sync->type : 0]),
		.context = sync->contextId,
		.stream = sync->streamId,
	};
}

bool records__convert_allocation(struct writer *writer, const CUpti_Activity *record,
				 struct gpu_allocation *out)
{
	const CUpti_ActivityMemory3 *memory = (const void *)record;
	char text[32], *end;

	if (record->kind != CUPTI_ACTIVITY_KIND_MEMORY2)
		return false;
	end = stpcpy(text,
		     memory->memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE
			     ? "Free ("
			     : "Allocate (");
	stpcpy(stpcpy(end, memory_name(memory->memoryKind)), ")");
	*out = (struct gpu_allocation){
		.record = { sizeof(*out), GPU_RECORD_ALLOCATION },
		.time_ns = memory->timestamp,
		.address = memory->address,
		.bytes = memory->bytes,
		.correlation = memory->correlationId,
		.name = writer__name(writer, text),
		.device = memory->deviceId,
		.context = memory->contextId,
	};
	return true;
}

bool records__convert(struct writer *writer, const CUpti_Activity *record, struct gpu_activity *out)
{
	switch (record->kind) {
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		*out = convert_kernel(writer, (const void *)record);
		return true;
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		*out = convert_copy(writer, (const void *)record);
		return true;
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		*out = convert_peer_copy(writer, (const void *)record);
		return true;
	case CUPTI_ACTIVITY_KIND_MEMSET:
		*out = convert_memset(writer, (const void *)record);
		return true;
	case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
		*out = convert_sync(writer, (const void *)record);
		return true;
	default:
		return false;
	}
}
