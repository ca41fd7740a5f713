/*
 * python.h - Python frames: finds CPython in processes, tells the BPF walker about it, and splices
 * what the walker saw into native stacks. Main thread only.
 */
#ifndef LOCKSTEP_PYTHON_H
#define LOCKSTEP_PYTHON_H

#include "agent/profiles/pool.h"
#include "bpf/python_records.h"

struct native_frame;
struct pipeline_parts;
struct process;
struct python;
struct stacks;

/* Uses every part but the resolver, which needs the result. Returns 0 or -errno. */
int python__new(const struct pipeline_parts *parts, struct python **out);
void python__free(struct python *python); /* accepts NULL */

/*
 * Prepares for the interpreter that a program or script will run, so that its first process has
 * Python frames however late the agent hears of it. Call it once BPF is loaded.
 */
void python__expect(struct python *python, struct stacks *stacks, const char *program);

/*
 * Writes a thread's user frames to `out`, leaf first, and returns their number. They are the native
 * frames, with each call of the eval loop replaced by the Python frames that it runs, and marks for
 * GIL waits and garbage collection. `area` is what the walker wrote, and may be empty. Counts its
 * own losses. *truncated says whether the native frames miss their root, and is set if Python
 * frames are missing or `capacity` is too small.
 */
size_t python__splice(struct python *python, struct process *process, const void *area,
		      size_t area_bytes, const struct native_frame *native, size_t native_count,
		      const struct frame **out, size_t capacity, bool *truncated);

/*
 * Walks a thread that has slept since `asleep_ns`, as BPF would. Returns the bytes of *stack to
 * give python__splice(): 0 if it runs no Python. The caller checks afterwards that it did not wake.
 */
size_t python__walk_sleeping(struct python *python, struct process *process,
			     uint64_t thread_pointer, uint64_t asleep_ns,
			     struct python_stack *stack);

#endif
