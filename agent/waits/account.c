#include "agent/waits/account.h"

#include "common/macros.h"

static void add_spans(const struct account *account, struct recorder *recorder, uint32_t flags,
		      uint64_t from_ns, uint64_t until_ns, uint64_t shortest_ns)
{
	static const Wire__Kind kinds[] = { WIRE__KIND__KIND_BLOCKED, WIRE__KIND__KIND_RUNNABLE };
	uint64_t start_ns = MAX(from_ns, account->times.start_ns);
	uint64_t woken_ns = MAX(account->times.woken_ns ?: until_ns, start_ns);
	uint64_t edges[] = { start_ns, MIN(woken_ns, until_ns), until_ns };

	for (size_t i = 0; start_ns < until_ns && i < ARRAY_SIZE(kinds); i++) {
		if (edges[i + 1] - edges[i] >= MAX(shortest_ns, 1))
			recorder__add(recorder, &(struct event){
							.kind = kinds[i],
							.flags = flags,
							.thread = account->thread,
							.stack = account->stack,
							.start_ns = edges[i],
							.duration_ns = edges[i + 1] - edges[i],
							.weight = account->weight,
						});
	}
}

void account__count(struct account *account, struct recorder *recorder, uint64_t until_ns)
{
	add_spans(account, recorder, EVENT_PROFILE_ONLY, account->counted_ns, until_ns, 0);
	account->counted_ns = MAX(account->counted_ns, until_ns);
}

void account__outline(struct account *account, struct recorder *recorder, uint64_t until_ns,
		      uint64_t shortest_ns)
{
	add_spans(account, recorder, EVENT_TIMELINE_ONLY, account->outlined_ns, until_ns,
		  shortest_ns);
	account->outlined_ns = MAX(account->outlined_ns, until_ns);
}
