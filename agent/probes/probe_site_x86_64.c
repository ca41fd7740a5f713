#include "agent/probes/probe_site.h"

#include <string.h>

#define MAX_PROLOGUE_BYTES 64
#define MAX_INSTRUCTION_BYTES 15
#define MAX_STACK_BYTES 1016

#define REX_W 8
#define REX_R 4
#define REX_B 1

static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };

static int32_t read_int32(const uint8_t *code)
{
	int32_t value;

	memcpy(&value, code, sizeof(value));
	return value;
}

static bool is_rex(uint8_t byte)
{
	return (byte & 0xf0) == 0x40;
}

/* push, nop, call, jmp and conditional jumps: see arch/x86/kernel/uprobes.c. */
static bool is_emulated(const uint8_t *code)
{
	if (code[0] == 0x41)
		return (code[1] & 0xf8) == 0x50;
	if (code[0] == 0x0f)
		return (code[1] & 0xf0) == 0x80;
	return (code[0] & 0xf8) == 0x50 || (code[0] & 0xf0) == 0x70 || code[0] == 0x90 ||
	       code[0] == 0xe8 || code[0] == 0xe9 || code[0] == 0xeb;
}

/* rax, r10 and r11 carry no argument, and the caller expects nothing of them. */
static bool is_scratch(unsigned int reg)
{
	return reg == 0 || reg == 10 || reg == 11;
}

/* The length of a ModRM byte with its SIB byte and displacement. */
static size_t operand_bytes(const uint8_t *modrm)
{
	unsigned int mod = modrm[0] >> 6;
	bool sib = (modrm[0] & 7) == 4;
	unsigned int base = modrm[sib] & 7;

	if (mod == 3)
		return 1;
	if (mod == 1)
		return 2 + sib;
	return 1 + sib + (mod == 2 || base == 5 ? 4 : 0);
}

/* The length of an instruction that neither branches nor changes an argument, or else 0. */
static size_t harmless_bytes(const uint8_t *code, int64_t *stack_bytes)
{
	unsigned int rex = is_rex(code[0]) ? code[0] : 0;
	const uint8_t *opcode = code + !!rex;
	unsigned int operation = (opcode[1] >> 3) & 7;
	unsigned int reg = operation | (rex & REX_R ? 8 : 0);
	unsigned int rm = (opcode[1] & 7) | (rex & REX_B ? 8 : 0);
	size_t bytes = !!rex + 1 + operand_bytes(opcode + 1);

	if (!memcmp(code, endbr64, sizeof(endbr64)))
		return sizeof(endbr64);
	switch (opcode[0]) {
	case 0x38 ... 0x3b: /* cmp */
	case 0x84 ... 0x85: /* test */
		return bytes;
	case 0x80:
	case 0x81:
	case 0x83:
		bytes += opcode[0] == 0x81 ? 4 : 1;
		if (operation == 7) /* cmp with a constant */
			return bytes;
		if (opcode[0] == 0x80 || rex != (0x40 | REX_W) || opcode[1] != 0xec)
			return 0;
		/* sub from rsp */
		*stack_bytes += opcode[0] == 0x81 ? read_int32(opcode + 2) : (int8_t)opcode[2];
		return bytes;
	case 0x89: /* mov from a register */
		return opcode[1] >> 6 == 3 && is_scratch(rm) ? bytes : 0;
	case 0x8b: /* mov to a register */
	case 0x8d: /* lea */
		return is_scratch(reg) ? bytes : 0;
	default:
		return 0;
	}
}

struct probe_site probe_site__choose(const uint8_t *code, size_t size)
{
	uint8_t padded[MAX_PROLOGUE_BYTES + MAX_INSTRUCTION_BYTES] = {};
	int64_t stack_bytes = 0;

	if (size > MAX_PROLOGUE_BYTES)
		size = MAX_PROLOGUE_BYTES;
	memcpy(padded, code, size);
	for (size_t offset = 0; offset < size;) {
		size_t bytes;

		if (is_emulated(padded + offset))
			return (struct probe_site){ offset, stack_bytes, true };
		bytes = harmless_bytes(padded + offset, &stack_bytes);
		if (!bytes || stack_bytes < 0 || stack_bytes > MAX_STACK_BYTES)
			break;
		offset += bytes;
	}
	return (struct probe_site){};
}

uint64_t probe_site__jump_target(const uint8_t *code, size_t size, uint64_t address)
{
	if (size >= 5 && code[0] == 0xe9)
		return address + 5 + read_int32(code + 1);
	/* Two bytes match by chance too often, unless they end the function. */
	if (size == 2 && code[0] == 0xeb)
		return address + 2 + (int8_t)code[1];
	return 0;
}

uint64_t probe_site__jump_slot(const uint8_t *code, size_t size, uint64_t address)
{
	size_t at = 0;

	if (size >= sizeof(endbr64) && !memcmp(code, endbr64, sizeof(endbr64)))
		at = sizeof(endbr64);
	if (at < size && code[at] == 0xf2) /* bnd */
		at++;
	if (size < at + 6 || code[at] != 0xff || code[at + 1] != 0x25)
		return 0;
	return address + at + 6 + read_int32(code + at + 2);
}
