/* usage.h - the agent's own memory, and its cgroup's limit. All in bytes; 0 if unknown. */
#ifndef LOCKSTEP_MEMORY_USAGE_H
#define LOCKSTEP_MEMORY_USAGE_H

#include <stdint.h>

/* Resident and backed by no file, so the kernel cannot take it back. statm_fd: /proc/self/statm. */
uint64_t usage__private_bytes(int statm_fd);
/* Of the BPF maps that are open. It reads a file for each descriptor. */
uint64_t usage__map_bytes(void);
/* The lowest limit of our cgroup and of those above it, in either version of cgroups. */
uint64_t usage__cgroup_limit_bytes(void);

#endif
