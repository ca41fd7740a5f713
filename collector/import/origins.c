#include "collector/import/origins.h"

#include <ctype.h>
#include <errno.h>

#include "collector/import/import.h"
#include "collector/store/sql.h"
#include "common/message.h"

#define HIGHEST_NAMED_RANK 999999

int origins__add(struct origins *origins, const struct origin *origin)
{
	if (!table__get(&origins->ranks, &origin->rank, sizeof(origin->rank)))
		return -ENOMEM;
	return vector__push(origins, *origin);
}

void origins__clear(struct origins *origins)
{
	vector__free(origins);
	table__clear(&origins->ranks);
}

static int add_stored(struct sql_row *row, void *context)
{
	struct origins *origins = context;
	size_t bytes;
	const void *data = sql__blob(row, 0, &bytes);
	const char *reason;
	Wire__Batch *batch;
	int err = message__decode(data, bytes, &batch, &reason);

	if (err)
		return err;
	if (batch->timeline && batch->timeline->n_events &&
	    batch->timeline->events[0]->kind == WIRE__KIND__KIND_IMPORTED) {
		const Wire__Event *event = batch->timeline->events[0];
		const Wire__Process *process =
			batch->processes[batch->threads[event->thread]->process];
		struct origin origin = { event->correlation,
					 batch->start_ns,
					 batch->end_ns,
					 process->pid,
					 (int32_t)event->number,
					 process->rank,
					 "" };

		snprintf(origin.node, sizeof(origin.node), "%s", batch->node);
		err = origins__add(origins, &origin);
	}
	message__free(batch);
	return err;
}

int origins__load(struct origins *origins, struct store *store, const char *job)
{
	return sql__each(store, add_stored, origins,
			 "SELECT data FROM batches WHERE job = (SELECT id FROM jobs WHERE name = ?)"
			 " AND capture = ? AND sequence = 1",
			 "tt", job, IMPORT_CAPTURE);
}

const struct origin *origins__with_digest(const struct origins *origins, uint64_t digest)
{
	vector__each(origin, origins)
		if (origin->digest == digest)
			return origin;
	return NULL;
}

static bool is_taken(const struct origins *origins, int32_t rank)
{
	return table__find(&origins->ranks, &rank, sizeof(rank));
}

static bool is_busy(const struct origins *origins, int32_t rank, const struct origin *during)
{
	vector__each(origin, origins)
		if (origin->rank == rank && origin->start_ns <= during->end_ns &&
		    during->start_ns <= origin->end_ns)
			return true;
	return false;
}

static int32_t named_rank(const char *name)
{
	static const char *const words[] = { "rank", "worker" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		const char *at = strcasestr(name, words[i]);

		if (!at)
			continue;
		at += strlen(words[i]);
		at += *at == '-' || *at == '_';
		if (isdigit((unsigned char)*at) && strtol(at, NULL, 10) <= HIGHEST_NAMED_RANK)
			return (int32_t)strtol(at, NULL, 10);
	}
	return -1;
}

int32_t origins__own_rank(const struct origins *origins, const struct origin *origin,
			  const char *path)
{
	int32_t named = origin->claimed < 0 ? named_rank(basename(path)) : -1, rank = -1;

	/* Ranks in containers share a pid, so only their files' names tell them apart. */
	if (named >= 0 && !is_taken(origins, named))
		return -1;
	vector__each(other, origins)
		if (other->claimed == origin->claimed && other->pid == origin->pid &&
		    !strcmp(other->node, origin->node) && (rank < 0 || other->rank == named) &&
		    !is_busy(origins, other->rank, origin))
			rank = other->rank;
	return rank >= 0 || is_taken(origins, origin->claimed) ? rank : origin->claimed;
}

int32_t origins__spare_rank(const struct origins *origins, const char *path, int32_t lowest)
{
	int32_t named = named_rank(basename(path)), rank = lowest;

	if (named >= 0 && !is_taken(origins, named))
		return named;
	while (is_taken(origins, rank))
		rank++;
	return rank;
}
