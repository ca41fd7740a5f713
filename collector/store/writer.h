/*
 * writer.h - adds messages to a store that is open for writing. Each call is all or nothing, and
 * may be one of many between store__begin() and store__commit().
 */
#ifndef LOCKSTEP_STORE_WRITER_H
#define LOCKSTEP_STORE_WRITER_H

#include "collector/store/store.h"

/*
 * Stores `data`, the encoded form of `batch`, with its identity. Returns 0, -EEXIST if it is
 * stored already, -EINVAL if it has no usable sequence number, or another -errno.
 */
int store__add(struct store *store, const Wire__Batch *batch, const void *data, size_t bytes);

/* Says that a stored capture was imported now. Retention counts its age from then. */
int store__mark_imported(struct store *store, const char *job, const char *capture,
			 uint64_t now_ns);

/* Counts a message that cannot be used, and keeps it until 100 later ones have come. */
int store__set_aside(struct store *store, const char *origin, const char *reason, const void *data,
		     size_t bytes);

#endif
