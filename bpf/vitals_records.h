/* vitals_records.h - what the iterator of vitals.bpf.c writes. Compiles on both sides. */
#ifndef LOCKSTEP_BPF_VITALS_RECORDS_H
#define LOCKSTEP_BPF_VITALS_RECORDS_H

#include <linux/types.h>

#define VITALS_MAX_QUOTAS 4
#define VITALS_NAME_BYTES 96

/* A cgroup that limits CPU time, with the counters of its cpu.stat. */
struct cpu_quota {
	__u64 cgroup_id; /* 0 ends a list */
	__u64 quota_ns, period_ns;
	__u64 throttled_ns;
	__u32 periods, throttled_periods;
	char name[VITALS_NAME_BYTES];
};

struct listed_process {
	__u32 pid;
	__u32 stopped;
	struct cpu_quota quotas[VITALS_MAX_QUOTAS]; /* innermost first */
};
_Static_assert(sizeof(struct listed_process) == 8 + VITALS_MAX_QUOTAS * 136, "no hidden padding");

#endif
