/*
 * sites.h - remembers what is known about ranges of code. A sample's leaf address is rarely seen
 * twice, but the range around it in which rule and name stay the same is.
 */
#ifndef LOCKSTEP_SITES_H
#define LOCKSTEP_SITES_H

#include "agent/stacks/range.h"
#include "agent/stacks/rule.h"
#include "common/vector.h"

#define SITES_RECENT_BITS 9

struct site {
	struct range range;
	const struct frame *frame; /* held; NULL if it depends on the exact address */
	struct rule rule;
	struct range function; /* if not `bounded`, some range that the function lies in */
	bool bounded, damaged;
};

struct site_entry {
	uint64_t start;
	struct site *site;
};

/* All zeros is an empty cache. */
struct sites {
	VECTOR(struct site_entry) sorted;
	struct site **recent; /* by a hash of the address */
	size_t bytes;
};

struct site *sites__search(struct sites *sites, uint64_t address);

static inline size_t sites__slot(uint64_t address)
{
	return address * 0x9e3779b97f4a7c15ULL >> (64 - SITES_RECENT_BITS);
}

/* NULL if no site has the address. A site stays valid until sites__clear(). */
static inline struct site *sites__find(struct sites *sites, uint64_t address)
{
	struct site *site = sites->recent ? sites->recent[sites__slot(address)] : NULL;

	return site && range__has(site->range, address) ? site : sites__search(sites, address);
}

/*
 * Keeps a copy of the site for an address that has none, trimmed to fit between its neighbours.
 * Takes its rule, also when it returns NULL for lack of memory.
 */
struct site *sites__add(struct sites *sites, uint64_t address, struct site *site);
void sites__clear(struct sites *sites);

#endif
