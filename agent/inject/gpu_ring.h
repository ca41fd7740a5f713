/*
 * gpu_ring.h - what the "gpu" ring (ring.h) carries. The library makes it in cuInit, just after it
 * is loaded, in every mode. It holds CUPTI while the lease runs; that stretch is a session.
 *
 * With LOCKSTEP_CAPTURE=1, cuInit waits up to GPU_START_WAIT_NS for `wake` to become nonzero and
 * obeys the controls before it returns. An agent that attaches its probe, sets the lease and then
 * wakes the library thus sees the first launch, and has the ring mapped however soon the process
 * ends.
 */
#ifndef LOCKSTEP_INJECT_GPU_RING_H
#define LOCKSTEP_INJECT_GPU_RING_H

#include "agent/inject/ring.h"

#define GPU_RING_TOPIC "gpu"
#define GPU_START_WAIT_NS 10000000000ULL

/*
 * void lockstep_launch_probe(uint64_t correlation): exported, does nothing, and starts with an
 * instruction that the kernel emulates. It is called on the launching thread, inside the driver's
 * call, for the launches chosen for a stack, before their gpu_launch record is written.
 */
#define GPU_PROBE_SYMBOL "lockstep_launch_probe"

/* Indexes of ring_header.controls. */
enum gpu_control {
	GPU_CONTROL_PURPOSE,      /* enum gpu_purpose */
	GPU_CONTROL_STACK_EVERY,  /* one launch in N, at random, gets a stack; 0: none. Live. */
	GPU_CONTROL_SAMPLED,      /* the agent has put the process in mode `sampled` */
	GPU_CONTROL_OTHER_CLIENT, /* enum gpu_other_client; the library keeps the highest for good
				   */
	GPU_CONTROL_RECLAIM, /* when it changes, the library registers its buffer callbacks again */
	/* Unless it is 0, one session runs for each wake, by the rules of common/window_gate.h. */
	GPU_CONTROL_WINDOW_US,
	GPU_CONTROL_LIMIT_US,
};

/* How much of CUPTI someone else has asked for. */
enum gpu_other_client {
	GPU_OTHER_CLIENT_NONE,
	GPU_OTHER_CLIENT_PRESENT,
	GPU_OTHER_CLIENT_RECORDS, /* activity records: they must not be switched off or flushed */
};

enum gpu_purpose {
	GPU_PURPOSE_WINDOW, /* obeyed in mode `sampled` */
	GPU_PURPOSE_CAPTURE /* obeyed in `sampled` and `on-demand` */
};

/* Indexes of ring_header.status. */
enum gpu_status {
	GPU_STATUS_MODE,          /* enum gpu_mode, from LOCKSTEP_GPU_MODE */
	GPU_STATUS_STATE,         /* enum gpu_state */
	GPU_STATUS_DETAIL,        /* a name: why the state is a failure, with the remedy */
	GPU_STATUS_CUPTI_VERSION, /* 0 until CUPTI is first needed */
	GPU_STATUS_MODE_IS_SET,   /* 0 if GPU_STATUS_MODE is only the default */
};

enum gpu_mode {
	GPU_MODE_ON_DEMAND, /* the default */
	GPU_MODE_SAMPLED,
	GPU_MODE_OFF,
};

enum gpu_state {
	GPU_STATE_DORMANT,
	GPU_STATE_TRACING,
	GPU_STATE_EXITED, /* flushed at exit; nothing follows */
	/* Failures. The library tries again at the next wake. */
	GPU_STATE_OTHER_SUBSCRIBER,
	GPU_STATE_NO_CUPTI,
	GPU_STATE_CUPTI_MISMATCH,
	GPU_STATE_CUPTI_FAILED,
	GPU_STATE_OTHER_CLIENT, /* for the rest of the process's life */
};

/* Indexes of ring_header.counters. RING_LOST_RECORDS is the sum of all that the ring refused. */
enum gpu_counter {
	GPU_LOST_LAUNCHES = RING_FIRST_TOPIC_COUNTER, /* the ring was full */
	GPU_LOST_ACTIVITIES,                          /* the ring was full */
	GPU_LOST_IN_CUPTI,                            /* records that CUPTI says it dropped */
	GPU_LOST_UNTIMED,                             /* records without valid times: not written */
	GPU_LOST_UNKNOWN, /* times that CUPTI's drop count or the rest of a buffer was unreadable */
};

enum gpu_record_kind {
	GPU_RECORD_SESSION = RING_FIRST_TOPIC_KIND, /* struct gpu_session */
	GPU_RECORD_LAUNCH,                          /* struct gpu_launch */
	GPU_RECORD_KERNEL,                          /* struct gpu_activity */
	GPU_RECORD_COPY,                            /* struct gpu_activity */
	GPU_RECORD_MEMSET,                          /* struct gpu_activity */
	/* The rest come in captures only. */
	GPU_RECORD_SYNC,       /* struct gpu_activity, without a device */
	GPU_RECORD_ALLOCATION, /* struct gpu_allocation */
	GPU_RECORD_DEVICE,     /* struct gpu_device */
};

/*
 * Written before a session's first launch, with end_ns 0, and again after its last activity.
 * Launches that began from start_ns to end_ns are reported here, as is their device work, which may
 * run after end_ns. Room is kept for these records when the ring is full.
 */
struct gpu_session {
	struct ring_record record;
	uint64_t start_ns, end_ns;
	uint32_t purpose;
	/* Only in the second record. */
	uint32_t
		switch_us; /* to start and stop CUPTI, less loading it and waiting for the device */
	uint32_t lag_us, is_cut;
};

enum gpu_call {
	GPU_CALL_KERNEL,
	GPU_CALL_GRAPH, /* all of its activities share its correlation */
	GPU_CALL_COPY,
	GPU_CALL_MEMSET,
	GPU_CALL_MEMORY, /* allocates or frees; it may have a gpu_allocation */
};

/* A driver call that queues device work. Written on return, so its activity can precede it. */
struct gpu_launch {
	struct ring_record record;
	uint64_t start_ns, end_ns;
	uint64_t stream; /* the handle; a gpu_activity has CUPTI's id instead */
	uint32_t correlation;
	uint32_t tid;
	uint32_t api; /* a name, such as "cuLaunchKernel_ptsz" */
	uint32_t call;
	uint32_t stack_weight; /* 0, or the GPU_CONTROL_STACK_EVERY under which it hit the probe */
	uint32_t result;       /* the CUresult: a failed call has no activity */
	uint32_t grid[3], block[3];
	uint32_t shared_bytes;
	uint32_t cost_ns; /* what tracing it took from the thread */
};

struct gpu_activity {
	struct ring_record record;
	uint64_t start_ns, end_ns;
	uint64_t bytes; /* copies and memsets */
	uint32_t correlation;
	/* Mangled for a kernel; else like "Memcpy HtoD (Pinned -> Device)" or "Memset (Device)". */
	uint32_t name;
	uint32_t device, context, stream, graph;
	uint32_t grid[3], block[3];
	uint32_t shared_bytes, registers;
};

struct gpu_allocation {
	struct ring_record record;
	uint64_t time_ns, address, bytes;
	uint32_t correlation;
	uint32_t name; /* like "Allocate (Device)" or "Free (Pinned)" */
	uint32_t device, context;
};

/* Kineto's key, and the end of the driver's name for it. */
/* clang-format off */
#define GPU_DEVICE_ATTRIBUTES(X) \
	X(computeMajor, COMPUTE_CAPABILITY_MAJOR) \
	X(computeMinor, COMPUTE_CAPABILITY_MINOR) \
	X(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK) \
	X(maxThreadsPerMultiprocessor, MAX_THREADS_PER_MULTIPROCESSOR) \
	X(regsPerBlock, MAX_REGISTERS_PER_BLOCK) \
	X(warpSize, WARP_SIZE) \
	X(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK) \
	X(numSms, MULTIPROCESSOR_COUNT) \
	X(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR) \
	X(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) \
	X(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)
/* clang-format on */
#define GPU_DEVICE_ATTRIBUTE_COUNT 11

/* Written early in a capture's session and again at its end. */
struct gpu_device {
	struct ring_record record;
	uint64_t memory_bytes;
	uint32_t index, name;
	uint32_t cupti_version, driver_version, runtime_version; /* 0 if unknown */
	int32_t attributes[GPU_DEVICE_ATTRIBUTE_COUNT];          /* -1 if unknown */
};

_Static_assert(sizeof(struct gpu_allocation) == 48, "records are a shared format");
_Static_assert(sizeof(struct gpu_device) == 80, "records are a shared format");
_Static_assert(sizeof(struct gpu_session) == 40, "records are a shared format");
_Static_assert(sizeof(struct gpu_launch) == 88, "records are a shared format");
_Static_assert(sizeof(struct gpu_activity) == 88, "records are a shared format");

#endif
