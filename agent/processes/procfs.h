/* procfs.h - bounded reads of what /proc says about one process. Each returns 0 or -errno. */
#ifndef LOCKSTEP_PROCFS_H
#define LOCKSTEP_PROCFS_H

#include <stddef.h>
#include <stdint.h>

#include "agent/pods/container.h"
#include "bpf/records.h"

struct process_facts {
	uint32_t parent_pid, namespace_pid;
	uint64_t start_boottime_ns;
	char name[COMM_BYTES];
};

int procfs__read_facts(uint32_t pid, struct process_facts *out);
/* Reads at most max_bytes of /proc/ID/NAME and adds a NUL. The caller frees *out. */
int procfs__read(uint32_t id, const char *name, size_t max_bytes, char **out, size_t *out_bytes);
/* The last part of its cgroup v2 path. -ENOENT for the root, which has no name. */
int procfs__read_cgroup_name(uint32_t id, char *name, size_t capacity);
/* Leaves *out alone for a process that is in no pod. */
int procfs__read_container(uint32_t id, struct container *out);
/* Leaves *id alone if that thread of the process still has its memory; otherwise finds another. */
int procfs__find_live_thread(uint32_t pid, uint32_t *id);

#endif
