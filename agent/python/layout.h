/* layout.h - where each CPython version keeps what the walker reads. 64-bit default builds only. */
#ifndef LOCKSTEP_PYTHON_LAYOUT_H
#define LOCKSTEP_PYTHON_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/python_records.h"

/* From 3.13 on, _PyRuntime starts with a table of offsets. This much of it is used. */
#define LAYOUT_PUBLISHED_BYTES 768

/* What leads from a module to its functions, in the versions whose code has no qualified name. */
struct owner_layout {
	uint16_t function_code, function_globals, function_closure, function_name, function_bytes;
	uint16_t code_constants, code_flags;
	uint16_t type_flags, type_dict, dict_keys, tuple_items;
};

/* These are private to CPython's .c files, and the same in 3.9 and 3.10. */
#define DICT_KEYS_SIZE 8
#define DICT_KEYS_COUNT 32
#define DICT_KEYS_INDICES 40
#define DICT_ENTRY_WORDS 3
#define WRAPPED_OBJECT 16 /* in a cell, a static method, a class method and a property */
#define PROPERTY_FUNCTIONS 3

/* NULL from 3.11 on. */
const struct owner_layout *layout__find_owners(unsigned minor_version);

/* Returns false for a version of Python 3 that we do not know. */
bool layout__find(unsigned minor_version, struct python_layout *out);

/*
 * Takes the offsets that may move between releases from the start of _PyRuntime, and checks ours
 * against the others. Returns false if the build is not laid out as we expect.
 */
bool layout__adopt_published(struct python_layout *layout,
			     const uint64_t published[LAYOUT_PUBLISHED_BYTES / 8]);

#endif
