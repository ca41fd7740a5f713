/* records.c - activity records in the layout of the version that is being played. */
#include <string.h>

#include "tests/simgpu/cupti/tracer.h"

size_t record__size(CUpti_ActivityKind kind)
{
	uint32_t version = tracer__version();

	switch (kind) {
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		if (version >= 130100)
			return sizeof(CUpti_ActivityKernel10) + 8; /* Kernel11 */
		if (version >= 130000)
			return sizeof(CUpti_ActivityKernel10);
		/* 11.8 and 12.0 report the same version; play the older. */
		return version > VERSION_12_0 ? sizeof(CUpti_ActivityKernel9)
					      : sizeof(CUpti_ActivityKernel8);
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		return version >= VERSION_12_8 ? sizeof(CUpti_ActivityMemcpy6)
					       : sizeof(CUpti_ActivityMemcpy5);
	case CUPTI_ACTIVITY_KIND_MEMSET:
		return sizeof(CUpti_ActivityMemset4);
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		return sizeof(CUpti_ActivityMemcpyPtoP4);
	case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
		return version >= VERSION_12_8 ? sizeof(CUpti_ActivitySynchronization2)
					       : sizeof(CUpti_ActivitySynchronization);
	case CUPTI_ACTIVITY_KIND_MEMORY2:
		return version >= VERSION_12_6 ? sizeof(CUpti_ActivityMemory4)
					       : sizeof(CUpti_ActivityMemory3);
	default:
		return 0;
	}
}

CUpti_ActivityKind record__kind(const struct work *work)
{
	if (work->kind == WORK_KERNEL)
		return CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
	if (work->kind == WORK_SYNC)
		return CUPTI_ACTIVITY_KIND_SYNCHRONIZATION;
	if (work->kind == WORK_MEMORY)
		return CUPTI_ACTIVITY_KIND_MEMORY2;
	if (work->copy_kind == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)
		return CUPTI_ACTIVITY_KIND_MEMCPY2;
	return work->kind == WORK_COPY ? CUPTI_ACTIVITY_KIND_MEMCPY : CUPTI_ACTIVITY_KIND_MEMSET;
}

#define COMMON_FIELDS(work)                                                                        \
	.kind = record__kind(work), .deviceId = (work)->device, .contextId = (work)->context,      \
	.streamId = (work)->stream, .correlationId = (work)->correlation,                          \
	.graphId = (work)->graph,                                                                  \
	.graphNodeId = (uint64_t)(work)->graph << 32 | (work)->graph_node

static void write_host_record(void *record, const struct work *work)
{
	if (work->kind == WORK_SYNC)
		*(CUpti_ActivitySynchronization *)record = (CUpti_ActivitySynchronization){
			.kind = record__kind(work),
			.type = work->operation,
			.correlationId = work->correlation,
			.contextId = work->context,
			.streamId = work->stream,
		};
	else
		*(CUpti_ActivityMemory3 *)record = (CUpti_ActivityMemory3){
			.kind = record__kind(work),
			.memoryOperationType = work->operation,
			.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
			.correlationId = work->correlation,
			.address = work->address,
			.bytes = work->bytes,
			.deviceId = work->device,
			.contextId = work->context,
		};
}

void record__write(void *record, const struct work *work)
{
	memset(record, 0, record__size(record__kind(work)));
	if (work->kind == WORK_SYNC || work->kind == WORK_MEMORY)
		write_host_record(record, work);
	else if (work->kind == WORK_KERNEL)
		*(CUpti_ActivityKernel8 *)record = (CUpti_ActivityKernel8){
			COMMON_FIELDS(work),
			.name = work->name,
			.gridX = (int32_t)work->grid[0],
			.gridY = (int32_t)work->grid[1],
			.gridZ = (int32_t)work->grid[2],
			.blockX = (int32_t)work->block[0],
			.blockY = (int32_t)work->block[1],
			.blockZ = (int32_t)work->block[2],
			.dynamicSharedMemory = (int32_t)work->shared_bytes,
			.registersPerThread = work->registers,
		};
	else if (work->copy_kind == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)
		*(CUpti_ActivityMemcpyPtoP4 *)record = (CUpti_ActivityMemcpyPtoP4){
			COMMON_FIELDS(work),
			.bytes = work->bytes,
			.copyKind = work->copy_kind,
			.srcKind = work->source_kind,
			.dstKind = work->destination_kind,
		};
	else if (work->kind == WORK_COPY)
		*(CUpti_ActivityMemcpy5 *)record = (CUpti_ActivityMemcpy5){
			COMMON_FIELDS(work),
			.bytes = work->bytes,
			.copyKind = work->copy_kind,
			.srcKind = work->source_kind,
			.dstKind = work->destination_kind,
		};
	else
		*(CUpti_ActivityMemset4 *)record = (CUpti_ActivityMemset4){
			COMMON_FIELDS(work),
			.bytes = work->bytes,
			.memoryKind = work->destination_kind,
		};
}

uint64_t *record__times(void *record)
{
	CUpti_ActivityKind kind = ((CUpti_Activity *)record)->kind;
	size_t offset = offsetof(CUpti_ActivityKernel8, start);

	if (kind == CUPTI_ACTIVITY_KIND_SYNCHRONIZATION)
		offset = offsetof(CUpti_ActivitySynchronization, start);
	if (kind == CUPTI_ACTIVITY_KIND_MEMORY2)
		offset = offsetof(CUpti_ActivityMemory3, timestamp);
	return (uint64_t *)((char *)record + offset);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_bytes, CUpti_Activity **record)
{
	uint8_t *next = *record ? (uint8_t *)*record + record__size((*record)->kind) : buffer;

	if (next >= buffer + valid_bytes)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	*record = (CUpti_Activity *)next;
	return record__size((*record)->kind) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}
