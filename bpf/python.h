/* python.h - the Python walker, for other BPF programs. Pids are in the agent's PID namespace. */
#ifndef LOCKSTEP_BPF_PYTHON_H
#define LOCKSTEP_BPF_PYTHON_H

#include "bpf/python_records.h"

/*
 * Walks the current thread's Python frames. Returns how many bytes of `stack` to send: a multiple
 * of 8, and 0 if the thread runs no Python. Both structs belong to the caller's context alone.
 */
int python__walk(struct python_stack *stack, struct python_scratch *scratch, __u32 pid,
		 __u64 thread_pointer);

/* For a new executable mapping: an interpreter that another process runs is walked at once. */
int python__mapped(__u32 pid, __u64 device, __u64 inode, __u64 offset, __u64 start);
/* For a new process: it runs its parent's interpreter. */
int python__inherit(__u32 parent_pid, __u32 child_pid);
/* For an exec, and for the exit of a process's last thread. */
int python__forget(__u32 pid);

#endif
