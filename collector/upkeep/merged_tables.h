/* merged_tables.h - the strings, frames, stacks, processes and threads of many batches, as one's.
 */
#ifndef LOCKSTEP_MERGED_TABLES_H
#define LOCKSTEP_MERGED_TABLES_H

#include "collector/analysis/table.h"
#include "common/wire.pb-c.h"

struct merged_tables {
	struct table strings, frames, stacks, processes, threads;
	size_t bytes; /* about what they take in a message */
	int err;      /* -ENOMEM once an entry could not be added; its index was then 0 */

	const Wire__Batch *batch;
	/* For each entry of the batch: its index here plus one, or 0 until it is needed. */
	uint32_t *string_numbers, *frame_numbers, *stack_numbers, *thread_numbers;
	uint32_t *scratch;
	char **texts;
};

/* Clear the tables whatever this returns: 0 or -ENOMEM. */
int merged_tables__init(struct merged_tables *tables);
void merged_tables__clear(struct merged_tables *tables);

/* Makes the next three turn this batch's indexes into the tables' own. Returns 0 or -ENOMEM. */
int merged_tables__enter(struct merged_tables *tables, const Wire__Batch *batch);
uint32_t merged_tables__string(struct merged_tables *tables, uint32_t index);
uint32_t merged_tables__thread(struct merged_tables *tables, uint32_t index);
/* In place, up to TABLE_KEYS_AT_ONCE. */
void merged_tables__stacks(struct merged_tables *tables, uint32_t *indexes, size_t count);

/* Points the batch at the tables, until they change. Returns 0 or -ENOMEM. */
int merged_tables__export(struct merged_tables *tables, Wire__Batch *batch);

#endif
