/*
 * probe_site.h - where in a function a uprobe is cheap. The kernel emulates a few instructions and
 * single-steps the rest, at five times the cost. Pure functions of machine code.
 */
#ifndef LOCKSTEP_PROBE_SITE_H
#define LOCKSTEP_PROBE_SITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct probe_site {
	uint32_t offset;      /* from the function's start */
	uint32_t stack_bytes; /* by how much the stack has grown there */
	bool emulated;
};

/*
 * The first emulated instruction, if every call reaches it with its arguments intact. Otherwise the
 * function's start.
 */
struct probe_site probe_site__choose(const uint8_t *code, size_t size);

/* If the code at `address` reads as a direct jump, its target. Otherwise 0. */
uint64_t probe_site__jump_target(const uint8_t *code, size_t size, uint64_t address);
/* If it reads as a jump through a table, as in a PLT stub, the slot's address. Otherwise 0. */
uint64_t probe_site__jump_slot(const uint8_t *code, size_t size, uint64_t address);

#endif
