/* Zydis splits the bytes into fields. Its operand decoding is several times slower, and unused. */
#include "agent/stacks/instructions.h"

#include <Zydis/Zydis.h>
#include <string.h>

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define XOR_EBP_EBP "\x31\xed"
#define XOR_RBP_RBP "\x48\x31\xed"
#define MOV_RSP_RDI "\x48\x89\xe7"

#define MOD_REGISTER 3
#define RM_SIB 4
#define RM_NO_BASE 5
#define SIB_NO_INDEX 4

/* What the reg field selects in the opcode groups that matter here. */
enum {
	GROUP1_ADD = 0,
	GROUP1_SUB = 5,
	GROUP1_CMP = 7
};
enum {
	GROUP5_CALL = 2,
	GROUP5_JUMP = 4,
	GROUP5_PUSH = 6
};

static uint8_t dwarf_number(unsigned int field, unsigned int extension)
{
	static const uint8_t numbers[] = { DWARF_RAX, DWARF_RCX, DWARF_RDX, DWARF_RBX,
					   DWARF_RSP, DWARF_RBP, DWARF_RSI, DWARF_RDI };

	return extension ? DWARF_R8 + (field & 7) : numbers[field & 7];
}

/* The register in the r/m field, or NO_REGISTER if that is memory. */
static uint8_t rm_register(const ZydisDecodedInstructionRaw *raw)
{
	return raw->modrm.mod == MOD_REGISTER ? dwarf_number(raw->modrm.rm, raw->rex.B)
					      : NO_REGISTER;
}

/* The base of a memory operand that is only a base and a displacement, or NO_REGISTER. */
static uint8_t memory_base(const ZydisDecodedInstructionRaw *raw)
{
	bool sib = raw->modrm.rm == RM_SIB;
	unsigned int base = sib ? raw->sib.base : raw->modrm.rm;

	if (raw->modrm.mod == MOD_REGISTER || (!raw->modrm.mod && base == RM_NO_BASE) ||
	    (sib && (raw->sib.index != SIB_NO_INDEX || raw->rex.X)))
		return NO_REGISTER;
	return dwarf_number(base, raw->rex.B);
}

static void set(struct instruction *out, enum effect effect, uint8_t to, uint8_t from,
		int64_t offset)
{
	out->effect = effect;
	out->to = to;
	out->from = from;
	out->offset = offset;
}

/* Instructions on whole 64-bit registers. */
static void classify_wide(const ZydisDecodedInstruction *decoded, struct instruction *out)
{
	const ZydisDecodedInstructionRaw *raw = &decoded->raw;
	uint8_t reg = dwarf_number(raw->modrm.reg, raw->rex.R), rm = rm_register(raw);
	int64_t immediate = raw->imm[0].value.s;

	switch (decoded->opcode) {
	case 0x81:
	case 0x83:
		if (raw->modrm.reg == GROUP1_ADD)
			set(out, EFFECT_SET, rm, rm, immediate);
		else if (raw->modrm.reg == GROUP1_SUB)
			set(out, EFFECT_SET, rm, rm, -immediate);
		else if (raw->modrm.reg != GROUP1_CMP)
			set(out, EFFECT_SET, rm, NO_REGISTER, 0);
		return;
	case 0x01: /* add, and, sub: into r/m */
	case 0x21:
	case 0x29:
		out->sums = decoded->opcode == 0x01;
		return set(out, EFFECT_SET, rm, NO_REGISTER, 0);
	case 0x03: /* the same into reg */
	case 0x23:
	case 0x2b:
		out->sums = decoded->opcode == 0x03;
		return set(out, EFFECT_SET, reg, NO_REGISTER, 0);
	case 0x87: /* xchg */
		return set(out, EFFECT_SET, rm == DWARF_RSP ? rm : reg, NO_REGISTER, 0);
	case 0x89: /* mov */
		if (rm != NO_REGISTER)
			return set(out, EFFECT_SET, rm, reg, 0);
		return set(out, EFFECT_STORE, memory_base(raw), reg, raw->disp.value);
	case 0x8b:
		if (rm != NO_REGISTER)
			return set(out, EFFECT_SET, reg, rm, 0);
		return set(out, EFFECT_LOAD, reg, memory_base(raw), raw->disp.value);
	case 0x8d: /* lea */
		return set(out, EFFECT_SET, reg, memory_base(raw), raw->disp.value);
	default:
		return;
	}
}

static void direct(struct instruction *out, enum effect effect, uint64_t target)
{
	out->effect = effect;
	out->destination = DESTINATION_DIRECT;
	out->target = target;
}

static void classify_group5(const ZydisDecodedInstructionRaw *raw, uint64_t next,
			    struct instruction *out)
{
	if (raw->modrm.reg == GROUP5_PUSH)
		return set(out, EFFECT_PUSH, NO_REGISTER, rm_register(raw), 0);
	if (raw->modrm.reg != GROUP5_CALL && raw->modrm.reg != GROUP5_JUMP)
		return;
	out->effect = raw->modrm.reg == GROUP5_CALL ? EFFECT_CALL : EFFECT_JUMP;
	if (!raw->modrm.mod && raw->modrm.rm == RM_NO_BASE) {
		out->destination = DESTINATION_SLOT;
		out->target = next + raw->disp.value;
	}
}

static void classify(const ZydisDecodedInstruction *decoded, uint64_t next, struct instruction *out)
{
	const ZydisDecodedInstructionRaw *raw = &decoded->raw;
	uint8_t in_opcode = dwarf_number(decoded->opcode, raw->rex.B);

	switch (decoded->opcode) {
	case 0x50 ... 0x57:
		return set(out, EFFECT_PUSH, NO_REGISTER, in_opcode, 0);
	case 0x58 ... 0x5f:
		return set(out, EFFECT_POP, in_opcode, NO_REGISTER, 0);
	case 0x68: /* push an immediate, or the flags */
	case 0x6a:
	case 0x9c:
		return set(out, EFFECT_PUSH, NO_REGISTER, NO_REGISTER, 0);
	case 0x8f: /* pop into memory, or the flags */
	case 0x9d:
		return set(out, EFFECT_POP, NO_REGISTER, NO_REGISTER, 0);
	case 0xc9:
		return set(out, EFFECT_LEAVE, DWARF_RSP, DWARF_RBP, 0);
	case 0xc2:
	case 0xc3:
		return set(out, EFFECT_RETURN, NO_REGISTER, NO_REGISTER, 0);
	case 0xc8: /* enter, int3, hlt */
	case 0xcc:
	case 0xf4:
		return set(out, EFFECT_TRAP, NO_REGISTER, NO_REGISTER, 0);
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return direct(out, EFFECT_BRANCH, next + raw->imm[0].value.s);
	case 0xe8:
		return direct(out, EFFECT_CALL, next + raw->imm[0].value.s);
	case 0xe9:
	case 0xeb:
		return direct(out, EFFECT_JUMP, next + raw->imm[0].value.s);
	case 0xff:
		return classify_group5(raw, next, out);
	default:
		if (raw->rex.W)
			classify_wide(decoded, out);
	}
}

bool instructions__decode(const uint8_t *code, size_t bytes, uint64_t address,
			  struct instruction *out)
{
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, bytes, &decoded)))
		return false;
	*out = (struct instruction){ .bytes = decoded.length,
				     .to = NO_REGISTER,
				     .from = NO_REGISTER };
	address += decoded.length;
	if (decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return true;
	if (decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT)
		classify(&decoded, address, out);
	else if (decoded.opcode_map == ZYDIS_OPCODE_MAP_0F && (decoded.opcode & 0xf0) == 0x80)
		direct(out, EFFECT_BRANCH, address + decoded.raw.imm[0].value.s);
	else if (decoded.mnemonic == ZYDIS_MNEMONIC_UD2)
		out->effect = EFFECT_TRAP;
	return true;
}

/* The length of `prefix` if the code starts with it, or 0. */
static size_t match(const uint8_t *code, size_t bytes, const char *prefix)
{
	size_t length = strlen(prefix);

	return bytes >= length && !memcmp(code, prefix, length) ? length : 0;
}

bool instructions__stub_slot(const uint8_t *code, size_t bytes, uint64_t address, uint64_t *slot)
{
	size_t skip = match(code, bytes, ENDBR64);
	struct instruction jump;

	if (!instructions__decode(code + skip, bytes - skip, address + skip, &jump) ||
	    jump.effect != EFFECT_JUMP || jump.destination != DESTINATION_SLOT)
		return false;
	*slot = jump.target;
	return true;
}

bool instructions__start_process(const uint8_t *code, size_t bytes)
{
	size_t skip = match(code, bytes, ENDBR64);

	code += skip;
	bytes -= skip;
	return match(code, bytes, XOR_EBP_EBP) || match(code, bytes, XOR_RBP_RBP) ||
	       match(code, bytes, MOV_RSP_RDI);
}

bool instructions__clear_frame_pointer(const uint8_t *code, size_t bytes)
{
	return memmem(code, bytes, XOR_EBP_EBP, strlen(XOR_EBP_EBP));
}
