/* simgpu.h - what the simulated libcuda offers beyond cuda.h, to tests and to its two siblings. */
#ifndef LOCKSTEP_SIMGPU_H
#define LOCKSTEP_SIMGPU_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

/*
 * Decides when work that waits for something ends. It is asked again until it returns true, with
 * the time at which the work reached the head of its stream.
 */
typedef bool (*simgpu_gate)(void *argument, uint64_t start_ns, uint64_t *end_ns);

enum work_kind {
	WORK_KERNEL,
	WORK_COPY,
	WORK_MEMSET,
	WORK_SYNC, /* these two are only records, made when the call has returned */
	WORK_MEMORY,
	WORK_MARKER, /* orders a stream and leaves no record */
};

/* One piece of device work. Times are monotonic. */
struct work {
	enum work_kind kind;
	const char *name;
	uint64_t duration_ns, submit_ns, start_ns, end_ns;
	uint64_t bytes, address;
	uint32_t operation; /* CUPTI's type of synchronisation or memory operation */
	uint32_t correlation, device, context, stream, graph, graph_node;
	uint32_t grid[3], block[3], shared_bytes, registers;
	uint8_t copy_kind, source_kind, destination_kind; /* CUPTI's enums */
	simgpu_gate gate;
	void *gate_argument;
	uint64_t ticket; /* the tracer's own */
	struct work *next;
};

/* One driver call in progress. */
struct call {
	uint32_t id; /* CUPTI's callback id */
	const char *name, *symbol;
	const void *parameters;
	CUresult result;
	uint32_t correlation;
	uint64_t start_ns;
	uint64_t tracer_data;
};

struct tracer {
	void (*call)(struct call *call, bool returning);
	void (*submitted)(struct work *work); /* on the launching thread */
	void (*timed)(const struct work *work);
};

void simgpu_set_tracer(const struct tracer *tracer);
/* These two describe the calling thread's next kernel, copy or memset. */
void simgpu_describe_next(uint64_t duration_ns, uint32_t registers, bool pinned);
void simgpu_gate_next(simgpu_gate gate, void *argument);
void simgpu_set_stream_id(CUstream stream, uint32_t id);
/* Appends one JSON object, given without its braces, to the ground-truth log. */
void simgpu_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline uint64_t sim__clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static inline uint64_t sim__now_ns(void)
{
	return sim__clock_ns(CLOCK_MONOTONIC);
}

static inline uint32_t sim__setting(const char *variable, uint32_t fallback)
{
	const char *text = getenv(variable);

	return text && *text ? strtoul(text, NULL, 0) : fallback;
}

#endif
