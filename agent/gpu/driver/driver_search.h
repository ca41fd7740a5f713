/*
 * driver_search.h - finds the copies of libcuda that a process may load, before it does. A process
 * can launch microseconds after dlopen(), so only a probe placed ahead sees its first launch.
 */
#ifndef LOCKSTEP_DRIVER_SEARCH_H
#define LOCKSTEP_DRIVER_SEARCH_H

#include "agent/stacks/stacks.h"

struct driver_search {
	struct stacks *stacks;
	uint32_t pid; /* paths are followed within this process's root */
	/* May see one file several times. It holds the object if it keeps it. */
	void (*found)(void *context, struct object *driver);
	void *context;
};

/* Looks where the loader would: LD_LIBRARY_PATH, ld.so.cache and the system's folders. */
void driver_search__loader_paths(const struct driver_search *search);
/* Takes a copy of libcuda, or looks in the RUNPATH of another ELF file. 0 or -errno. */
int driver_search__file(const struct driver_search *search, const char *path);

#endif
