/* A file that a tenant maps: its headers, symbols, CFI, code, MiniDebugInfo and debug link. */
#include <stdio.h>
#include <sys/stat.h>

#include "agent/gpu/driver/probe_file.h"
#include "agent/probes/probe_site.h"
#include "agent/python/interpreter.h"
#include "agent/stacks/stacks.h"
#include "tests/fuzz/fuzz.h"

#define BASE 0x10000000
#define STACK_ADDRESS 0x7ffc00000000
#define NO_PROCESS 0x7fffffff
/* Where the seeds have their code. */
#define CODE_START 0x1000
#define CODE_END 0x1240

static void seed(const char *name)
{
	static uint8_t content[1 << 15];
	char path[256];
	FILE *file;

	snprintf(path, sizeof(path), "%s/tests/stacks/%s", getenv("LOCKSTEP_BUILD") ?: "build",
		 name);
	file = fopen(path, "r");
	require(file);
	fuzz__seed(content, fread(content, 1, sizeof(content), file));
	fclose(file);
}

void target__start(void)
{
	seed("libfull.so");
	seed("libmini.so");
	seed("libplain-linked.so");
	seed("libskewed.so");
	seed("scenes");
}

static void unwind_from(struct address_space *space, uint64_t pc)
{
	const uint64_t stack[8] = { pc + 5, STACK_ADDRESS + 32, pc + 21, 0, pc - 3 };
	struct unwind_input snapshot = { .stack_address = STACK_ADDRESS,
					 .stack = stack,
					 .stack_bytes = sizeof(stack) };
	struct native_frame frames[8];

	for (size_t i = 0; i < DWARF_REGISTERS; i++)
		snapshot.registers[i] = STACK_ADDRESS;
	snapshot.registers[DWARF_PC] = pc;
	unwind__stack(space, &snapshot, frames, ARRAY_SIZE(frames));
}

static void look_into(struct object *object)
{
	uint8_t code[32];
	struct symbol symbol;

	object__build_id(object);
	object__find_section(object, ".PyRuntime", &symbol);
	object__find_symbol(object, "library_inner", &symbol);
	if (!object__find_export(object, "library_entry", &symbol) &&
	    !object__read(object, symbol.address, code, sizeof(code))) {
		require(probe_site__choose(code, sizeof(code)).offset < sizeof(code));
		probe_site__jump_target(code, sizeof(code), symbol.address);
		object__find_function(object, symbol.address, &symbol);
	}
	probe_file__free(probe_file__new(object, 0));
	if (interpreter__is_in(object))
		interpreter__free(interpreter__new(object));
}

void target__run(struct input input)
{
	const char *path = fuzz__path("lib.so");
	struct pool *pool = pool__new();
	struct stacks *stacks = stacks__new(pool, NULL);
	struct address_space *space = address_space__new(stacks, NO_PROCESS);
	const struct mapping *mapping;
	struct stat status;

	fuzz__write(path, input);
	require(!stat(path, &status));
	mapping = address_space__add(space, &(struct mapping){ BASE + CODE_START, BASE + (1 << 20),
							       CODE_START, status.st_dev,
							       status.st_ino, .path = path });
	if (mapping && mapping->object)
		look_into(mapping->object);
	for (uint64_t pc = CODE_START; pc < CODE_END; pc += 37)
		unwind_from(space, BASE + pc);
	address_space__free(space);
	stacks__free(stacks);
	pool__free(pool);
}
