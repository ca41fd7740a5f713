/* sampler.bpf.c - takes a CPU sample on each tick of a perf event. */
#include "bpf/cost.h"
#include "bpf/mappings.h"
#include "bpf/registers_x86_64.h"
#include "bpf/waits.h"

/* The processes whose capture has a rate of its own. No other pays for it. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u8);
} timeline_processes SEC(".maps");

/* Fills in the record, and says whether this tick is to send it. */
static __always_inline bool choose(struct sample_record *record, struct task_struct *task,
				   enum tick_purpose purpose)
{
	const struct thread_pace *pace = purpose == TICK_PROFILE ? cost__pace(task) : NULL;
	const __u8 *caught;

	if (pace) {
		record->ticks = pace->sample_every;
		if (bpf_get_prandom_u32() % record->ticks)
			return false;
	}
	record__init(&record->header, RECORD_SAMPLE, task);
	if (purpose == TICK_PROFILE)
		return true;
	if (purpose == TICK_TIMELINE) {
		record->header.flags = RECORD_TIMELINE_ONLY;
		return bpf_map_lookup_elem(&timeline_processes, &record->header.pid);
	}
	record->header.kind = RECORD_THREAD_DUMP;
	caught = bpf_map_lookup_elem(&dump_wanted, &record->header.tid);
	return caught && !*caught;
}

SEC("perf_event")
int sample(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sample_record record = { .ticks = 1 };
	enum tick_purpose purpose = bpf_get_attach_cookie(ctx);
	int err;

	if (!task_in_scope(task) || !choose(&record, task, purpose))
		return 0;
	/* The context starts with the interrupted registers. */
	if (in_user_mode((struct pt_regs *)ctx)) {
		ctx = NULL;
		mappings__settle(task);
	}
	err = snapshot__emit(ctx, &records, SNAPSHOT_IN_SAMPLER, &record.header, sizeof(record));
	if (record.header.kind == RECORD_THREAD_DUMP) {
		__u8 *caught = bpf_map_lookup_elem(&dump_wanted, &record.header.tid);

		if (caught)
			*caught = !err;
		return 0;
	}
	if (err)
		counter__add(COUNTER_SAMPLES_DROPPED);
	cost__charge(record.header.pid, record.header.tid,
		     record.header.flags & RECORD_TIMELINE_ONLY ? COST_CAPTURE : COST_SAMPLING,
		     cost__since(record.header.time_ns));
	return 0;
}
