/* communicator.c - making and splitting communicators. Both block until every rank has come. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/simgpu/nccl/task.h"

#define POLL_US 500

static uint64_t hash_id(const ncclUniqueId *id)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (size_t i = 0; i < sizeof(id->internal); i++)
		hash = (hash ^ (unsigned char)id->internal[i]) * 0x100000001b3;
	return hash;
}

static struct meeting *join(uint64_t hash, int size)
{
	struct meeting *meeting = MAP_FAILED;
	char name[64];
	int fd;

	snprintf(name, sizeof(name), "/simgpu-nccl-%016lx", hash);
	fd = shm_open(name, O_RDWR | O_CREAT, 0600);
	if (fd < 0)
		return NULL;
	if (!ftruncate(fd, sizeof(*meeting)))
		meeting = mmap(NULL, sizeof(*meeting), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (meeting == MAP_FAILED)
		return NULL;
	if (__atomic_add_fetch(&meeting->joined, 1, __ATOMIC_ACQ_REL) == (uint32_t)size)
		shm_unlink(name);
	while (__atomic_load_n(&meeting->joined, __ATOMIC_ACQUIRE) < (uint32_t)size)
		usleep(POLL_US);
	return meeting;
}

static ncclResult_t create(ncclComm_t *out, int size, const ncclUniqueId *id, int rank)
{
	struct ncclComm *comm;

	if (size < 1 || size > MAX_RANKS || rank < 0 || rank >= size)
		return ncclInvalidArgument;
	if (cuInit(0))
		return ncclUnhandledCudaError;
	comm = malloc(sizeof(*comm));
	if (!comm)
		return ncclSystemError;
	*comm = (struct ncclComm){ .hash = hash_id(id), .rank = rank, .size = size };
	comm->meeting = join(comm->hash, size);
	if (!comm->meeting) {
		free(comm);
		return ncclSystemError;
	}
	profiler__start(comm);
	*out = comm;
	return ncclSuccess;
}

ncclResult_t ncclGetVersion(int *version)
{
	*version = NCCL_VERSION_CODE;
	return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
	return getentropy(id, sizeof(*id)) ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank)
{
	return create(comm, size, &id, rank);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
				    ncclConfig_t *config)
{
	(void)config;
	return create(comm, size, &id, rank);
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *out,
			   ncclConfig_t *config)
{
	struct member *members = comm->meeting->members, *self = &members[comm->rank];
	uint32_t round = self->splits + 1, slot = round % 2;
	int rank = 0, size = 0;
	ncclUniqueId id = { 0 };

	(void)config;
	self->colors[slot] = color;
	self->keys[slot] = key;
	__atomic_store_n(&self->splits, round, __ATOMIC_RELEASE);
	for (int peer = 0; peer < comm->size; peer++) {
		while (__atomic_load_n(&members[peer].splits, __ATOMIC_ACQUIRE) < round)
			usleep(POLL_US);
		if (members[peer].colors[slot] != color)
			continue;
		size++;
		rank += members[peer].keys[slot] < key ||
			(members[peer].keys[slot] == key && peer < comm->rank);
	}
	*out = NULL;
	if (color == NCCL_SPLIT_NOCOLOR)
		return ncclSuccess;
	snprintf(id.internal, sizeof(id.internal), "%lx %u %d", comm->hash, round, color);
	return create(out, size, &id, rank);
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count)
{
	*count = comm->size;
	return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
	*rank = comm->rank;
	return ncclSuccess;
}

/* The meeting stays mapped, since queued collectives still use it. */
ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
	profiler__end(comm);
	free(comm);
	return ncclSuccess;
}

PROFILING_ALIAS(ncclGetVersion);
PROFILING_ALIAS(ncclGetUniqueId);
PROFILING_ALIAS(ncclCommInitRank);
PROFILING_ALIAS(ncclCommInitRankConfig);
PROFILING_ALIAS(ncclCommSplit);
PROFILING_ALIAS(ncclCommCount);
PROFILING_ALIAS(ncclCommUserRank);
PROFILING_ALIAS(ncclCommDestroy);
