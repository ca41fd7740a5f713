/* batches.h - decodes a stored message for a visitor. Only for collector/store. */
#ifndef LOCKSTEP_STORE_BATCHES_H
#define LOCKSTEP_STORE_BATCHES_H

#include "collector/store/sql.h"

struct batch_visit {
	struct store *store;
	store_visitor visitor;
	void *context;
	const struct store_selection *selection; /* only store__each_batch() sets it */
};

/* A sql_visitor for a row that begins with a message. Its context is a struct batch_visit. */
int batches__visit_data(struct sql_row *row, void *context);

/*
 * No profile window that overlaps the selection starts before *out_ns. Without this bound, a query
 * for the last minute would pass over the index of the job's whole life. Returns 0 or -errno.
 */
int batches__earliest_start(struct store *store, const struct store_selection *selection,
			    uint64_t *out_ns);

#endif
