/* kernel.h - loads the BPF programs and hands their records to handlers. Main thread only. */
#ifndef LOCKSTEP_KERNEL_H
#define LOCKSTEP_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/kernel/scope.h"
#include "bpf/records.h"
#include "common/losses.h"

struct bpf_map;
struct bpf_program;
struct kernel;
struct lockstep_bpf; /* in "lockstep.skel.h" */

/* `bytes` may be more than the record uses. The record is valid only during the call. */
typedef void (*record_handler)(void *context, const struct record_header *record, size_t bytes);
typedef void (*task_visitor)(void *context, const struct task_entry *task);
typedef void (*loss_visitor)(void *context, enum loss loss, uint64_t count);

/* Functions that return int give 0 or -errno, and log their own failure. */

/* Opens the skeleton. Until kernel__load(), modules may disable programs and size their maps. */
int kernel__open(const struct scope *scope, struct kernel **out);
void kernel__free(struct kernel *kernel); /* accepts NULL */
struct lockstep_bpf *kernel__skeleton(const struct kernel *kernel);
/* Before kernel__load(). An agent that `captures` throughout takes far more stacks. */
void kernel__size_ring(struct kernel *kernel, uint64_t samples_per_s, bool captures);
/* Of the programs that see a thread resume after a wait, the one that suits this kernel. */
struct bpf_program *kernel__resume_program(const struct kernel *kernel);

/* Sets the one handler of a kind, whichever ring its records come by. */
void kernel__handle(struct kernel *kernel, enum record_kind kind, record_handler handler,
		    void *context);
/*
 * Drains another ring too; call it before kernel__load(). A record in it is handled after the
 * forks, execs and mappings that came before it.
 */
int kernel__add_ring(struct kernel *kernel, struct bpf_map *ring);

/* Loads every program, and attaches those that follow processes. Modules attach their own. */
int kernel__load(struct kernel *kernel);

int kernel__start_sampling(struct kernel *kernel, unsigned int hz);
/* Takes further samples, for captures only (EVENT_TIMELINE_ONLY). 0 Hz ends them. */
int kernel__set_timeline_rate(struct kernel *kernel, unsigned int hz);
/* Only the processes included get those samples. */
void kernel__include_in_timeline(struct kernel *kernel, uint32_t pid, bool included);
uint64_t kernel__timeline_period_ns(const struct kernel *kernel); /* of the latest rate above 0 */
/* Ends sampling and detaches. What is in the rings can still be drained. */
void kernel__stop(struct kernel *kernel);

/* Readable when a ring should be drained before the timer says so. */
int kernel__fd(const struct kernel *kernel);
/* Call when the fd is readable, and then drain. It stays readable until then. */
void kernel__acknowledge(struct kernel *kernel);
/* Handles every record made before the call. Does nothing when called from a handler. */
void kernel__drain(struct kernel *kernel);
/* Takes up each --cgroup that was made anew, as for a restarted service. Returns whether one was.
 */
bool kernel__follow_cgroups(struct kernel *kernel);
/* Takes a process, and the children that it starts from now on, out of the scope. */
void kernel__exclude(struct kernel *kernel, uint32_t pid);
void kernel__forget_exclusions(struct kernel *kernel);
/* Visits each thread in scope. */
int kernel__list_tasks(struct kernel *kernel, task_visitor visit, void *context);
/* Visits each counter that has grown since the last call. */
void kernel__collect_losses(struct kernel *kernel, loss_visitor visit, void *context);

#endif
