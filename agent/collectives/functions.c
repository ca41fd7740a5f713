#include "agent/collectives/functions.h"

#include <string.h>

#include "agent/inject/nccl_ring.h"
#include "common/macros.h"

#define NCCL(name, ...)                                                                            \
	{                                                                                          \
		"nccl" name, name, SET_NCCL_CALLS,                                                 \
		{                                                                                  \
			COLLECTIVE_NCCL, __VA_ARGS__                                               \
		}                                                                                  \
	}
#define GLOO(method, operation, shape, ...)                                                        \
	{                                                                                          \
		"_ZN4c10d16ProcessGroupGloo" method, operation, SET_GLOO_CALLS,                    \
		{                                                                                  \
			shape, 2, __VA_ARGS__                                                      \
		}                                                                                  \
	}
#define TENSORS "ERSt6vectorIN2at6TensorESaIS3_EE"
#define TENSOR_LISTS "ERSt6vectorIS1_IN2at6TensorESaIS3_EESaIS5_EE"

/*
 * The numbers are the positions of the communicator, the subject and the peer. A Gloo method's
 * first two arguments are its result and `this`.
 *
 * Functions that only call one of these are left out: ncclBcast, and Gloo's forms of all-gather and
 * reduce-scatter that it builds from others.
 */
/* clang-format off */
const struct collective_function collective_functions[] = {
	NCCL("AllReduce", 6, 3, 0),
	NCCL("AllGather", 5, 3, 0),
	NCCL("ReduceScatter", 6, 3, 0),
	NCCL("Send", 5, 2, 4),
	NCCL("Recv", 5, 2, 4),
	NCCL("Broadcast", 6, 3, 5),
	NCCL("Reduce", 7, 3, 6),
	NCCL("AlltoAll", 5, 3, 0),
	NCCL("Gather", 6, 3, 5),
	NCCL("Scatter", 6, 3, 5),
	{ "ncclGroupStart", NULL, SET_NCCL_CALLS, { COLLECTIVE_GROUP_START, 0, 0, 0 } },
	{ "ncclGroupEnd", NULL, SET_NCCL_CALLS, { COLLECTIVE_GROUP_END, 0, 0, 0 } },
	{ "ncclCommInitRank", NULL, SET_COMMUNICATORS, { COLLECTIVE_INIT, 0, 1, 0 } },
	{ "ncclCommInitRankConfig", NULL, SET_COMMUNICATORS, { COLLECTIVE_INIT, 0, 1, 0 } },
	{ "ncclCommInitRankScalable", NULL, SET_COMMUNICATORS, { COLLECTIVE_INIT_SHARED, 0, 1, 0 } },
	{ "ncclCommSplit", NULL, SET_COMMUNICATORS, { COLLECTIVE_SPLIT, 1, 4, 2 } },
	{ "ncclCommDestroy", NULL, SET_COMMUNICATORS, { COLLECTIVE_END, 1, 0, 0 } },
	{ "ncclCommAbort", NULL, SET_COMMUNICATORS, { COLLECTIVE_END, 1, 0, 0 } },
	GLOO("9allreduce" TENSORS "RKNS_16AllreduceOptionsE", "AllReduce", COLLECTIVE_GLOO_LIST, 3, 0),
	GLOO("19allreduce_coalesced" TENSORS "RKNS_25AllreduceCoalescedOptionsE", "AllReduce",
	     COLLECTIVE_GLOO_LIST, 3, 0),
	GLOO("9allgather" TENSOR_LISTS "RS5_RKNS_16AllgatherOptionsE", "AllGather",
	     COLLECTIVE_GLOO_LIST, 4, 0),
	GLOO("19allgather_coalesced" TENSOR_LISTS "RS5_RKNS_16AllgatherOptionsE", "AllGather",
	     COLLECTIVE_GLOO_LIST, 4, 0),
	GLOO("9broadcast" TENSORS "RKNS_16BroadcastOptionsE", "Broadcast", COLLECTIVE_GLOO_LIST, 3, 0),
	GLOO("6reduce" TENSORS "RKNS_13ReduceOptionsE", "Reduce", COLLECTIVE_GLOO_LIST, 3, 0),
	GLOO("6gather" TENSOR_LISTS "RS5_RKNS_13GatherOptionsE", "Gather", COLLECTIVE_GLOO_LIST, 4, 0),
	GLOO("7scatter" TENSORS "RS1_IS5_SaIS5_EERKNS_14ScatterOptionsE", "Scatter",
	     COLLECTIVE_GLOO_LIST, 3, 0),
	GLOO("13alltoall_baseERN2at6TensorES3_RSt6vectorIlSaIlEES7_RKNS_15AllToAllOptionsE",
	     "AlltoAll", COLLECTIVE_GLOO, 4, 0),
	GLOO("8alltoall" TENSORS "S6_RKNS_15AllToAllOptionsE", "AlltoAll", COLLECTIVE_GLOO, 0, 0),
	GLOO("7barrierERKNS_14BarrierOptionsE", "Barrier", COLLECTIVE_GLOO, 0, 0),
	GLOO("4send" TENSORS "ii", "Send", COLLECTIVE_GLOO_LIST, 3, 4),
	GLOO("4recv" TENSORS "ii", "Recv", COLLECTIVE_GLOO_LIST, 3, 4),
	GLOO("13recvAnysource" TENSORS "i", "Recv", COLLECTIVE_GLOO_LIST, 3, 0),
	{ NCCL_PROBE_SYMBOL, NULL, SET_PLUGIN, { COLLECTIVE_TICKET, 0, 1, 0 } },
};
/* clang-format on */
const size_t collective_function_count = ARRAY_SIZE(collective_functions);

_Static_assert(ARRAY_SIZE(collective_functions) <= COLLECTIVE_MAX_FUNCTIONS, "BPF has the room");

static const struct element_type {
	const char *name, *nccl_name;
	int nccl, torch;
	uint32_t bytes;
} element_types[] = {
	{ "Char", "ncclInt8", 0, 1, 1 },
	{ "Byte", "ncclUint8", 1, 0, 1 },
	{ "Int", "ncclInt32", 2, 3, 4 },
	{ "UInt32", "ncclUint32", 3, 28, 4 },
	{ "Long", "ncclInt64", 4, 4, 8 },
	{ "UInt64", "ncclUint64", 5, 29, 8 },
	{ "Half", "ncclFloat16", 6, 5, 2 },
	{ "Float", "ncclFloat32", 7, 6, 4 },
	{ "Double", "ncclFloat64", 8, 7, 8 },
	{ "BFloat16", "ncclBfloat16", 9, 15, 2 },
	{ "Float8_e4m3fn", "ncclFloat8e4m3", 10, 24, 1 },
	{ "Float8_e5m2", "ncclFloat8e5m2", 11, 23, 1 },
	{ "Short", NULL, -1, 2, 2 },
	{ "ComplexFloat", NULL, -1, 9, 8 },
	{ "ComplexDouble", NULL, -1, 10, 16 },
	{ "Bool", NULL, -1, 11, 1 },
};

bool function_set__is_in(enum function_set set, const char *file_name)
{
	static const char *const prefixes[SET_COUNT] = {
		[SET_NCCL_CALLS] = "libnccl.so",
		[SET_GLOO_CALLS] = "libtorch_cpu.so",
		[SET_COMMUNICATORS] = "libnccl.so",
		[SET_PLUGIN] = "liblockstep.so",
	};

	return !strncmp(file_name, prefixes[set], strlen(prefixes[set]));
}

bool collective_function__makes_communicator(const struct collective_function *function)
{
	return function->set == SET_COMMUNICATORS && function->signature.shape != COLLECTIVE_END;
}

bool operation__has_peer(const char *operation)
{
	for (size_t i = 0; i < collective_function_count; i++) {
		const struct collective_function *function = &collective_functions[i];

		if (function->operation && !strcmp(function->operation, operation))
			return function->signature.peer;
	}
	return false;
}

static void set_type(struct collective_detail *detail, const struct element_type *type)
{
	collective__set_word(detail->type, type->name, SIZE_MAX);
	detail->element_bytes = type->bytes;
}

void element_type__from_nccl(struct collective_detail *detail, int number)
{
	for (size_t i = 0; i < ARRAY_SIZE(element_types); i++)
		if (element_types[i].nccl_name && element_types[i].nccl == number)
			set_type(detail, &element_types[i]);
}

void element_type__from_nccl_name(struct collective_detail *detail, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(element_types); i++)
		if (element_types[i].nccl_name && !strcmp(element_types[i].nccl_name, name))
			set_type(detail, &element_types[i]);
}

void element_type__from_torch(struct collective_detail *detail, int number)
{
	for (size_t i = 0; i < ARRAY_SIZE(element_types); i++)
		if (element_types[i].torch == number)
			set_type(detail, &element_types[i]);
}
