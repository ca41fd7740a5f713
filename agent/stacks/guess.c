/*
 * Steps without CFI, from the surest means to the least: the function's own epilogue, its frame
 * pointer, and a scan of the stack. A truncated stack is better than a wrong one.
 */
#include "agent/stacks/epilogue.h"
#include "agent/stacks/walk.h"

#define WORD sizeof(uint64_t)
#define MAX_DERIVED_RULES 4096
#define MAX_NESTED_SCANS 2
#define CHECKED_LINKS 4 /* above a scanned frame: stale frames come in chains */
#define ROOT_STACK_BYTES 512
#define ROOT_CODE_BYTES 24

static const struct rule frame_pointer_rule = {
	.kind = RULE_CALL,
	.cfa_register = DWARF_FP,
	.cfa_offset = 2 * WORD,
	.save_count = 2,
	.saves = { { -8, DWARF_PC }, { -16, DWARF_FP } },
};

static const struct rule return_address_rule = {
	.kind = RULE_CALL,
	.cfa_register = DWARF_SP,
	.cfa_offset = WORD,
	.save_count = 1,
	.saves = { { -8, DWARF_PC } },
};

static enum step guess(struct walk *walk, const struct cursor *frame, struct cursor *caller,
		       int scans);

static struct callee callee_of(const struct cursor *frame)
{
	const struct mapping *mapping = frame->mapping;
	struct range range;

	/* The uprobe page runs an instruction of any function, and stands in for any return. */
	if (!mapping || mapping->kind == MAPPING_KERNEL)
		return (struct callee){ RANGE_ALL, false };
	range = (struct range){ mapping->start, mapping->end };
	if (!frame->site)
		return (struct callee){ range, false };
	range = (struct range){ range.start - mapping->bias, range.end - mapping->bias };
	range = range__intersect(range, frame->site->function);
	return (struct callee){ { range.start + mapping->bias, range.end + mapping->bias },
				frame->site->bounded };
}

static enum link link_of(struct walk *walk, const struct cursor *frame, const struct cursor *caller)
{
	struct callee callee = callee_of(frame);

	/* No call leads to a signal handler, nor from an interrupted function to its signal. */
	if (caller->interrupted || (caller->site && caller->site->rule.kind == RULE_SIGNAL))
		return LINK_POSSIBLE;
	return calls__check(&walk->code, caller->registers.values[DWARF_PC], &callee);
}

static enum step try_rule(struct walk *walk, const struct rule *rule, const struct cursor *frame,
			  struct cursor *caller)
{
	enum step step = walk__step(walk, rule, frame, caller);

	if (step != STEP_CALLER)
		return step;
	/* A frame pointer points just below the return address. */
	caller->scanned =
		!(frame->registers.known >> DWARF_FP & 1) ||
		caller->registers.values[DWARF_SP] != frame->registers.values[DWARF_FP] + 2 * WORD;
	return link_of(walk, frame, caller) >= LINK_POSSIBLE ? STEP_CALLER : STEP_LOST;
}

static enum step by_epilogue(struct walk *walk, const struct cursor *frame, struct cursor *caller)
{
	uint64_t pc = frame->registers.values[DWARF_PC];
	struct sites *derived = &walk->space->derived;
	struct site *known = sites__find(derived, pc), site = { .range.start = pc };
	enum step step = known ? try_rule(walk, &known->rule, frame, caller) : STEP_LOST;
	struct callee callee;

	/* A rule that stops working may be for generated code that has since been replaced. */
	if (step != STEP_LOST || (known && (frame->site || known->rule.kind == RULE_NONE)) ||
	    !walk->code.budget)
		return step;
	callee = callee_of(frame);
	site.range.end = epilogue__derive(&walk->code, pc, callee.range.end, &site.rule);
	if (known || derived->sorted.count >= MAX_DERIVED_RULES)
		sites__clear(derived);
	step = try_rule(walk, &site.rule, frame, caller);
	if (step == STEP_LOST && !frame->site)
		site.rule.kind = RULE_NONE;
	sites__add(derived, pc, &site);
	return step;
}

/* Where the walk from a guessed frame ends: STEP_ROOT, STEP_CUT or STEP_LOST. */
static enum step outcome(struct walk *walk, struct cursor frame, int scans)
{
	for (int depth = 0; walk->trial_steps; depth++) {
		struct cursor caller;
		enum step step = walk__step_exactly(walk, &frame, &caller);

		walk->trial_steps--;
		if (step == STEP_CALLER && depth < CHECKED_LINKS &&
		    link_of(walk, &frame, &caller) < LINK_POSSIBLE)
			return STEP_LOST;
		/* Wrong registers make good CFI fail; guessing on would only hide that. */
		if (step == STEP_LOST && (!frame.site || frame.site->rule.kind == RULE_NONE ||
					  !(frame.registers.known >> DWARF_FP & 1)))
			step = guess(walk, &frame, &caller, scans);
		if (step != STEP_CALLER)
			return step;
		frame = caller;
	}
	return STEP_LOST;
}

/*
 * Finds registers with which a scanned caller unwinds to the root. The callee may have put them to
 * its own use, and will then have pushed the frame pointer just below the return address.
 */
static bool mend_registers(struct walk *walk, struct cursor *caller, int scans)
{
	struct registers *registers = &caller->registers;
	uint64_t sp = registers->values[DWARF_SP], *fp = &registers->values[DWARF_FP];

	registers->known = (registers->known & ~DWARF_CALLEE_SAVED) | 1U << DWARF_FP;
	for (size_t i = 0; i < RULE_MAX_SAVES; i++)
		if (unwind_input__read(walk->input, sp - (i + 2) * WORD, fp) && *fp >= sp &&
		    *fp - walk->input->stack_address < walk->input->stack_bytes &&
		    outcome(walk, *caller, scans) == STEP_ROOT)
			return true;
	registers->known &= ~DWARF_CALLEE_SAVED;
	return outcome(walk, *caller, scans) == STEP_ROOT;
}

/* Takes the word below `cfa` for the return address. */
static bool try_slot(struct walk *walk, const struct cursor *frame, uint64_t cfa,
		     struct cursor *caller, int scans)
{
	const struct rule *rule = &return_address_rule;
	struct cursor mended;
	enum link link;
	enum step end;

	/* CFI that only lacks its CFA's register still says where the others are saved. */
	if (frame->site && frame->site->rule.kind == RULE_CALL && !frame->site->rule.expressions &&
	    !(frame->registers.known >> frame->site->rule.cfa_register & 1))
		rule = &frame->site->rule;
	if (walk__step_from(walk, rule, cfa, frame, caller) != STEP_CALLER)
		return false;
	caller->scanned = true;
	link = link_of(walk, frame, caller);
	if (link < LINK_POSSIBLE)
		return false;
	end = outcome(walk, *caller, scans);
	if (end == STEP_ROOT)
		return true;
	mended = *caller;
	if (rule == &return_address_rule && mend_registers(walk, &mended, scans)) {
		*caller = mended;
		return true;
	}
	return end == STEP_CUT && link == LINK_CERTAIN;
}

static enum step by_scanning(struct walk *walk, const struct cursor *frame, struct cursor *caller,
			     int scans)
{
	uint64_t word;

	for (uint64_t slot = frame->registers.values[DWARF_SP];
	     walk->trial_steps && unwind_input__read(walk->input, slot, &word); slot += WORD) {
		if (!address_space__find(walk->space, word - 1))
			continue;
		walk->trial_steps--;
		if (try_slot(walk, frame, slot + WORD, caller, scans))
			return STEP_CALLER;
	}
	return STEP_LOST;
}

/* A thread's first function clears the frame pointer and calls, at the very top of the stack. */
static bool starts_thread(struct walk *walk, const struct cursor *frame)
{
	const struct registers *registers = &frame->registers;
	uint64_t top = walk->input->stack_address + walk->input->stack_bytes;
	size_t bytes = ROOT_CODE_BYTES;
	const uint8_t *code;

	if (frame->interrupted || !(registers->known >> DWARF_FP & 1) ||
	    registers->values[DWARF_FP] || top - registers->values[DWARF_SP] > ROOT_STACK_BYTES)
		return false;
	code = code__read(&walk->code, registers->values[DWARF_PC] - bytes, &bytes);
	return code && instructions__clear_frame_pointer(code, bytes);
}

static enum step guess(struct walk *walk, const struct cursor *frame, struct cursor *caller,
		       int scans)
{
	bool lent = !frame->mapping || frame->mapping->kind == MAPPING_KERNEL;
	enum step step = lent ? STEP_LOST : by_epilogue(walk, frame, caller);

	if (step == STEP_CALLER)
		return step;
	if (starts_thread(walk, frame))
		return STEP_ROOT;
	if (step == STEP_CUT)
		return step;
	/*
	 * A leaf may not have set the frame pointer, which then skips its caller. Unless the call
	 * rules that out, the scan decides, since it meets the nearer return address first.
	 */
	if (try_rule(walk, &frame_pointer_rule, frame, caller) == STEP_CALLER &&
	    (!frame->interrupted || link_of(walk, frame, caller) == LINK_CERTAIN))
		return STEP_CALLER;
	if (!scans || by_scanning(walk, frame, caller, scans - 1) != STEP_CALLER)
		return STEP_LOST;
	if (frame->registers.known >> DWARF_FP & 1 &&
	    caller->registers.values[DWARF_SP] == frame->registers.values[DWARF_FP] + 2 * WORD)
		return try_rule(walk, &frame_pointer_rule, frame, caller);
	return STEP_CALLER;
}

enum step walk__guess(struct walk *walk, const struct cursor *frame, struct cursor *caller)
{
	return guess(walk, frame, caller, 1 + MAX_NESTED_SCANS);
}
