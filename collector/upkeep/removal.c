#include "collector/upkeep/removal.h"

#include "collector/store/sql.h"
#include "common/macros.h"

/* All that is kept for a job besides its messages. */
static const char *const job_statements[] = {
	"DELETE FROM job_runs WHERE job = ?1",
	"DELETE FROM overheads WHERE job = ?1",
	"DELETE FROM ranks WHERE job = ?1",
	"DELETE FROM losses WHERE job = ?1",
	"DELETE FROM leases WHERE name = 'job ' || (SELECT name FROM jobs WHERE id = ?1)",
	"DELETE FROM jobs WHERE id = ?1",
};

static const char *const capture_statements[] = {
	/* A file always gets the same identity, and must be welcome again. */
	"DELETE FROM received WHERE run IN (SELECT run FROM capture_parts"
	" JOIN imported USING (job, capture) WHERE job = ?1 AND capture = ?2)",
	"DELETE FROM capture_parts WHERE job = ?1 AND capture = ?2",
	"DELETE FROM losses WHERE job = ?1 AND capture = ?2",
	"DELETE FROM imported WHERE job = ?1 AND capture = ?2",
};

/* Without its chunks, the record of a capture would say that they never arrived. */
static const char *const request_statements[] = {
	"DELETE FROM answers WHERE capture = ?1"
	" AND NOT EXISTS (SELECT 1 FROM capture_parts WHERE capture = ?1)",
	"DELETE FROM captures WHERE id = ?1"
	" AND NOT EXISTS (SELECT 1 FROM capture_parts WHERE capture = ?1)",
};

int removal__add_bytes(struct sql_row *row, void *bytes)
{
	*(int64_t *)bytes += sql__signed(row, 0);
	return 0;
}

int removal__account(struct store *store, int64_t job, int64_t bytes)
{
	return sql__execute(store, "UPDATE jobs SET bytes = bytes + ? WHERE id = ?", "ii", bytes,
			    job);
}

/* SQLite would use the highest id again once it was deleted, so an empty row of no job takes it. */
static int keep_ids_unique(struct store *store)
{
	int64_t id = 0;
	int err = sql__integer(store, &id,
			       "INSERT INTO batches (job, run, sequence, start_ns, end_ns, data)"
			       " VALUES (0, 0, 0, 0, 0, ?) RETURNING id",
			       "b", "", (size_t)0);

	return err ?: sql__execute(store, "DELETE FROM batches WHERE job = 0 AND id <> ?", "i", id);
}

int removal__summary(struct store *store, const struct slot *slot, int64_t *bytes)
{
	return sql__each(store, removal__add_bytes, bytes,
			 "DELETE FROM summaries WHERE job = ? AND run = ? AND length_ns = ?"
			 " AND slot_ns = ? RETURNING -length(data)",
			 "iiuu", SLOT_ARGUMENTS(slot));
}

static int remove_slot(struct store *store, const struct slot *slot, int64_t *bytes)
{
	int err = sql__execute(store, "DELETE FROM slots WHERE" SLOT_IS, "iiuu",
			       SLOT_ARGUMENTS(slot));

	return err ?: removal__summary(store, slot, bytes);
}

int removal__windows(struct store *store, const struct slot *slot, int64_t *bytes)
{
	struct slot part = { slot->job, slot->run, SLOT_SHORT_NS, slot->start_ns, 0 };
	uint64_t end_ns = slot->start_ns + slot->length_ns;
	int err = keep_ids_unique(store);

	for (; part.start_ns < end_ns && !err; part.start_ns += SLOT_SHORT_NS)
		err = remove_slot(store, &part, bytes);
	if (err)
		return err;
	return sql__each(store, removal__add_bytes, bytes,
			 "DELETE FROM batches WHERE job = ? AND capture IS NULL AND run = ?"
			 " AND start_ns >= ? AND start_ns < ? RETURNING -length(data)",
			 "iiuu", slot->job, slot->run, slot->start_ns, end_ns);
}

/* The account locks the job's row, so a message that is being added is seen, or is tried again. */
static int conclude(struct store *store, int64_t job, int64_t bytes)
{
	int64_t left = 0;
	int err = removal__account(store, job, bytes);

	err = err
		      ?: sql__integer(store, &left, "SELECT 1 FROM batches WHERE job = ? LIMIT 1",
				      "i", job);
	for (size_t i = 0; i < ARRAY_SIZE(job_statements) && !err && !left; i++)
		err = sql__execute(store, job_statements[i], "i", job);
	return err;
}

int removal__slot(struct store *store, const struct slot *slot)
{
	uint64_t end_ns = slot->start_ns + slot->length_ns;
	int64_t bytes = 0;
	int err = remove_slot(store, slot, &bytes) ?: removal__windows(store, slot, &bytes);

	if (!err)
		err = sql__execute(
			store,
			"DELETE FROM losses WHERE job IN (0, ?) AND run = ? AND end_ns <= ?"
			" AND capture IS NULL",
			"iiu", slot->job, slot->run, end_ns);
	if (!err)
		err = sql__execute(
			store, "UPDATE jobs SET deleted_ns = greatest(deleted_ns, ?) WHERE id = ?",
			"ui", end_ns, slot->job);
	return err ?: conclude(store, slot->job, bytes);
}

int removal__capture(struct store *store, int64_t job, const char *capture)
{
	int64_t bytes = 0;
	int err = keep_ids_unique(store);

	/* The parts go first, so a chunk that comes meanwhile has a new part or is deleted too. */
	for (size_t i = 0; i < ARRAY_SIZE(capture_statements) && !err; i++)
		err = sql__execute(store, capture_statements[i], "it", job, capture);
	if (!err)
		err = sql__each(
			store, removal__add_bytes, &bytes,
			"DELETE FROM batches WHERE job = ? AND capture = ? RETURNING -length(data)",
			"it", job, capture);
	for (size_t i = 0; i < ARRAY_SIZE(request_statements) && !err; i++)
		err = sql__execute(store, request_statements[i], "t", capture);
	return err ?: conclude(store, job, bytes);
}
