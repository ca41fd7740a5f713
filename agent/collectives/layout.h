/*
 * layout.h - finds a field of a private struct from the machine code of the function that reads it,
 * which holds for whatever release and build the code came from. Pure.
 */
#ifndef LOCKSTEP_COLLECTIVE_LAYOUT_H
#define LOCKSTEP_COLLECTIVE_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

/* Each gives the offset of a 32-bit field, or 0 unless there is exactly one such field. */

/* The field that is copied to where a pointer points, as in `*out = object->field`. */
uint32_t layout__copied_field(const uint8_t *code, size_t size);
/* The field that is loaded and then stored again, as in `return field++`. */
uint32_t layout__updated_field(const uint8_t *code, size_t size);

#endif
