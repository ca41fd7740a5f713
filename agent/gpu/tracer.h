/*
 * tracer.h - traces one process. It gives each launch one source: the library while that traces,
 * and otherwise the probes on the driver. Main thread only.
 */
#ifndef LOCKSTEP_TRACER_H
#define LOCKSTEP_TRACER_H

#include "agent/gpu/driver/syncs.h"
#include "agent/gpu/gpu.h"
#include "agent/gpu/modes.h"
#include "agent/gpu/windows/governor.h"

struct tracer;

/* What all tracers share. */
struct tracer_host {
	struct pipeline_parts parts;
	struct prober *prober;
	struct modes *modes;
	int targets_fd; /* the BPF map launch_targets */
	struct sync_host syncs;
	struct governor_options governor;
	bool drivers_probed; /* for every process, so tracers need no such probes of their own */
};

struct tracer *tracer__new(const struct tracer_host *host,
			   struct process *process); /* NULL when out of memory */
/* Records what is left. `gone`: the process has exited or has exec'd. */
void tracer__free(struct tracer *tracer, bool gone);
/* Goes on with a capture in the new program. Its probes stay in place, so there is no gap. */
void tracer__follow_exec(struct tracer *tracer);

/* A file that the process has mapped, or only may map. Returns whether it is new. */
bool tracer__add_file(struct tracer *tracer, struct object *object, enum probe_library library,
		      bool mapped);
/* Says that it has its files so far from its parent. */
void tracer__note_fork(struct tracer *tracer);
/* Says that the library has announced its ring. */
void tracer__note_ring(struct tracer *tracer);
/* Says that a capture's probes came after the process had mapped the driver. */
void tracer__note_late_probe(struct tracer *tracer);
bool tracer__has_driver(const struct tracer *tracer);

struct library *tracer__library(const struct tracer *tracer); /* accepts NULL; NULL without one */
enum gpu_mode tracer__mode(const struct tracer *tracer);
/* The mode may have changed: ends the window, or chooses the capture's source again. */
void tracer__follow_mode(struct tracer *tracer);

/* Does nothing in a capture, or while the last window is not over, or if its governor says no. */
void tracer__open_window(struct tracer *tracer, uint64_t interval_number);
/* NULL ends the capture, or a window. */
void tracer__capture(struct tracer *tracer, const struct gpu_capture *capture);
bool tracer__is_capturing(const struct tracer *tracer);
bool tracer__is_quiet(const struct tracer *tracer);

void tracer__add_record(struct tracer *tracer, const struct launch_record *record, size_t bytes);
void tracer__add_sync(struct tracer *tracer, const struct sync_record *record, size_t bytes);
/* Call it after the kernel's rings are drained. Returns the time of its next turn. */
uint64_t tracer__tick(struct tracer *tracer, uint64_t now_ns);
void tracer__flush(struct tracer *tracer, uint64_t now_ns);

#endif
