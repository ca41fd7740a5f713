/* collectives.h - a job's collective calls and their time on the device, summed by communicator. */
#ifndef LOCKSTEP_ANALYSIS_COLLECTIVES_H
#define LOCKSTEP_ANALYSIS_COLLECTIVES_H

#include "collector/analysis/table.h"
#include "common/collective.h"
#include "common/wire.pb-c.h"

/* One operation on one communicator, over all the ranks that were read. */
struct collective_sum {
	char operation[COLLECTIVE_WORD_BYTES];
	struct collective_detail detail; /* only its backend, communicator and size apply */
	double calls, bytes;             /* estimates, if the calls were sampled */
	/* Of the kernels that were timed. */
	double kernels, time_ns, moved_bytes, bus_bytes;
};

/* Parses each text only once, into a table that starts as all zeros. NULL when out of memory. */
const struct collective_detail *collective_details__get(struct table *details, const char *text);

/* Adds a KIND_COLLECTIVE or KIND_TRANSFER to a table of struct collective_sum. 0 or -ENOMEM. */
int collective_sums__add(struct table *sums, struct table *details, const Wire__Batch *batch,
			 const Wire__Total *total);
void collective_sums__sort(struct table *sums); /* the most time first, then the most bytes */

#endif
