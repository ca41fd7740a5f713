/*
 * object.h - one ELF file that a process maps. Processes that map the same file share its object,
 * and copies of a file share their caches. It is valid as long as a mapping has it, or between
 * object__hold() and object__drop(). Main thread only.
 *
 * An "address" here is a virtual address as the file gives it: add the mapping's bias to get the
 * process's. The file is only ever read with pread(), so whatever is done to it cannot hurt us.
 */
#ifndef LOCKSTEP_OBJECT_H
#define LOCKSTEP_OBJECT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct object;

struct symbol {
	uint64_t address, size;
};

void object__hold(struct object *object);
void object__drop(struct object *object); /* accepts NULL */

/* Read-only, and owned by the object. /proc/self/fd/N names the file even once it is deleted. */
int object__fd(const struct object *object);
const char *object__name(const struct object *object);     /* base name */
const char *object__build_id(const struct object *object); /* in hex; "" without one */

/*
 * Finds a defined function or variable by its mangled name, without a version. 0 or -ENOENT.
 * The first looks only at exported symbols and takes microseconds; the second goes on to read the
 * whole symbol table, the separate debug file and MiniDebugInfo.
 */
int object__find_export(struct object *object, const char *name, struct symbol *out);
int object__find_symbol(struct object *object, const char *name, struct symbol *out);
/* The bounds of the function around an address, by CFI or else by symbol. 0 or -ENOENT. */
int object__find_function(struct object *object, uint64_t address, struct symbol *out);
/* The address and size of a section, such as ".PyRuntime". 0 or -ENOENT. */
int object__find_section(struct object *object, const char *name, struct symbol *out);

/* Both return 0, or -ENOENT if no segment has the place in the file. */
int object__address_to_offset(const struct object *object, uint64_t address, uint64_t *offset);
int object__offset_to_address(const struct object *object, uint64_t offset, uint64_t *address);
/* Reads exactly `bytes` of the file's contents at an address. 0 or -errno. */
int object__read(const struct object *object, uint64_t address, void *buffer, size_t bytes);

#endif
