#include "agent/stacks/code.h"

#include "agent/stacks/internal.h"

void code__init(struct code *code, struct address_space *space, size_t budget)
{
	code->space = space;
	code->budget = budget;
	code->window = (struct range){ 0 };
}

static void fill(struct code *code, uint64_t address)
{
	const struct mapping *mapping = address_space__find(code->space, address);
	ssize_t bytes = mapping ? (ssize_t)MIN(CODE_WINDOW_BYTES, mapping->end - address) : 0;

	/* The file has none of the breakpoints that uprobes put in memory, and outlives an exit. */
	if (mapping && mapping->object)
		bytes = elf_file__read_some(mapping->object->file, address - mapping->bias,
					    code->bytes, bytes);
	else if (mapping && address_space__read(code->space, address, code->bytes, bytes))
		bytes = 0;
	code->window = (struct range){ address, address + MAX(bytes, 0) };
}

const uint8_t *code__read(struct code *code, uint64_t address, size_t *bytes)
{
	if (!range__has(code->window, address) || code->window.end - address < *bytes)
		fill(code, address);
	*bytes = MIN(*bytes, code->window.end - address);
	return *bytes ? code->bytes + (address - code->window.start) : NULL;
}

bool code__decode(struct code *code, uint64_t address, struct instruction *out)
{
	size_t bytes = INSTRUCTION_MAX_BYTES;
	const uint8_t *at;

	if (!code->budget)
		return false;
	code->budget--;
	at = code__read(code, address, &bytes);
	return at && instructions__decode(at, bytes, address, out);
}
