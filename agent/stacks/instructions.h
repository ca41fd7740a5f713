/* instructions.h - what machine code does to the stack and to control, whatever the machine. */
#ifndef LOCKSTEP_INSTRUCTIONS_H
#define LOCKSTEP_INSTRUCTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/stacks/registers_x86_64.h"

#define INSTRUCTION_MAX_BYTES 15
#define PLT_STUB_BYTES 16
#define NO_REGISTER 0xff

/* `to` and `from` are DWARF numbers, or NO_REGISTER for anything else. */
enum effect {
	EFFECT_NONE,
	EFFECT_SET,   /* to = from + offset */
	EFFECT_LOAD,  /* to = *(from + offset) */
	EFFECT_STORE, /* *(to + offset) = from */
	EFFECT_PUSH,  /* from */
	EFFECT_POP,   /* to */
	EFFECT_LEAVE, /* sp = fp, then pop fp */
	EFFECT_CALL,
	EFFECT_JUMP,
	EFFECT_BRANCH, /* a jump on a condition */
	EFFECT_RETURN,
	EFFECT_TRAP,
};

enum destination {
	DESTINATION_COMPUTED,
	DESTINATION_DIRECT, /* target */
	DESTINATION_SLOT,   /* the word at target */
};

struct instruction {
	uint8_t bytes, effect, to, from, destination;
	bool sums; /* adds two registers, as before the jump of a switch */
	int64_t offset;
	uint64_t target;
};

/* False if the bytes are not an instruction. */
bool instructions__decode(const uint8_t *code, size_t bytes, uint64_t address,
			  struct instruction *out);
/* Whether this is a stub that only jumps through a slot, and the slot's address. */
bool instructions__stub_slot(const uint8_t *code, size_t bytes, uint64_t address, uint64_t *slot);
/* Whether code begins as a process's first function does. */
bool instructions__start_process(const uint8_t *code, size_t bytes);
/* Whether code clears the frame pointer, as the ABI asks of a thread's first function. */
bool instructions__clear_frame_pointer(const uint8_t *code, size_t bytes);

#endif
