#include "agent/python/branches.h"

#include <Zydis/Zydis.h>
#include <stdlib.h>

#include "common/macros.h"

#define MAX_FUNCTION_BYTES (256 * 1024)

void branches__visit(struct object *object, const struct symbol *function, branch_visitor visit,
		     void *context)
{
	size_t bytes = MIN(function->size, MAX_FUNCTION_BYTES);
	uint8_t *text = bytes ? malloc(bytes) : NULL;
	ZydisDecodedInstruction instruction;
	ZydisDecoder decoder;

	if (!text || object__read(object, function->address, text, bytes))
		bytes = 0;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t at = 0; at < bytes; at += instruction.length) {
		uint64_t target;

		if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, text + at,
								bytes - at, &instruction)))
			break;
		if (!instruction.raw.imm[0].is_relative)
			continue;
		target = function->address + at + instruction.length +
			 instruction.raw.imm[0].value.s;
		if (target - function->address >= function->size)
			visit(context, target, instruction.mnemonic == ZYDIS_MNEMONIC_CALL);
	}
	free(text);
}
