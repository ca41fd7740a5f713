/* driver.h - the inside of the simulated libcuda. */
#ifndef LOCKSTEP_SIMGPU_DRIVER_H
#define LOCKSTEP_SIMGPU_DRIVER_H

#include <cupti.h>

#include "tests/simgpu/simgpu.h"

#define DEVICE_COUNT 8
#define QUEUE_DEPTH 1024 /* a launch blocks while its stream has this much unfinished work */

struct CUctx_st {
	uint32_t device, id;
	CUstream legacy_stream;
};

struct CUfunc_st {
	char *name;
};

struct CUgraph_st {
	struct work *nodes;
	uint32_t id;
};

struct CUstream_st {
	CUcontext context;
	uint32_t id;
	CUgraph capture;      /* while set, work goes there and does not run */
	struct work *waiting; /* work whose times are not known yet */
	uint64_t submitted, timed;
	uint64_t ends_ns[QUEUE_DEPTH]; /* of the latest timed work */
	uint64_t free_ns;
	CUstream next;
};

/* The API's name and callback id, as call__enter() takes them. */
#define API(name) CUPTI_DRIVER_TRACE_CBID_##name, #name

/* Returns whether the call may go on; either way call__leave() follows. */
bool call__enter(struct call *call, uint32_t id, const char *name, const void *parameters);
CUresult call__leave(struct call *call, CUresult result);
const struct tracer *driver__tracer(void);
CUcontext driver__context(void);

CUstream stream__new(CUcontext context);
CUstream stream__resolve(CUstream handle, bool per_thread);
void stream__submit(CUstream stream, const struct work *work); /* copies it */
void stream__wait(CUstream stream);
void streams__wait(CUcontext context);
void streams__forget(void); /* in a forked child */

/* Applies simgpu_describe_next() and simgpu_gate_next(), logs the call and submits its work. */
void work__launch(struct work *work, const struct call *call, CUstream handle, bool per_thread);
/* Gives the tracer a synchronisation or an allocation that lasted from the call's start to now. */
void work__report(struct work work, const struct call *call, CUcontext context);
bool work__next_is_pinned(void);

void truth__call(const struct call *call, const struct work *work, CUstream handle);
void truth__work(const struct work *work);
void truth__flush(void);
void truth__forget(void); /* in a forked child */

#endif
