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

#endif
