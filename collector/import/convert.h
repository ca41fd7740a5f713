/* convert.h - turns a draft that has its rank into the chunks of a capture. */
#ifndef LOCKSTEP_IMPORT_CONVERT_H
#define LOCKSTEP_IMPORT_CONVERT_H

#include "collector/import/chunker.h"

/*
 * The first chunk holds nothing but the KIND_IMPORTED event. `warning` may be NULL.
 * Returns 0 or -errno.
 */
int draft__convert(const struct draft *draft, const char *job, const char *warning, chunk_sink sink,
		   void *context);

#endif
