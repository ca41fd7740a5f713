/* image.h - what all copies of one file share: its indexes and the sites met so far. */
#ifndef LOCKSTEP_IMAGE_H
#define LOCKSTEP_IMAGE_H

#include "agent/stacks/eh_frame.h"
#include "agent/stacks/sites.h"
#include "agent/stacks/symbols.h"
#include "common/hash.h"

struct image_key {
	uint64_t words[2];
};

struct image {
	struct sites sites;
	uint64_t last_use; /* the number of the last walk that met it */
	struct eh_frame *eh_frame;
	struct symbols *symbols;
	struct pool *pool;
	const char *name; /* held */
	unsigned int users;
	struct image_key key;
	UT_hash_handle hh;
};

struct image *image__new(struct pool *pool, const char *name); /* NULL when out of memory */
void image__free(struct image *image);                         /* accepts NULL */
/* Drops all that can be read again. */
void image__forget(struct image *image);
size_t image__bytes(const struct image *image);

/* These read the given copy of the file. Both return NULL only when out of memory. */
const struct symbols *image__symbols(struct image *image, const struct elf_file *file,
				     const struct origin *origin);
/* Works out the site of an address that image.sites does not have. */
const struct site *image__learn(struct image *image, const struct elf_file *file,
				const struct origin *origin, uint64_t address);
/* 0 or -ENOENT. Leaves the symbols unread if CFI has the answer. */
int image__function(struct image *image, const struct elf_file *file, const struct origin *origin,
		    uint64_t address, struct range *out);

#endif
