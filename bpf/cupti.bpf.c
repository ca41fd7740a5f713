/* cupti.bpf.c - reports the calls by which a profiler takes hold of CUPTI. */
#include "bpf/cupti_records.h"
#include "bpf/launch_records.h"
#include "bpf/launch_x86_64.h"
#include "bpf/snapshot.h"

/* The probe is on the function's first instruction. */
SEC("uprobe")
int cupti_call(struct pt_regs *regs)
{
	union probe_cookie cookie = { .word = bpf_get_attach_cookie(regs) };
	struct task_struct *task = bpf_get_current_task_btf();
	struct cupti_call_record record = { .function = cookie.function };

	if (!task_in_scope(task))
		return 0;
	record__init(&record.header, RECORD_CUPTI_CALL, task);
	record.caller = return_address(PT_REGS_SP(regs));
	if (snapshot__emit(regs, &records, SNAPSHOT_IN_UPROBE, &record.header, sizeof(record)) &&
	    bpf_ringbuf_output(&records, &record, sizeof(record), BPF_RB_FORCE_WAKEUP))
		counter__add(COUNTER_LIFECYCLE_DROPPED);
	return 0;
}
