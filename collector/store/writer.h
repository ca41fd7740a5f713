/*
 * writer.h - adds messages to a store that is open for writing. A call is a transaction of its own,
 * or one of many between store__begin() and store__commit(); after a failure there, roll back.
 */
#ifndef LOCKSTEP_STORE_WRITER_H
#define LOCKSTEP_STORE_WRITER_H

#include "collector/store/store.h"

/*
 * Stores `data`, the encoded form of `batch`, with its identity. Returns 0, -EEXIST if it is
 * stored already, -EINVAL if there is a store__objection(), or another -errno.
 */
int store__add(struct store *store, const Wire__Batch *batch, const void *data, size_t bytes);

struct store_input {
	const Wire__Batch *batch;
	const void *data;
	size_t bytes;
};

/*
 * Stores those that are not stored yet, and returns their number or -errno. As a transaction of its
 * own it does not wait for a writer's turn, so the collectors of a shared store add side by side.
 */
int store__add_all(struct store *store, const struct store_input *messages, size_t count);
/* Why the batch can never be stored, as a static text; or NULL. */
const char *store__objection(const Wire__Batch *batch);

/* Says that a stored capture was imported now. Retention counts its age from then. */
int store__mark_imported(struct store *store, const char *job, const char *capture,
			 uint64_t now_ns);

/* Counts a message that cannot be used, and keeps it until 100 later ones have come. */
int store__set_aside(struct store *store, const char *origin, const char *reason, const void *data,
		     size_t bytes);

#endif
