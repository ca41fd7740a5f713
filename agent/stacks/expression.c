#include "agent/stacks/expression.h"

#include <dwarf.h>

#define MAX_DEPTH 32
#define MAX_STEPS 256
#define BRANCH_BYTES 3

struct machine {
	const struct unwind_input *input;
	const struct registers *registers;
	uint64_t cfa, stack[MAX_DEPTH];
	size_t depth;
	bool failed, is_value;
};

static void push(struct machine *machine, uint64_t value)
{
	if (machine->depth == MAX_DEPTH)
		machine->failed = true;
	else
		machine->stack[machine->depth++] = value;
}

static uint64_t peek(struct machine *machine, uint64_t index)
{
	if (index < machine->depth)
		return machine->stack[machine->depth - 1 - index];
	machine->failed = true;
	return 0;
}

static uint64_t pop(struct machine *machine)
{
	uint64_t value = peek(machine, 0);

	machine->depth -= machine->depth > 0;
	return value;
}

static void push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
	if (number < DWARF_REGISTERS && machine->registers->known >> number & 1)
		push(machine, machine->registers->values[number] + offset);
	else
		machine->failed = true;
}

static void dereference(struct machine *machine, uint64_t bytes)
{
	uint64_t value = 0;

	machine->failed |= !unwind_input__read(machine->input, pop(machine), &value);
	push(machine, bytes < sizeof(value) ? value & ((1ULL << 8 * bytes) - 1) : value);
}

static uint64_t combine(struct machine *machine, uint8_t code)
{
	uint64_t b = pop(machine), a = pop(machine);

	switch (code) {
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_div:
		if (!b)
			break;
		return (int64_t)b == -1 ? -a : (uint64_t)((int64_t)a / (int64_t)b);
	case DW_OP_mod:
		if (!b)
			break;
		return a % b;
	case DW_OP_shl:
		return b < 64 ? a << b : 0;
	case DW_OP_shr:
		return b < 64 ? a >> b : 0;
	case DW_OP_shra:
		return (int64_t)a >> (b < 64 ? b : 63);
	case DW_OP_eq:
		return a == b;
	case DW_OP_ne:
		return a != b;
	case DW_OP_lt:
		return (int64_t)a < (int64_t)b;
	case DW_OP_le:
		return (int64_t)a <= (int64_t)b;
	case DW_OP_gt:
		return (int64_t)a > (int64_t)b;
	case DW_OP_ge:
		return (int64_t)a >= (int64_t)b;
	default:
		break;
	}
	machine->failed = true;
	return 0;
}

/* Moves the top value below the next count - 1. */
static void rotate(struct machine *machine, size_t count)
{
	uint64_t top = peek(machine, 0), *first;

	if (count > machine->depth) {
		machine->failed = true;
		return;
	}
	first = machine->stack + machine->depth - count;
	memmove(first + 1, first, (count - 1) * sizeof(*first));
	*first = top;
}

static void execute(struct machine *machine, const struct operation *op)
{
	uint64_t top;

	switch (op->code) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return push(machine, op->code - DW_OP_lit0);
	case DW_OP_const1u ... DW_OP_consts:
		return push(machine, op->first);
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(machine, op->code - DW_OP_breg0, op->first);
	case DW_OP_bregx:
		return push_register(machine, op->first, op->second);
	case DW_OP_regx:
		machine->is_value = true;
		return push_register(machine, op->first, 0);
	case DW_OP_stack_value:
		machine->is_value = true;
		return;
	case DW_OP_call_frame_cfa:
		return push(machine, machine->cfa);
	case DW_OP_deref:
		return dereference(machine, sizeof(uint64_t));
	case DW_OP_deref_size:
		return dereference(machine, op->first);
	case DW_OP_dup:
		return push(machine, peek(machine, 0));
	case DW_OP_over:
		return push(machine, peek(machine, 1));
	case DW_OP_pick:
		return push(machine, peek(machine, op->first));
	case DW_OP_drop:
		pop(machine);
		return;
	case DW_OP_swap:
		return rotate(machine, 2);
	case DW_OP_rot:
		return rotate(machine, 3);
	case DW_OP_plus_uconst:
		return push(machine, pop(machine) + op->first);
	case DW_OP_neg:
		return push(machine, -pop(machine));
	case DW_OP_not:
		return push(machine, ~pop(machine));
	case DW_OP_abs:
		top = pop(machine);
		return push(machine, (int64_t)top < 0 ? -top : top);
	case DW_OP_nop:
		return;
	default:
		return push(machine, combine(machine, op->code));
	}
}

/* The index of a branch's target; past the last operation if that is where it leads. */
static size_t branch_target(const struct expression *expression, const struct operation *branch)
{
	uint32_t offset = branch->offset + BRANCH_BYTES + (int16_t)branch->first;
	size_t index = 0;

	while (index < expression->count && expression->operations[index].offset != offset)
		index++;
	return index;
}

bool expression__evaluate(const struct expression *expression, const struct unwind_input *input,
			  const struct registers *registers, uint64_t cfa, uint64_t *out)
{
	struct machine machine = { .input = input, .registers = registers, .cfa = cfa };

	for (size_t next = 0, steps = 0; next < expression->count; steps++) {
		const struct operation *op = &expression->operations[next++];

		if (op->code != DW_OP_skip && op->code != DW_OP_bra)
			execute(&machine, op);
		else if (op->code == DW_OP_skip || pop(&machine))
			next = branch_target(expression, op);
		if (machine.failed || steps == MAX_STEPS)
			return false;
	}
	if (!machine.is_value && expression->target != EXPRESSION_CFA)
		dereference(&machine, sizeof(uint64_t));
	*out = pop(&machine);
	return !machine.failed;
}
