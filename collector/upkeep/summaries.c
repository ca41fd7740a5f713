#include "collector/upkeep/summaries.h"

#include <errno.h>

#include "collector/store/sql.h"
#include "collector/upkeep/merger.h"
#include "collector/upkeep/removal.h"
#include "common/message.h"

#define SLOTS_AT_ONCE 8
/* A slot that a collector took and did not finish is taken again after this long. */
#define CLAIM_NS (120 * NS_PER_S)
/* A sum that passes this becomes a message, and the rest of the slot another. */
#define PART_BYTES (8 << 20)

struct part {
	uint8_t *data;
	size_t bytes;
	uint64_t sequence, start_ns, end_ns;
	bool waits;
};

struct summary {
	struct merger *mergers[2]; /* by whether it has the waits */
	VECTOR(struct part) parts;
};

static int end_part(struct summary *s, bool waits)
{
	struct merger *merger = s->mergers[waits];
	const Wire__Batch *sum;
	struct part part;
	int err;

	if (!merger || merger__is_empty(merger))
		return 0;
	sum = merger__sum(merger);
	if (!sum)
		return -ENOMEM;
	part = (struct part){ NULL, 0, sum->sequence, sum->start_ns, sum->end_ns, waits };
	err = message__encode_large(sum, &part.data, &part.bytes) ?: vector__push(&s->parts, part);
	if (err)
		free(part.data);
	merger__free(merger);
	s->mergers[waits] = NULL;
	return err;
}

static int add_to_part(struct summary *s, bool waits, const Wire__Batch *batch)
{
	struct merger **merger = &s->mergers[waits];
	int err;

	*merger = *merger ?: merger__new(waits ? MERGER_WAITS : MERGER_MAIN);
	err = *merger ? merger__add(*merger, batch) : -ENOMEM;
	return err || merger__bytes(*merger) < PART_BYTES ? err : end_part(s, waits);
}

static int add_batch(const Wire__Batch *batch, void *summary)
{
	return add_to_part(summary, false, batch) ?: add_to_part(summary, true, batch);
}

static int insert_part(struct store *store, const struct slot *slot, const struct part *part)
{
	return sql__execute(
		store,
		"INSERT INTO summaries (job, run, length_ns, slot_ns, sequence, start_ns,"
		" end_ns, waits, data) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
		"iiuuuuuib", SLOT_ARGUMENTS(slot), part->sequence, part->start_ns, part->end_ns,
		(int64_t)part->waits, part->data, part->bytes);
}

/* Does nothing if a window has come since the slot was claimed, as it is then due again. */
static int keep(struct store *store, const struct slot *slot, const struct summary *s)
{
	int64_t unchanged = 0, bytes = 0;
	int err = sql__integer(store, &unchanged,
			       "UPDATE slots SET summed = added, due_ns = 0 WHERE" SLOT_IS
			       " AND added = ?5 AND summed <> added RETURNING 1",
			       "iiuui", SLOT_ARGUMENTS(slot), slot->added);

	if (err || !unchanged)
		return err;
	err = removal__summary(store, slot, &bytes);
	vector__each(part, &s->parts) {
		bytes += (int64_t)part->bytes;
		err = err ?: insert_part(store, slot, part);
	}
	return err ?: removal__account(store, slot->job, bytes);
}

/* The windows are read outside the transaction, which would keep other writers waiting. */
static int make(struct store *store, struct slot *slot, uint64_t now_ns)
{
	struct summary s = { 0 };
	int err;

	slot->added = 0;
	err = sql__integer(store, &slot->added,
			   "UPDATE slots SET due_ns = ?6 WHERE" SLOT_IS
			   " AND due_ns BETWEEN 1 AND ?5 RETURNING added",
			   "iiuuuu", SLOT_ARGUMENTS(slot), now_ns, (uint64_t)(now_ns + CLAIM_NS));
	if (err || !slot->added)
		return err;
	err = slot__each_part(store, slot, add_batch, &s);
	err = err ?: end_part(&s, false) ?: end_part(&s, true);
	if (!err)
		err = store__end(store, store__begin(store) ?: keep(store, slot, &s));
	vector__each(part, &s.parts)
		free(part->data);
	vector__free(&s.parts);
	merger__free(s.mergers[0]);
	merger__free(s.mergers[1]);
	return err;
}

int summaries__make(struct store *store, uint64_t now_ns)
{
	struct slots due = { 0 };
	int err = sql__each(store, slots__take, &due,
			    "SELECT" SLOT_COLUMNS "FROM slots WHERE due_ns > 0 AND due_ns <= ?"
			    " ORDER BY due_ns LIMIT ?",
			    "ui", now_ns, (int64_t)SLOTS_AT_ONCE);
	bool found = due.count;

	vector__each(slot, &due)
		err = err ?: make(store, slot, now_ns);
	vector__free(&due);
	return err ?: found;
}

static int copy_summary(struct store *store, const struct slot *slot, int64_t *bytes)
{
	return sql__each(store, removal__add_bytes, bytes,
			 "INSERT INTO batches (job, run, sequence, start_ns, end_ns, data)"
			 " SELECT job, run, sequence, start_ns, end_ns, data FROM summaries"
			 " WHERE job = ? AND run = ? AND length_ns = ? AND slot_ns = ?"
			 " RETURNING length(data)",
			 "iiuu", SLOT_ARGUMENTS(slot));
}

static int roll_up(struct store *store, const struct slot *slot)
{
	int64_t fresh = 0, bytes = 0;
	/* A window that is being added has this row's lock, or waits for it. */
	int err = sql__integer(store, &fresh,
			       "UPDATE slots SET rolled = added WHERE" SLOT_IS
			       " AND summed = added AND rolled <> added RETURNING 1",
			       "iiuu", SLOT_ARGUMENTS(slot));

	if (err || !fresh)
		return err;
	err = removal__windows(store, slot, &bytes) ?: copy_summary(store, slot, &bytes);
	err = err ?: removal__summary(store, slot, &bytes);
	err = err ?: removal__account(store, slot->job, bytes);
	if (err)
		return err;
	return sql__execute(store,
			    "UPDATE jobs SET rolled_up_ns = greatest(rolled_up_ns, ?) WHERE id = ?",
			    "ui", slot->start_ns + slot->length_ns, slot->job);
}

int summaries__roll_up(struct store *store, uint64_t before_ns)
{
	struct slots old = { 0 };
	int err = sql__each(store, slots__take, &old,
			    "SELECT" SLOT_COLUMNS
			    "FROM slots WHERE rolled <> added AND length_ns = ?1"
			    " AND due_ns = 0 AND start_ns <= ?2 - ?1 ORDER BY start_ns LIMIT ?3",
			    "uui", SLOT_LONG_NS, before_ns, (int64_t)SLOTS_AT_ONCE);
	bool found = old.count;

	vector__each(slot, &old)
		err = err ?: store__end(store, store__begin(store) ?: roll_up(store, slot));
	vector__free(&old);
	return err ?: found;
}
