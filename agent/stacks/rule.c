#include "agent/stacks/rule.h"

#include <stdlib.h>

#include "agent/stacks/expression.h"

bool rule__add_save(struct rule *rule, unsigned int target, int64_t offset)
{
	if (rule->save_count == RULE_MAX_SAVES || offset > RULE_MAX_SAVE_OFFSET ||
	    offset < -RULE_MAX_SAVE_OFFSET)
		return false;
	rule->saves[rule->save_count].target = target;
	rule->saves[rule->save_count++].offset = (int32_t)offset;
	return true;
}

void rule__release(struct rule *rule)
{
	while (rule->expressions) {
		struct expression *next = rule->expressions->next;

		free(rule->expressions);
		rule->expressions = next;
	}
	*rule = (struct rule){ 0 };
}

size_t rule__expression_bytes(const struct rule *rule)
{
	size_t bytes = 0;

	for (const struct expression *e = rule->expressions; e; e = e->next)
		bytes += sizeof(*e) + e->count * sizeof(e->operations[0]);
	return bytes;
}

bool rule__cfa(const struct rule *rule, const struct unwind_input *input,
	       const struct registers *registers, uint64_t *cfa)
{
	if (rule->cfa_register == EXPRESSION_CFA)
		return expression__evaluate(rule->expressions, input, registers, 0, cfa);
	*cfa = registers->values[rule->cfa_register] + rule->cfa_offset;
	return registers->known >> rule->cfa_register & 1;
}

static uint32_t restore_by_expressions(const struct rule *rule, const struct unwind_input *input,
				       uint64_t cfa, struct registers *registers, uint32_t known)
{
	const struct registers before = *registers;

	registers->values[DWARF_SP] = cfa;
	for (const struct expression *e = rule->expressions; e; e = e->next) {
		if (e->target == EXPRESSION_CFA)
			continue;
		if (expression__evaluate(e, input, &before, cfa, &registers->values[e->target]))
			known |= 1U << e->target;
		else
			known &= ~(1U << e->target);
	}
	return known;
}

bool rule__restore(const struct rule *rule, const struct unwind_input *input, uint64_t cfa,
		   struct registers *registers)
{
	uint32_t known = (registers->known & DWARF_CALLEE_SAVED) | 1U << DWARF_SP;
	uint64_t sp = registers->values[DWARF_SP];

	if (rule->expressions)
		known = restore_by_expressions(rule, input, cfa, registers, known);
	else
		registers->values[DWARF_SP] = cfa;

	for (size_t i = 0; i < rule->save_count; i++) {
		unsigned int target = rule->saves[i].target;
		uint64_t slot = cfa + rule->saves[i].offset;

		/* An epilogue's CFI still lists the slots, now below sp, that it has popped. */
		if (unwind_input__read(input, slot, &registers->values[target]))
			known |= 1U << target;
		else if (slot >= sp)
			known &= ~(1U << target);
	}
	registers->known = known;
	return known >> DWARF_PC & known >> DWARF_SP & 1;
}
