/*
 * python.h - Python frames: finds CPython in processes, tells the BPF walker about it, and splices
 * what the walker saw into native stacks. Main thread only.
 */
#ifndef LOCKSTEP_PYTHON_H
#define LOCKSTEP_PYTHON_H

#include "agent/profiles/pool.h"
#include "bpf/python_records.h"

struct kernel;
struct native_frame;
struct process;
struct processes;
struct python;
struct recorder;

/* Call once the kernel side is loaded, before any process is known. Returns 0 or -errno. */
int python__new(struct kernel *kernel, struct processes *processes, struct pool *pool,
		struct recorder *recorder, struct python **out);
void python__free(struct python *python); /* accepts NULL; free the processes first */

/* Call after each draining of the rings: forgets code that has not run for a while. */
void python__tick(struct python *python, uint64_t now_ns);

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
 * Walks a thread that is asleep, as BPF would. Returns the bytes of *stack to give
 * python__splice(): 0 if it runs no Python. The caller checks afterwards that it did not wake.
 */
size_t python__walk_sleeping(struct python *python, struct process *process, uint32_t tid,
			     uint64_t thread_pointer, struct python_stack *stack);

#endif
