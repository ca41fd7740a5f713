#include "collector/diagnosis/queue.h"

#include <errno.h>
#include <string.h>

#include "common/macros.h"

/* The ranks' calls with one number in one communicator, counted by Boyer and Moore's vote. */
struct ballot {
	const struct call *leader;
	size_t lead, votes, agreeing;
};

const struct call *position__last(const struct position *position)
{
	if (position->gap || !position->communicator->name[0])
		return NULL;
	for (size_t at = position->calls.count; at > 0; at--)
		if (position->calls.items[at - 1].sequence >= 0)
			return &position->calls.items[at - 1];
	return NULL;
}

/* Only for these must all ranks give one size. */
static bool are_alike(const struct call *a, const struct call *b)
{
	return a->operation == b->operation &&
	       (a->bytes == b->bytes || !a->bytes || !b->bytes ||
		(strcmp(a->operation, "AllReduce") != 0 && strcmp(a->operation, "Broadcast") != 0 &&
		 strcmp(a->operation, "Reduce") != 0));
}

enum pass {
	ELECT,
	COUNT,
	FIND_DISPUTES,
	PLACE_RANKS,
	PASSES
};

static void vote(struct ballot *ballot, const struct call *call)
{
	if (!ballot->lead)
		ballot->leader = call;
	if (are_alike(ballot->leader, call))
		ballot->lead++;
	else
		ballot->lead--;
	ballot->votes++;
}

static int visit_call(struct table *ballots, enum pass pass, struct queue *queue,
		      const struct call *call, struct standing *standing)
{
	int64_t key[] = { queue->communicator->number, call->sequence };
	struct ballot *ballot = table__get(ballots, key, sizeof(key));

	if (!ballot)
		return -ENOMEM;
	if (pass == ELECT)
		vote(ballot, call);
	if (pass == COUNT)
		ballot->agreeing += are_alike(ballot->leader, call);
	if (pass == FIND_DISPUTES && ballot->agreeing < ballot->votes &&
	    call->sequence < queue->disputed) {
		queue->disputed = call->sequence;
		queue->usual = 2 * ballot->agreeing > ballot->votes ? ballot->leader : NULL;
	}
	if (pass == FIND_DISPUTES && call->sequence > queue->lowest &&
	    (!queue->next || call->sequence < queue->next->sequence))
		queue->next = call;
	if (pass == PLACE_RANKS && call->sequence == queue->disputed &&
	    (!queue->usual || !are_alike(queue->usual, call))) {
		standing->differs = queue;
		standing->call = call;
	}
	return 0;
}

static int visit_position(struct queues *queues, struct table *ballots, enum pass pass,
			  const struct position *position, struct standing *standing)
{
	struct queue *queue = &queues->items[position->communicator->number];
	const struct call *last = position__last(position);
	int err = 0;

	if (!last)
		return 0;
	if (!queue->communicator)
		*queue = (struct queue){ .communicator = position->communicator,
					 .lowest = INT64_MAX,
					 .disputed = INT64_MAX };
	if (pass == ELECT) {
		queue->members++;
		queue->lowest = MIN(queue->lowest, last->sequence);
	}
	if (pass == PLACE_RANKS && last->sequence > queue->lowest) {
		standing->ahead = queue;
	} else if (pass == PLACE_RANKS && queue->next) {
		queue->behind++;
		if (!standing->behind || queue->members < standing->behind->members)
			standing->behind = queue;
	}
	vector__each(call, &position->calls)
		if (!err && call->sequence >= 0)
			err = visit_call(ballots, pass, queue, call, standing);
	return err;
}

int queues__init(struct queues *queues, const struct span *span)
{
	struct table ballots = TABLE(struct ballot);
	int err = 0;

	queues->count = span->history->book.communicators.values.count;
	queues->items = calloc(queues->count + 1, sizeof(*queues->items));
	queues->standings = calloc(span->rank_count + 1, sizeof(*queues->standings));
	if (!queues->items || !queues->standings)
		return -ENOMEM;
	for (enum pass pass = 0; pass < PASSES; pass++)
		for (size_t rank = 0; rank < span->rank_count; rank++)
			vector__each(position, &span->ranks[rank]->positions)
				if (!err && !history__is_silent(span->history, span->ranks[rank]))
					err = visit_position(queues, &ballots, pass, position,
							     &queues->standings[rank]);
	table__clear(&ballots);
	return err;
}

void queues__clear(struct queues *queues)
{
	free(queues->items);
	free(queues->standings);
	*queues = (struct queues){ 0 };
}
