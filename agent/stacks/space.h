/* space.h - the executable mappings of one process, and the files behind them. Main thread only. */
#ifndef LOCKSTEP_SPACE_H
#define LOCKSTEP_SPACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct stacks;
struct address_space;

enum mapping_kind {
	MAPPING_FILE,      /* an ELF file or the vDSO; the only kind with an object */
	MAPPING_GENERATED, /* anonymous memory, or a file that is not ELF */
	MAPPING_KERNEL,    /* a page that the kernel lends, such as [uprobes] */
	MAPPING_UNREADABLE /* a file that is damaged or could not be opened */
};

struct mapping {
	/* As /proc/PID/maps or a perf mmap record has them. */
	uint64_t start, end, offset;
	uint64_t device; /* makedev(major, minor) */
	uint64_t inode;
	const char *path; /* "" or "//anon" if anonymous; kept without " (deleted)" */

	/* Filled in by the address space. */
	enum mapping_kind kind;
	struct object *object;
	uint64_t bias; /* the process's address less the object's */
};

/* An empty space for a process, by its id in our PID namespace. NULL when out of memory. */
struct address_space *address_space__new(struct stacks *stacks, uint32_t pid);
/* A copy for a forked child. NULL when out of memory. */
struct address_space *address_space__clone(const struct address_space *parent, uint32_t pid);
void address_space__free(struct address_space *space); /* accepts NULL */

/* Forgets every mapping, as exec does. */
void address_space__clear(struct address_space *space);
/*
 * Adds an executable mapping in place of whatever it overlaps, and opens its file at once. This
 * works after the process has exited, too. Returns the stored mapping, or NULL when out of memory.
 */
const struct mapping *address_space__add(struct address_space *space,
					 const struct mapping *mapping);

typedef void (*mapping_observer)(void *context, const struct mapping *mapping);
/*
 * Adds what /proc lists, also when the main thread has exited, and calls `added` (may be NULL) for
 * each mapping that is new. Returns 0 or -errno; -ESRCH if the process is gone.
 */
int address_space__reload(struct address_space *space, mapping_observer added, void *context);

/* Mappings are in order of address. A pointer to one is valid until the space next changes. */
size_t address_space__count(const struct address_space *space);
const struct mapping *address_space__at(const struct address_space *space, size_t index);
const struct mapping *address_space__find(const struct address_space *space, uint64_t address);

/* Reads exactly `bytes` of the live process's memory, through any of its threads. 0 or -errno. */
int address_space__read(struct address_space *space, uint64_t address, void *buffer, size_t bytes);

#endif
