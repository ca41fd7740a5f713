/*
 * The file is one marshalled dict:
 * {(file, line, name): (calls, calls, own seconds, cumulative seconds, {caller: (the same four)})}
 */
#include "collector/export/profile/pstats.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "common/clock.h"

#define MARSHAL_TUPLE '('
#define MARSHAL_DICT '{'
#define MARSHAL_DICT_END '0'
#define MARSHAL_TEXT 'u'
#define MARSHAL_FLOAT 'g'
#define MARSHAL_INTEGER 'l' /* a count of digits, then the digits, least significant first */
#define MARSHAL_DIGIT_BITS 15

#define BUILT_IN_FILE "~" /* pstats prints such a function by its name alone */

struct place {
	const char *file, *name;
	uint64_t line;
};

struct tally {
	double calls, own_ns, cumulative_ns;
	const struct profile_row *counted; /* the last row in `calls`: recursion counts once */
};

struct call {
	struct tally tally;
	const struct entry *caller;
	struct call *next;
};

struct entry {
	struct tally tally;
	struct call *calls; /* to this function */
};

struct graph {
	struct catalog *catalog;
	struct table entries; /* by struct place */
	struct table by_frame;
	struct table calls;
};

static struct entry *get_entry(struct graph *graph, const struct frame *frame)
{
	struct place place = { catalog__string(graph->catalog, BUILT_IN_FILE), frame->function, 0 };
	uintptr_t identity = (uintptr_t)frame;
	struct entry **known = table__get(&graph->by_frame, &identity, sizeof(identity));

	if (!known || *known)
		return known ? *known : NULL;
	if (frame->kind == WIRE__FRAME_KIND__FRAME_PYTHON)
		place = (struct place){ catalog__label(graph->catalog, frame->file),
					catalog__label(graph->catalog, frame->name),
					frame->first_line };
	if (place.file && place.name)
		*known = table__get(&graph->entries, &place, sizeof(place));
	return *known;
}

static void count(struct tally *tally, const struct profile_row *row, bool is_leaf)
{
	if (is_leaf)
		tally->own_ns += row->amount.time_ns;
	if (tally->counted == row)
		return;
	tally->counted = row;
	tally->calls += row->amount.events;
	tally->cumulative_ns += row->amount.time_ns;
}

static struct call *get_call(struct graph *graph, const struct entry *caller, struct entry *callee)
{
	const void *key[] = { caller, callee };
	struct call *call = table__get(&graph->calls, key, sizeof(key));

	if (call && !call->caller) {
		call->caller = caller;
		call->next = callee->calls;
		callee->calls = call;
	}
	return call;
}

static int add_stack(struct graph *graph, const struct profile_row *row, const struct stack *stack)
{
	const struct entry *caller = NULL;

	if (!stack)
		return -ENOMEM;
	for (size_t i = 0; i < stack->depth; i++) {
		struct entry *entry = get_entry(graph, stack->frames[i]);
		struct call *call = entry && caller ? get_call(graph, caller, entry) : NULL;

		if (!entry || (caller && !call))
			return -ENOMEM;
		count(&entry->tally, row, i + 1 == stack->depth);
		if (call)
			count(&call->tally, row, i + 1 == stack->depth);
		caller = entry;
	}
	return 0;
}

static void write_head(char type, size_t size, FILE *out)
{
	uint32_t little = htole32((uint32_t)size);

	fputc(type, out);
	fwrite(&little, sizeof(little), 1, out);
}

static void write_integer(uint64_t value, FILE *out)
{
	uint16_t digits[64 / MARSHAL_DIGIT_BITS + 1];
	size_t used = 0;

	for (; value; value >>= MARSHAL_DIGIT_BITS)
		digits[used++] = htole16(value & ((1 << MARSHAL_DIGIT_BITS) - 1));
	write_head(MARSHAL_INTEGER, used, out);
	fwrite(digits, sizeof(*digits), used, out);
}

static void write_seconds(double ns, FILE *out)
{
	double seconds = ns / NS_PER_S;
	uint64_t bits;

	memcpy(&bits, &seconds, sizeof(bits));
	bits = htole64(bits);
	fputc(MARSHAL_FLOAT, out);
	fwrite(&bits, sizeof(bits), 1, out);
}

static void write_text(const char *text, FILE *out)
{
	write_head(MARSHAL_TEXT, strlen(text), out);
	fputs(text, out);
}

/* A key, and the first four of the `size` members of its value. */
static void write_pair(const struct place *place, const struct tally *tally, size_t size, FILE *out)
{
	write_head(MARSHAL_TUPLE, 3, out);
	write_text(place->file, out);
	write_integer(place->line, out);
	write_text(place->name, out);
	write_head(MARSHAL_TUPLE, size, out);
	write_integer((uint64_t)profile__round(tally->calls), out);
	write_integer((uint64_t)profile__round(tally->calls), out);
	write_seconds(tally->own_ns, out);
	write_seconds(tally->cumulative_ns, out);
}

static void write_entry(const struct place *place, const struct entry *entry, FILE *out)
{
	write_pair(place, &entry->tally, 5, out);
	fputc(MARSHAL_DICT, out);
	for (const struct call *call = entry->calls; call; call = call->next)
		write_pair(table__key(call->caller), &call->tally, 4, out);
	fputc(MARSHAL_DICT_END, out);
}

int pstats__write(const struct profile *profile, FILE *out)
{
	struct graph graph = { profile->catalog, TABLE(struct entry), TABLE(struct entry *),
			       TABLE(struct call) };
	int err = 0;

	table__each(struct profile_row, row, &profile->rows)
		err = err
			      ?: add_stack(&graph, row,
					   catalog__nonempty(profile->catalog, row->stack));
	if (err)
		goto out;
	fputc(MARSHAL_DICT, out);
	table__each(struct entry, entry, &graph.entries)
		write_entry(table__key(entry), entry, out);
	if (!graph.entries.values.count) /* pstats refuses an empty dict */
		write_entry(&(struct place){ BUILT_IN_FILE, "[no samples]", 0 },
			    &(struct entry){ 0 }, out);
	fputc(MARSHAL_DICT_END, out);
out:
	table__clear(&graph.entries);
	table__clear(&graph.by_frame);
	table__clear(&graph.calls);
	return err;
}
