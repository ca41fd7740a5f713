/* tracer_state.h - what tracer.c, which runs captures, shares with window.c. */
#ifndef LOCKSTEP_TRACER_STATE_H
#define LOCKSTEP_TRACER_STATE_H

#include "agent/gpu/library/library.h"
#include "agent/gpu/tracer.h"
#include "agent/gpu/windows/ledger.h"

enum phase {
	PHASE_IDLE,
	PHASE_WINDOW,
	PHASE_CAPTURE,
};

enum source {
	SOURCE_NONE,
	SOURCE_PROBES,
	SOURCE_LIBRARY,
	SOURCE_OFF, /* a capture of a process in mode `off` */
};

struct tracer {
	const struct tracer_host *host;
	struct process *process;
	struct probe_set probes;
	struct syncs syncs;
	struct ledger ledger;
	bool has_driver, has_injected, probed_late;
	bool makes_rare_calls; /* so every window probes them */

	struct library *library;
	uint64_t search_ns, search_delay_ns; /* for its ring; LOOP_NEVER if none is expected */

	enum phase phase;
	enum source source;
	struct gpu_capture capture;
	uint64_t start_ns, end_ns;   /* of the latest window or capture; UINT64_MAX while it runs */
	struct launch_target target; /* BPF's, as last written or read */

	uint64_t off_ns; /* since when it is in mode `off`, unaccounted; or 0 */
	struct governor governor;
	struct window_usage usage; /* of the latest window, until the governor has it */
	bool has_usage;
};

/* In tracer.c. */
/* Hands tracer->target to BPF. Returns 0, or logs and gives -errno. */
int tracer__write_target(const struct tracer *tracer);
void tracer__start_library(struct tracer *tracer, enum gpu_purpose purpose, uint32_t stack_every,
			   uint64_t until_ns);
bool tracer__library_can_trace(const struct tracer *tracer, enum gpu_purpose purpose);
Wire__GpuDetail tracer__detail(const struct tracer *tracer);

/* In window.c. */
/* Keeps windows from standing for time in mode `off`. Returns whether that is the mode. */
bool window__skip_time_off(struct tracer *tracer, uint64_t now_ns);
/* Closes the window if it is over. Returns the time of the next turn that it needs. */
uint64_t window__steer(struct tracer *tracer, uint64_t now_ns);
/* Hands the ledger the window's real extent. A library's session may outlast the phase. */
void window__close(struct tracer *tracer, uint64_t now_ns);
/*
 * Removes the probes on blocking calls once no traced one is under way, or if they cost too much
 * meanwhile, or with `at_once`. A call that is under way then counts up to now.
 */
void window__linger(struct tracer *tracer, bool at_once);
/* Tells the governor what the latest window cost, unless it knows. */
void window__report_usage(struct tracer *tracer);

#endif
