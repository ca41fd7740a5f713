#include "agent/stacks/perf_map.h"
#include "agent/stacks/walk.h"

/* What one stack may cost at worst: a few milliseconds. */
#define MAX_INSTRUCTIONS 32768
#define MAX_TRIAL_STEPS 8192

bool walk__locate(struct walk *walk, struct cursor *cursor)
{
	const struct mapping *mapping = cursor->mapping; /* often still the callee's */
	uint64_t address = cursor__address(cursor);

	if (!mapping || address < mapping->start || address >= mapping->end)
		mapping = address_space__find(walk->space, address);
	/* A return probe's address is the first of the uprobe page. */
	if (!mapping && !cursor->interrupted) {
		mapping = address_space__find(walk->space, address + 1);
		if (mapping && mapping->kind != MAPPING_KERNEL)
			mapping = NULL;
	}
	cursor->mapping = mapping;
	cursor->site = mapping && mapping->object
			       ? object__site(mapping->object, address - mapping->bias)
			       : NULL;
	return mapping;
}

enum step walk__step_from(struct walk *walk, const struct rule *rule, uint64_t cfa,
			  const struct cursor *frame, struct cursor *caller)
{
	uint64_t sp = frame->registers.values[DWARF_SP];

	*caller = *frame;
	caller->interrupted = rule->kind == RULE_SIGNAL;
	caller->scanned = false;
	/* Only a signal may change stacks, and only a leaf may have popped its return address. */
	if (!caller->interrupted && (cfa < sp || (cfa == sp && !frame->interrupted)))
		return STEP_LOST;
	if (!rule__restore(rule, walk->input, cfa, &caller->registers))
		return cfa - walk->input->stack_address > walk->input->stack_bytes ? STEP_CUT
										   : STEP_LOST;
	return walk__locate(walk, caller) ? STEP_CALLER : STEP_LOST;
}

enum step walk__step(struct walk *walk, const struct rule *rule, const struct cursor *frame,
		     struct cursor *caller)
{
	uint64_t cfa;

	if (rule->kind == RULE_ROOT)
		return STEP_ROOT;
	if (rule->kind == RULE_NONE || !rule__cfa(rule, walk->input, &frame->registers, &cfa))
		return STEP_LOST;
	return walk__step_from(walk, rule, cfa, frame, caller);
}

enum step walk__step_exactly(struct walk *walk, const struct cursor *frame, struct cursor *caller)
{
	return frame->site ? walk__step(walk, &frame->site->rule, frame, caller) : STEP_LOST;
}

/* For a frame that no site names. */
static const struct frame *describe(struct address_space *space, const struct cursor *cursor,
				    uint64_t *function)
{
	struct frame frame = { .kind = WIRE__FRAME_KIND__FRAME_NATIVE };
	const struct mapping *mapping = cursor->mapping;
	struct pool *pool = space->stacks->pool;
	uint64_t address = cursor__address(cursor);
	struct range named = { 0 };

	if (!mapping) {
		frame.name = pool__string(pool, "[unknown]");
	} else if (mapping->kind == MAPPING_KERNEL) {
		frame.name = frame.library = pool__string(pool, mapping->path);
	} else if (mapping->kind == MAPPING_GENERATED) {
		if (!space->perf_map)
			space->perf_map = perf_map__new(pool, space->pid);
		if (space->perf_map)
			frame.name = perf_map__name(space->perf_map, space->root,
						    space->stacks->walks, address, &named);
		if (!frame.name)
			frame.name = pool__string(pool, "[generated code]");
		frame.kind = WIRE__FRAME_KIND__FRAME_GENERATED;
		*function = named.start;
	} else {
		frame.library = pool__string(pool, basename(mapping->path));
		frame.offset = address - mapping->start + mapping->offset;
	}
	return pool__frame(pool, &frame);
}

/* False when out of memory. */
static bool emit(struct address_space *space, const struct cursor *cursor, struct native_frame *out)
{
	const struct site *site = cursor->site;

	*out = (struct native_frame){ .pc = cursor->registers.values[DWARF_PC],
				      .sp = cursor->registers.values[DWARF_SP] };
	if (site) {
		out->frame = site->frame;
		out->object = cursor->mapping->object;
		out->function = site->bounded ? site->function.start + cursor->mapping->bias : 0;
	}
	if (!out->frame)
		out->frame = describe(space, cursor, &out->function);
	if (out->frame && cursor->scanned) {
		struct frame marked = *out->frame;

		marked.scanned = true;
		out->frame = pool__frame(space->stacks->pool, &marked);
	}
	return out->frame;
}

/*
 * Whether CFI gave a return address outside every mapping. That is either a mapping that we have
 * not heard of or assembly whose CFI is wrong, and only in the second case may we guess.
 */
static bool leads_to_new_code(struct walk *walk, const struct cursor *frame,
			      const struct cursor *caller)
{
	return frame->site && !caller->mapping && caller->registers.known >> DWARF_PC & 1 &&
	       !address_space__find(walk->space, caller->registers.values[DWARF_PC]);
}

struct unwind_result unwind__stack(struct address_space *space, const struct unwind_input *input,
				   struct native_frame *frames, size_t capacity)
{
	struct cursor cursors[2] = { { .registers.known = ~input->unknown, .interrupted = true } };
	struct cursor *frame = &cursors[0], *caller = &cursors[1], *done;
	struct unwind_result result = { 0 };
	struct walk walk;

	walk.space = space;
	walk.input = input;
	walk.trial_steps = MAX_TRIAL_STEPS;
	code__init(&walk.code, space, MAX_INSTRUCTIONS);
	space->stacks->walks++;
	memcpy(frame->registers.values, input->registers, sizeof(input->registers));
	result.unmapped = !walk__locate(&walk, frame);

	while (result.count < capacity && emit(space, frame, &frames[result.count])) {
		enum step step = walk__step_exactly(&walk, frame, caller);

		result.count++;
		result.damaged |=
			frame->site ? frame->site->damaged
				    : frame->mapping && frame->mapping->kind == MAPPING_UNREADABLE;
		if (step == STEP_LOST) {
			result.unmapped |= leads_to_new_code(&walk, frame, caller);
			step = walk__guess(&walk, frame, caller);
		}
		if (step != STEP_CALLER) {
			result.complete = step == STEP_ROOT;
			break;
		}
		frames[result.count - 1].cfa = caller->registers.values[DWARF_SP];
		done = frame;
		frame = caller;
		caller = done;
	}
	return result;
}
