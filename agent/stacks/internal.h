/* internal.h - the bodies of this folder's handles, for this folder only. */
#ifndef LOCKSTEP_STACKS_INTERNAL_H
#define LOCKSTEP_STACKS_INTERNAL_H

#include "agent/stacks/image.h"
#include "agent/stacks/stacks.h"

#define LINK_CACHE_ENTRIES 1024

/* What tells one file, and one state of it, from another. */
struct file_key {
	uint64_t device, inode, bytes, modified_ns;
};

struct object {
	struct image *image;
	struct elf_file *file;
	struct origin origin; /* of the first process that mapped it */
	struct stacks *stacks;
	uint64_t mapped_device, mapped_inode; /* differ from the key's on overlayfs and btrfs */
	unsigned int holders;
	struct file_key key;
	UT_hash_handle hh;
	char path[];
};

/* A remembered answer of calls__check(). */
struct link_entry {
	uint64_t layout, return_address, callee;
	int link;
};

struct stacks {
	struct pool *pool;
	struct object *objects, *vdso;
	struct image *images;
	struct kallsyms *kallsyms;
	size_t bytes, cache_bytes, usual_cache_bytes; /* what the images take up, and the limit */
	bool has_new_images;                          /* since the last trim */
	uint64_t walks;                               /* so far */
	uint64_t layouts;                             /* numbers given out to address spaces */
	struct link_entry links[LINK_CACHE_ENTRIES];
};

struct address_space {
	struct stacks *stacks;
	VECTOR(struct mapping) mappings; /* paths are held texts of the pool */
	uint64_t layout;                 /* a new number whenever the mappings change */
	uint32_t pid, live_tid;
	struct root *root;
	struct sites derived; /* rules for code without CFI, by the process's addresses */
	struct perf_map *perf_map;
};

/* Takes fd. Returns 0 and a held object, or an error of elf_file__open(). */
int object__open(struct stacks *stacks, int fd, const struct mapping *mapping, struct root *root,
		 struct object **out);
/* An open object that is the mapping's file, held; or NULL. */
struct object *object__recall(struct stacks *stacks, const struct mapping *mapping);
/* Our own vDSO, which is every 64-bit process's too, held; or NULL. */
struct object *object__vdso(struct stacks *stacks);

/* The slow half of object__site(). */
const struct site *object__learn(struct object *object, uint64_t address);

/* NULL only when out of memory. Valid until stacks__trim(). */
static inline const struct site *object__site(struct object *object, uint64_t address)
{
	const struct site *site = sites__find(&object->image->sites, address);

	object->image->last_use = object->stacks->walks;
	return site ? site : object__learn(object, address);
}

/* Sets a new mapping's kind, object and bias. */
void mapping__attach(struct mapping *mapping, struct address_space *space);
/* Moves live_tid on to a thread that still has the process's memory. False if there is none. */
bool address_space__find_thread(struct address_space *space);

#endif
