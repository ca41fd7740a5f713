/* layout.h - where each CPython version keeps what the walker reads. 64-bit default builds only. */
#ifndef LOCKSTEP_PYTHON_LAYOUT_H
#define LOCKSTEP_PYTHON_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/python_records.h"

/* From 3.13 on, _PyRuntime starts with a table of offsets. This much of it is used. */
#define LAYOUT_PUBLISHED_BYTES 768

/* Returns false for a version of Python 3 that we do not know. */
bool layout__find(unsigned minor_version, struct python_layout *out);

/*
 * Takes the offsets that may move between releases from the start of _PyRuntime, and checks ours
 * against the others. Returns false if the build is not laid out as we expect.
 */
bool layout__adopt_published(struct python_layout *layout,
			     const uint64_t published[LAYOUT_PUBLISHED_BYTES / 8]);

#endif
