/* mappings.h - new executable memory, for other BPF programs. Defined in mappings.bpf.c. */
#ifndef LOCKSTEP_BPF_MAPPINGS_H
#define LOCKSTEP_BPF_MAPPINGS_H

#include "bpf/snapshot.h"

/* Starts a record about a process's life in the main ring. NULL, with the loss counted, if full. */
static __always_inline void *lifecycle__reserve(__u64 bytes, enum record_kind kind,
						struct task_struct *task)
{
	struct record_header *header = bpf_ringbuf_reserve(&records, bytes, 0);

	if (header)
		record__init(header, kind, task);
	else
		counter__add(COUNTER_LIFECYCLE_DROPPED);
	return header;
}

/* Each takes the current task. */

/* Reports what exec has mapped. */
__hidden void mappings__report_program(struct task_struct *task);
/* Reports the thread's latest mapping if that is still owed. Only between its system calls. */
__hidden void mappings__settle(struct task_struct *task);
/* For a thread that exits. */
__hidden void mappings__forget(struct task_struct *task);

#endif
