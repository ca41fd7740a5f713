/*
 * hooks.h - chooses how BPF learns of new executable memory, and of a thread that resumes after a
 * wait. Kernels offer different hooks for these, at very different costs.
 */
#ifndef LOCKSTEP_KERNEL_HOOKS_H
#define LOCKSTEP_KERNEL_HOOKS_H

#include <stdbool.h>

struct bpf_program;
struct lockstep_bpf;

#define HOOKS_MAX_MAPPING_PROGRAMS 3

enum hook_way {
	HOOKS_TRACEPOINTS,  /* of the memory lock and the scheduler; from Linux 6.15 */
	HOOKS_FUNCTIONS,    /* trampolines on a few of the kernel's functions */
	HOOKS_SYSTEM_CALLS, /* the last resort: it slows every system call on the node */
	HOOK_WAY_COUNT,
};

struct hooks {
	struct bpf_program *mappings[HOOKS_MAX_MAPPING_PROGRAMS]; /* the rest are NULL */
	struct bpf_program *resume;
};

/* The cheapest way that the running kernel has. */
enum hook_way hooks__probe(void);
const char *hook_way__describe(enum hook_way way);
/* Returns that way's programs, and keeps the others' from being loaded. */
struct hooks hooks__choose(struct lockstep_bpf *skeleton, enum hook_way way);

#endif
