/*
 * eh_frame.h - finds one function's CFI in a file. The search table stays on disk, so a file with
 * millions of rows costs no memory. Only a file without that table gets one of ours.
 */
#ifndef LOCKSTEP_EH_FRAME_H
#define LOCKSTEP_EH_FRAME_H

#include "agent/stacks/elf_file.h"
#include "agent/stacks/range.h"

struct eh_frame;

/* A .eh_frame section of its own for one function: the CIE, the FDE and an end mark. */
struct excerpt {
	uint8_t *data;
	size_t bytes;
	uint64_t address; /* where the section would have to be for the FDE to stay in place */
	struct range function;
};

struct eh_frame *eh_frame__new(const struct elf_file *file); /* NULL when out of memory */
void eh_frame__free(struct eh_frame *index);                 /* accepts NULL */
size_t eh_frame__bytes(const struct eh_frame *index);

/*
 * Returns 0, and the caller frees out->data; or -ENOENT, and out->function is the gap between
 * functions; or -EBADMSG or -ENOMEM. `file` is any copy of the indexed file.
 */
int eh_frame__find(const struct eh_frame *index, const struct elf_file *file, uint64_t address,
		   struct excerpt *out);

#endif
