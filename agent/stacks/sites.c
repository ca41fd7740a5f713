#include "agent/stacks/sites.h"

struct site *sites__search(struct sites *sites, uint64_t address)
{
	size_t next = FIRST_ABOVE(sites->sorted.items, sites->sorted.count, start, address);
	struct site *site = next ? sites->sorted.items[next - 1].site : NULL;

	if (!site || address >= site->range.end)
		return NULL;
	sites->recent[sites__slot(address)] = site;
	return site;
}

struct site *sites__add(struct sites *sites, uint64_t address, struct site *site)
{
	size_t count = sites->sorted.count;
	size_t next = FIRST_ABOVE(sites->sorted.items, count, start, address);
	struct site *copy = malloc(sizeof(*copy));
	struct site_entry *entries;

	if (!sites->recent) {
		sites->recent = calloc(1 << SITES_RECENT_BITS, sizeof(struct site *));
		sites->bytes = sizeof(struct site *) << SITES_RECENT_BITS;
	}
	if (!copy || !sites->recent || vector__push(&sites->sorted, (struct site_entry){ 0 })) {
		rule__release(&site->rule);
		free(copy);
		return NULL;
	}
	entries = sites->sorted.items;
	*copy = *site;
	if (!range__has(copy->range, address))
		copy->range = (struct range){ address, address + 1 };
	if (next)
		copy->range.start = MAX(copy->range.start, entries[next - 1].site->range.end);
	if (next < count)
		copy->range.end = MIN(copy->range.end, entries[next].start);
	memmove(entries + next + 1, entries + next, (count - next) * sizeof(*entries));
	entries[next] = (struct site_entry){ copy->range.start, copy };

	pool__hold(copy->frame);
	sites->bytes += sizeof(*copy) + 2 * sizeof(*entries) + rule__expression_bytes(&copy->rule);
	/* Sites of one function share its name, which the cache keeps alive. */
	if (copy->frame && copy->frame->name &&
	    !(next && entries[next - 1].site->frame == copy->frame) &&
	    !(next < count && entries[next + 1].site->frame == copy->frame))
		sites->bytes += sizeof(*copy->frame) + strlen(copy->frame->name);
	return copy;
}

void sites__clear(struct sites *sites)
{
	vector__each(entry, &sites->sorted) {
		pool__drop(entry->site->frame);
		rule__release(&entry->site->rule);
		free(entry->site);
	}
	vector__free(&sites->sorted);
	free(sites->recent);
	*sites = (struct sites){ 0 };
}
