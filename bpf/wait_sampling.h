/*
 * wait_sampling.h - chooses the waits of one thread that get a stack. Compiles on both sides; the
 * includer defines wait_random(), which gives 32 random bits.
 *
 * A thread has a right to one stack per interval, and may save up a few. While it has one, every
 * wait is taken. Otherwise a wait in a system call is taken with a known chance and weighted by its
 * inverse, so the expected sum is the true one whatever the interval is and however it changes.
 *
 * Other waits are "blind": they must be chosen before their length is known. The inverse chance
 * would turn one 4 ms preemption among a thousand short ones into 4 s. So the time of those not
 * taken goes to the next one of the same kind that is, and the sum is exact.
 */
#ifndef LOCKSTEP_BPF_WAIT_SAMPLING_H
#define LOCKSTEP_BPF_WAIT_SAMPLING_H

#include "bpf/waits_records.h"

#define WAIT_INLINE static inline __attribute__((always_inline))
#define WAIT_SITE_BITS 4
#define WAIT_SAVED_STACKS 32
#define WAIT_CHANCE_BITS 24
#define WAIT_CERTAIN (1U << WAIT_CHANCE_BITS)

/*
 * Chances are laid end to end, and each whole unit has one point at random. So a site's sum is off
 * by one interval at most, and no rhythm of the workload can fall in step with the choice.
 */
struct wait_stratum {
	__u32 position, point;
};

enum blind_kind {
	BLIND_PREEMPTED,
	BLIND_PREEMPTED_AFTER_CALL, /* mostly by a thread that the call woke */
	BLIND_BLOCKED,
	BLIND_KIND_COUNT = 4, /* a power of two, so that a mask bounds the index for the verifier */
};

struct blind_waits {
	struct wait_stratum stratum;
	__u64 last_ns, gap_ns; /* the latest start, and the mean time between starts */
	__u64 untaken_ns;
};

struct wait_sampler {
	__u64 paid_until_ns;
	struct blind_waits blind[BLIND_KIND_COUNT];
	struct wait_stratum sites[1 << WAIT_SITE_BITS];
};

WAIT_INLINE __u32 wait_stratum__hits(struct wait_stratum *stratum, __u32 chance)
{
	__u32 end = stratum->position + chance, hits;

	if (!stratum->position)
		stratum->point = wait_random() % WAIT_CERTAIN;
	hits = stratum->position <= stratum->point && stratum->point < end;
	if (end >= WAIT_CERTAIN) {
		end -= WAIT_CERTAIN;
		stratum->point = wait_random() % WAIT_CERTAIN;
		hits += stratum->point < end;
	}
	stratum->position = end;
	return hits;
}

WAIT_INLINE __u64 wait_sampler__choose(struct wait_sampler *sampler, struct wait_stratum *stratum,
				       __u64 size_ns, __u64 now_ns, __u64 interval_ns)
{
	__u64 saved_ns = WAIT_SAVED_STACKS * interval_ns, weight = WAIT_WEIGHT_ONE;

	if (size_ns < interval_ns && sampler->paid_until_ns > now_ns) {
		__u64 chance = (size_ns << WAIT_CHANCE_BITS) / interval_ns + 1;
		__u64 hits = wait_stratum__hits(stratum, chance);

		if (!hits)
			return 0;
		weight = hits * WAIT_WEIGHT_ONE * WAIT_CERTAIN / chance;
	}
	if (sampler->paid_until_ns + saved_ns < now_ns)
		sampler->paid_until_ns = now_ns - saved_ns;
	sampler->paid_until_ns += interval_ns;
	if (sampler->paid_until_ns > now_ns + 4 * interval_ns)
		sampler->paid_until_ns = now_ns + 4 * interval_ns;
	return weight;
}

/*
 * For a wait that has ended: its chance is in proportion to its length. `site` is a hash of where
 * it was. Returns its weight times WAIT_WEIGHT_ONE, or 0 if it is not taken.
 */
WAIT_INLINE __u64 wait_sampler__at_end(struct wait_sampler *sampler, __u32 site, __u64 length_ns,
				       __u64 now_ns, __u64 interval_ns)
{
	return wait_sampler__choose(sampler, &sampler->sites[site >> (32 - WAIT_SITE_BITS)],
				    length_ns, now_ns, interval_ns);
}

/* The same as a wait begins. If it is not taken now, wait_sampler__at_end() may still take it. */
WAIT_INLINE __u64 wait_sampler__if_saved(struct wait_sampler *sampler, __u64 now_ns,
					 __u64 interval_ns)
{
	if (sampler->paid_until_ns > now_ns)
		return 0;
	return wait_sampler__choose(sampler, sampler->sites, interval_ns, now_ns, interval_ns);
}

/* Whether to take a blind wait. Its chance follows from how often its kind comes. */
WAIT_INLINE int wait_sampler__takes_blind(struct wait_sampler *sampler, struct blind_waits *blind,
					  __u64 now_ns, __u64 interval_ns)
{
	__u64 gap_ns = now_ns - blind->last_ns;

	if (gap_ns > 4 * interval_ns)
		gap_ns = 4 * interval_ns;
	blind->last_ns = now_ns;
	blind->gap_ns = (15 * blind->gap_ns + gap_ns) / 16;
	return wait_sampler__choose(sampler, &blind->stratum,
				    blind->untaken_ns < interval_ns ? blind->gap_ns : interval_ns,
				    now_ns, interval_ns) != 0;
}

/* Returns the weight of a blind wait that has ended, as wait_sampler__at_end() does. */
WAIT_INLINE __u64 blind_waits__end(struct blind_waits *blind, int taken, __u64 length_ns)
{
	__u64 sum_ns = blind->untaken_ns + length_ns;

	taken = taken && length_ns;
	blind->untaken_ns = taken ? 0 : sum_ns;
	return taken ? sum_ns * WAIT_WEIGHT_ONE / length_ns : 0;
}

#endif
