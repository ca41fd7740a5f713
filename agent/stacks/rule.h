/* rule.h - how to get from one frame's registers to its caller's. */
#ifndef LOCKSTEP_RULE_H
#define LOCKSTEP_RULE_H

#include <string.h>

#include "agent/stacks/unwind.h"

#define RULE_MAX_SAVES 7
#define RULE_MAX_SAVE_OFFSET ((1 << 23) - 1)
#define EXPRESSION_CFA DWARF_REGISTERS /* as a target, and as the CFA's register */

enum rule_kind {
	RULE_NONE,
	RULE_CALL,
	RULE_SIGNAL, /* the caller was interrupted, so its pc is not a return address */
	RULE_ROOT,
};

struct operation {
	uint64_t first, second;
	uint32_t offset; /* in the encoded expression, for branches */
	uint8_t code;
};

/* A DWARF expression that gives a register's place, or the CFA's value. */
struct expression {
	struct expression *next;
	uint8_t target, count;
	struct operation operations[];
};

struct rule {
	uint8_t kind, cfa_register, save_count;
	int32_t cfa_offset;
	struct {
		int32_t offset : 24; /* from the CFA */
		uint32_t target : 8;
	} saves[RULE_MAX_SAVES];
	struct expression *expressions; /* owned; the CFA's comes first */
};

struct registers {
	uint64_t values[DWARF_REGISTERS];
	uint32_t known;
};

/* Reads a word of the stack copy. */
static inline bool unwind_input__read(const struct unwind_input *input, uint64_t address,
				      uint64_t *out)
{
	uint64_t offset = address - input->stack_address;

	if (offset >= input->stack_bytes || input->stack_bytes - offset < sizeof(*out))
		return false;
	memcpy(out, (const char *)input->stack + offset, sizeof(*out));
	return true;
}

/* Notes that a register is saved at an offset from the CFA. False if that does not fit. */
bool rule__add_save(struct rule *rule, unsigned int target, int64_t offset);
void rule__release(struct rule *rule);
size_t rule__expression_bytes(const struct rule *rule);

/* False if it needs a register that is not known, or its expression fails. */
bool rule__cfa(const struct rule *rule, const struct unwind_input *input,
	       const struct registers *registers, uint64_t *cfa);
/* Turns registers into the caller's. False if the return address is out of reach. */
bool rule__restore(const struct rule *rule, const struct unwind_input *input, uint64_t cfa,
		   struct registers *registers);

#endif
