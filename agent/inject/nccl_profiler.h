/*
 * nccl_profiler.h - the part that we use of NCCL's binary interface for profiler plugins, which its
 * packages have no header for. Version 4 is NCCL 2.27's. Later releases all accept version 5.
 */
#ifndef LOCKSTEP_INJECT_NCCL_PROFILER_H
#define LOCKSTEP_INJECT_NCCL_PROFILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Types of events, and bits of the mask that asks for them. */
enum nccl_event_type {
	NCCL_EVENT_PLAN = 1 << 0, /* holds the tasks of one kernel */
	NCCL_EVENT_COLLECTIVE = 1 << 1,
	NCCL_EVENT_PAIRWISE = 1 << 2,
	/* From version 5. */
	NCCL_EVENT_COLLECTIVE_API = 1 << 9, /* the parent of a collective */
	NCCL_EVENT_LAUNCH = 1 << 11,
};

struct nccl_event {
	uint64_t type; /* version 4 sets only the first byte */
	void *parent;
	int rank;
	union {
		struct {
			uint64_t number; /* counts each operation on its own */
			const char *operation;
			const void *from;
			void *to;
			size_t count;
			int root;
			const char *type;
			uint8_t channels, warps;
			const char *algorithm, *protocol;
		} collective;
		struct {
			const char *operation;
			void *buffer;
			const char *type;
			size_t count;
			int peer;
		} pairwise;
		struct {
			const char *operation;
			size_t count;
			const char *type;
			int root;
			void *stream;
			bool in_graph;
		} api;
	};
};

/* Every function returns 0 for success. */
struct nccl_profiler_calls {
	int (*start_event)(void *context, void **handle, const struct nccl_event *event);
	int (*stop_event)(void *handle);
	int (*record_state)(void *handle, int state, void *arguments);
	int (*finalize)(void *context);
};

struct nccl_profiler_v4 {
	const char *name;
	int (*init)(void **context, int *mask, const char *name, uint64_t hash, int nodes, int size,
		    int rank, void *logger);
	struct nccl_profiler_calls calls;
};

struct nccl_profiler_v5 {
	const char *name;
	int (*init)(void **context, uint64_t hash, int *mask, const char *name, int nodes, int size,
		    int rank, void *logger);
	struct nccl_profiler_calls calls;
};

#endif
