/* sampler.bpf.c - takes a CPU sample on each tick of a perf event. */
#include "bpf/cost.h"
#include "bpf/mappings.h"
#include "bpf/registers_x86_64.h"

/* The processes whose capture has a rate of its own. No other pays for it. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u8);
} timeline_processes SEC(".maps");

static __always_inline int take_sample(void *ctx, __u8 flags)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sample_record record = { .ticks = 1 };
	const struct thread_pace *pace;

	if (!task_in_scope(task))
		return 0;
	pace = flags & RECORD_TIMELINE_ONLY ? NULL : cost__pace(task);
	if (pace) {
		record.ticks = pace->sample_every;
		if (bpf_get_prandom_u32() % record.ticks)
			return 0;
	}
	record__init(&record.header, RECORD_SAMPLE, task);
	record.header.flags = flags;
	if ((flags & RECORD_TIMELINE_ONLY) &&
	    !bpf_map_lookup_elem(&timeline_processes, &record.header.pid))
		return 0;
	/* The context starts with the interrupted registers. */
	if (in_user_mode((struct pt_regs *)ctx)) {
		ctx = NULL;
		mappings__settle(task);
	}
	if (snapshot__emit(ctx, &records, SNAPSHOT_IN_SAMPLER, &record.header, sizeof(record)))
		counter__add(COUNTER_SAMPLES_DROPPED);
	cost__charge(record.header.pid, record.header.tid,
		     flags & RECORD_TIMELINE_ONLY ? COST_CAPTURE : COST_SAMPLING,
		     cost__since(record.header.time_ns));
	return 0;
}

SEC("perf_event")
int sample(void *ctx)
{
	return take_sample(ctx, 0);
}

SEC("perf_event")
int sample_timeline(void *ctx)
{
	return take_sample(ctx, RECORD_TIMELINE_ONLY);
}
