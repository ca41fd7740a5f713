#include "agent/collectives/layout.h"

#include <Zydis/Zydis.h>
#include <stdbool.h>

/* The store may come this many instructions after the load. */
#define MAX_DISTANCE 4

struct access {
	ZydisRegister value, base;
	int64_t offset;
};

/* Whether the two operands of a move are a 32-bit register and a field. */
static bool read_access(const ZydisDecodedOperand *value, const ZydisDecodedOperand *field,
			struct access *out)
{
	if (value->type != ZYDIS_OPERAND_TYPE_REGISTER || value->size != 32 ||
	    field->type != ZYDIS_OPERAND_TYPE_MEMORY || field->mem.index != ZYDIS_REGISTER_NONE ||
	    field->mem.base == ZYDIS_REGISTER_RIP || field->mem.base == ZYDIS_REGISTER_RSP)
		return false;
	*out = (struct access){ value->reg.value, field->mem.base, field->mem.disp.value };
	return true;
}

static uint32_t find_field(const uint8_t *code, size_t size,
			   bool (*completes)(struct access load, struct access store))
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction instruction;
	struct access load = { 0 }, store;
	ZydisDecoder decoder;
	int64_t found = 0;
	int distance = 0;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t at = 0; at < size; at += instruction.length) {
		if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code + at, size - at, &instruction,
						       operands)))
			break;
		distance++;
		if (instruction.mnemonic != ZYDIS_MNEMONIC_MOV)
			continue;
		if (read_access(&operands[0], &operands[1], &load))
			distance = 0;
		if (!read_access(&operands[1], &operands[0], &store) || load.offset <= 0 ||
		    distance > MAX_DISTANCE || !completes(load, store))
			continue;
		if (found && found != load.offset)
			return 0;
		found = load.offset;
	}
	return (uint32_t)found;
}

static bool is_copy(struct access load, struct access store)
{
	return store.value == load.value && !store.offset;
}

static bool is_update(struct access load, struct access store)
{
	return store.base == load.base && store.offset == load.offset;
}

uint32_t layout__copied_field(const uint8_t *code, size_t size)
{
	return find_field(code, size, is_copy);
}

uint32_t layout__updated_field(const uint8_t *code, size_t size)
{
	return find_field(code, size, is_update);
}
