/*
 * stencil.h - a window that is compressed once and sent by many nodes. Compressing each copy would
 * take more of the machine than the collector does. A copy has the fields that differ from node to
 * node in an uncompressed block after the others, which makes it a few hundred bytes larger.
 */
#ifndef LOCKSTEP_TESTS_STENCIL_H
#define LOCKSTEP_TESTS_STENCIL_H

#include "tests/load/recording.h"

struct stencil {
	/* The caller may change its identity, job, times and processes between copies. */
	Wire__Batch *window;
	uint64_t samples;

	struct merger *merger;
	uint8_t *message; /* with the rest of the window */
	size_t bytes;
};

/* These return 0 or -errno. Clear a stencil whatever the first returns; the caller frees *out. */
int stencil__init(struct stencil *stencil, const struct recording *recording, uint64_t number);
int stencil__copy(const struct stencil *stencil, uint8_t **out, size_t *out_bytes);
void stencil__clear(struct stencil *stencil); /* accepts all zeros */

#endif
