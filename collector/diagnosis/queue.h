/* queue.h - who waits for whom in a job that stands still, from the calls that each rank entered.
 */
#ifndef LOCKSTEP_DIAGNOSIS_QUEUE_H
#define LOCKSTEP_DIAGNOSIS_QUEUE_H

#include "collector/diagnosis/span.h"

/* The numbered calls of one communicator. */
struct queue {
	const struct communicator *communicator; /* NULL if no rank has one */
	size_t members, behind;                  /* ranks; and those of them short of `next` */
	int64_t lowest;                          /* the last call that all have entered */
	const struct call *next;                 /* the call after it, or a later one; or NULL */
	int64_t disputed;         /* the first call on which the ranks disagree, or INT64_MAX */
	const struct call *usual; /* what most of them called there; NULL without a majority */
};

/* One rank's part. Each queue is one in which that holds, or NULL. */
struct standing {
	const struct queue *behind;  /* others have entered a call that it has not */
	const struct queue *ahead;   /* it has entered one that others have not, so it waits */
	const struct queue *differs; /* it made another call than most, which is `call` */
	const struct call *call;
};

struct queues {
	struct queue *items; /* by the communicator's number */
	size_t count;
	struct standing *standings; /* by the span's ranks */
};

/* Silent ranks are left out. Returns 0 or -ENOMEM. */
int queues__init(struct queues *queues, const struct span *span);
void queues__clear(struct queues *queues);

/* The last numbered call, or NULL if there is none or later ones may have been missed. */
const struct call *position__last(const struct position *position);

#endif
