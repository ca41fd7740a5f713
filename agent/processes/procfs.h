/* procfs.h - bounded reads of what /proc says about one process. An int is 0 or -errno. */
#ifndef LOCKSTEP_PROCFS_H
#define LOCKSTEP_PROCFS_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/pods/container.h"
#include "bpf/records.h"

struct process_facts {
	uint32_t parent_pid, namespace_pid;
	uint64_t start_boottime_ns;
	char name[COMM_BYTES];
};

struct process_cgroups {
	char name[NAME_MAX + 1]; /* the last part of its cgroup v2 path; "" for the root */
	struct container container;
};

int procfs__read_facts(uint32_t pid, struct process_facts *out);
/* Reads at most max_bytes of /proc/ID/NAME and adds a NUL. The caller frees *out. */
int procfs__read(uint32_t id, const char *name, size_t max_bytes, char **out, size_t *out_bytes);
/* A thread's id in its own PID namespace, or 0. */
uint32_t procfs__read_own_id(uint32_t pid, uint32_t tid);
/* What cannot be read is empty. A dead process may show the root instead of where it ran. */
struct process_cgroups procfs__read_cgroups(uint32_t id);
/* Leaves *id alone if that thread of the process still has its memory; otherwise finds another. */
int procfs__find_live_thread(uint32_t pid, uint32_t *id);

#endif
