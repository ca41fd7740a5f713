/*
 * prober.h - attaches one BPF program to many places in a file: through a uprobe_multi link
 * where the kernel has it, and otherwise through one perf uprobe each. Main thread only.
 */
#ifndef LOCKSTEP_PROBER_H
#define LOCKSTEP_PROBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/launch_records.h"

#define PROBE_EVERY_PROCESS 0
#define PROBE_MAX_PERF_POINTS 8

struct bpf_program;
struct probe_link;
struct prober;

struct probe_point {
	uint64_t offset; /* in the file */
	union probe_cookie cookie;
};

/* Whether the kernel has uprobe_multi links that work for all threads of one process. */
bool prober__has_multi_links(void);

/* Call it before the program is loaded. NULL when out of memory. */
struct prober *prober__new(struct bpf_program *program, bool force_perf);
/* Its program is to run on return. Each point must then be a function's very start. */
void prober__use_returns(struct prober *prober);
void prober__free(struct prober *prober); /* accepts NULL; detach every link first */

/*
 * Probes the file in one process, whether or not it has mapped the file yet. Returns 0 or -errno;
 * -ESRCH if the process is gone, and -EOPNOTSUPP for return probes where they could harm it.
 */
int prober__attach(struct prober *prober, int file_fd, const struct probe_point *points,
		   size_t count, uint32_t pid, struct probe_link **out);
/*
 * Accepts NULL. Another thread removes the probes: a perf uprobe takes about 100 ms, and after a
 * link the kernel waits for a grace period, which on a busy node is as long.
 */
void prober__detach(struct prober *prober, struct probe_link *link);
/* Waits until the process's detached probes are gone, so that no trap runs the program twice. */
void prober__await_removal(struct prober *prober, uint32_t pid);
/* How many points of a file are worth probing for a short time. */
size_t prober__max_points(const struct prober *prober);
/* Whether probes are still being removed. Attaching would wait for them. */
bool prober__is_busy(struct prober *prober);

/* What one trap on an emulated instruction costs here, or 0. The first call measures it. */
uint32_t prober__trap_ns(struct prober *prober);
/* Likewise on one that is single-stepped. Each call measures it. */
uint32_t prober__stepped_trap_ns(struct prober *prober);

#endif
