/*
 * gpu.h - traces launches and device work: in short windows always, and throughout a capture. Main
 * thread only.
 */
#ifndef LOCKSTEP_GPU_H
#define LOCKSTEP_GPU_H

#include "agent/pipeline.h"
#include "common/options.h"
#include "common/request.h"

struct gpu;

struct gpu_options {
	uint64_t interval_ns;
	uint64_t window_ns; /* 0 for no always-on windows */
	int mode;           /* the node's default: an enum gpu_mode */
	const char *data_dir;
	bool perf_uprobes;
	struct option_list files; /* to probe ahead, for `capture` */
	bool capture;             /* every process, from its first launch, with all stacks */
};

/* The flags that fill a struct gpu_options, all but `capture` and `data_dir`. */
extern const struct option_row gpu_option_rows[];

/* What a capture wants of a process. */
struct gpu_capture {
	bool device;          /* device times too, if the process has the library */
	uint32_t stack_every; /* one launch in this many gets a stack; at least 1 */
};

/* Call it before the BPF programs are loaded. Copies the options. Returns 0, or logs and -errno. */
int gpu__new(const struct pipeline_parts *parts, const struct gpu_options *options,
	     struct gpu **out);
void gpu__free(struct gpu *gpu); /* accepts NULL; every process must have been removed */

/*
 * Traces every launch of a process from now on, across exec, whether or not it has loaded CUDA yet.
 * NULL ends that; the last device work arrives until gpu__is_quiet(). Returns 0 or -ENOMEM.
 */
int gpu__capture(struct gpu *gpu, struct process *process, const struct gpu_capture *capture);
/* Whether the process's library has stopped and all its events are with the recorder. */
bool gpu__is_quiet(const struct process *process);

/* Obeys a `mode` request at once. Returns the status that answers it, or NULL. */
json_t *gpu__set_mode(struct gpu *gpu, const struct request *request);
/* Whether the process uses the GPU and is in mode `off`: nothing of it may be probed. */
bool gpu__is_off(const struct process *process);

#endif
