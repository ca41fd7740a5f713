#include "agent/stacks/calls.h"

#include "agent/stacks/internal.h"

#define MIN_CALL_BYTES 2
#define MAX_CALL_BYTES 7 /* without prefixes, which do not change what a call is */
#define MAX_HOPS 4
#define MAX_INSTRUCTIONS 4096 /* for one check */

struct search {
	struct code *code;
	const struct callee *callee;
	size_t instructions;
};

static enum link reach(struct search *search, uint64_t address, int hops);

/* Only a slot of the GOT is sure to hold now what it held at the call. */
static enum link reach_through(struct search *search, const struct mapping *from, uint64_t slot,
			       int hops)
{
	uint64_t target;
	enum link link;

	if (!from->object ||
	    strncmp(elf_file__section_name_at(from->object->file, slot - from->bias), ".got", 4) !=
		    0 ||
	    address_space__read(search->code->space, slot, &target, sizeof(target)))
		return LINK_POSSIBLE;
	link = reach(search, target, hops);
	return link == LINK_NONE ? LINK_POSSIBLE : link;
}

static enum link follow(struct search *search, const struct mapping *from,
			const struct instruction *in, int hops)
{
	if (in->destination == DESTINATION_DIRECT)
		return reach(search, in->target, hops);
	if (in->destination == DESTINATION_SLOT)
		return reach_through(search, from, in->target, hops);
	return LINK_POSSIBLE;
}

/* Follows every jump that leaves a function: its tail calls, and the ways to its cold part. */
static enum link reach_by_jumps(struct search *search, const struct mapping *mapping,
				struct range function, int hops)
{
	enum link best = LINK_ELSEWHERE;
	struct instruction in = { 0 };

	for (uint64_t at = function.start; at < function.end && best != LINK_CERTAIN;
	     at += in.bytes) {
		bool after_sum = in.sums;
		enum link link;

		if (++search->instructions > MAX_INSTRUCTIONS ||
		    !code__decode(search->code, at, &in))
			return LINK_POSSIBLE;
		if ((in.effect != EFFECT_JUMP && in.effect != EFFECT_BRANCH) ||
		    (in.destination == DESTINATION_DIRECT && range__has(function, in.target)) ||
		    (in.destination == DESTINATION_COMPUTED && after_sum))
			continue;
		link = follow(search, mapping, &in, hops);
		best = MAX(best, link);
	}
	return best;
}

/* Whether code that is entered at an address can become the callee without another call. */
static enum link reach(struct search *search, uint64_t address, int hops)
{
	const struct mapping *mapping = address_space__find(search->code->space, address);
	size_t bytes = PLT_STUB_BYTES;
	const struct site *site;
	struct range function;
	const uint8_t *code;
	uint64_t slot;

	if (!mapping)
		return LINK_NONE;
	if (range__has(search->callee->range, address))
		return search->callee->bounded ? LINK_CERTAIN : LINK_POSSIBLE;
	if (!mapping->object)
		return LINK_POSSIBLE;
	if (!hops)
		return LINK_ELSEWHERE;

	code = code__read(search->code, address, &bytes);
	if (code && instructions__stub_slot(code, bytes, address, &slot))
		return reach_through(search, mapping, slot, hops - 1);
	site = object__site(mapping->object, address - mapping->bias);
	if (!site || !site->bounded)
		return LINK_POSSIBLE;
	function = (struct range){ site->function.start + mapping->bias,
				   site->function.end + mapping->bias };
	return reach_by_jumps(search, mapping, function, hops - 1);
}

/* Code cannot be decoded backwards, so each length is tried. A direct call is hard to fake. */
static enum link check(struct search *search, const struct mapping *mapping, uint64_t address)
{
	size_t wanted = MIN(MAX_CALL_BYTES, address - mapping->start), bytes = wanted;
	const uint8_t *code = code__read(search->code, address - wanted, &bytes);
	struct instruction in, call = { 0 };

	if (bytes < wanted)
		return mapping->object ? LINK_NONE : LINK_POSSIBLE;
	for (size_t length = MIN_CALL_BYTES; length <= bytes; length++) {
		if (!instructions__decode(code + bytes - length, length, address - length, &in) ||
		    in.effect != EFFECT_CALL || in.bytes != length ||
		    (in.destination == DESTINATION_DIRECT &&
		     !address_space__find(search->code->space, in.target)))
			continue;
		call = in;
		if (in.destination != DESTINATION_COMPUTED)
			break;
	}
	return call.bytes ? follow(search, mapping, &call, MAX_HOPS) : LINK_NONE;
}

enum link calls__check(struct code *code, uint64_t return_address, const struct callee *callee)
{
	struct address_space *space = code->space;
	const struct mapping *mapping = address_space__find(space, return_address - 1);
	struct search search = { .code = code, .callee = callee };
	uint64_t hash = (return_address ^ callee->range.start * 31) * 0x9e3779b97f4a7c15ULL;
	struct link_entry *entry = &space->stacks->links[(hash >> 32) % LINK_CACHE_ENTRIES];
	enum link link;

	if (!mapping)
		return LINK_NONE;
	if (entry->layout == space->layout && entry->return_address == return_address &&
	    entry->callee == callee->range.start)
		return entry->link;
	link = check(&search, mapping, return_address);
	/* Generated code may yet be written where there is no call now. */
	if (code->budget && (mapping->object || link >= LINK_POSSIBLE))
		*entry = (struct link_entry){ space->layout, return_address, callee->range.start,
					      link };
	return link;
}
