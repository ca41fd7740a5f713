/* account.h - gives one wait to the recorder, whole or in parts, each nanosecond once. */
#ifndef LOCKSTEP_WAITS_ACCOUNT_H
#define LOCKSTEP_WAITS_ACCOUNT_H

#include "agent/profiles/recorder.h"
#include "bpf/waits_records.h"

/* All zeros but for `times` is a new one, of weight 1. It holds nothing: its owner does. */
struct account {
	const struct thread *thread;
	const struct stack *stack;
	struct wait_times times;
	double weight;
	uint64_t counted_ns, outlined_ns; /* how far profiles and timelines have it */
};

/* The wait went on until at least until_ns: adds what profiles lack of that. */
void account__count(struct account *account, struct recorder *recorder, uint64_t until_ns);
/* The same for timelines. Spans below shortest_ns are left out. */
void account__outline(struct account *account, struct recorder *recorder, uint64_t until_ns,
		      uint64_t shortest_ns);

#endif
