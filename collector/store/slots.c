#include "collector/store/slots.h"

#include <errno.h>

#include "collector/analysis/table.h"
#include "collector/store/batches.h"
#include "collector/store/sql.h"
#include "common/macros.h"

/* A slot is summed once it has ended and no window has come for this long. */
#define SETTLE_NS (5 * NS_PER_S)
#define FRESH " summed = added AND rolled <> added "

/* A visit of summaries, and then of the windows that none of them holds. */
struct cover {
	struct batch_visit visit;
	bool without_waits;
	struct table covered; /* keys are (run, length_ns, start_ns) */
};

int slots__take(struct sql_row *row, void *slots)
{
	struct slot slot = { sql__signed(row, 0), sql__signed(row, 1), sql__unsigned(row, 2),
			     sql__unsigned(row, 3), sql__signed(row, 4) };

	return vector__push((struct slots *)slots, slot);
}

int slots__add_window(struct store *store, int64_t job, int64_t run, uint64_t start_ns)
{
	uint64_t now_ns = clock__unix_ns();
	uint64_t short_ns = start_ns - start_ns % SLOT_SHORT_NS;
	uint64_t long_ns = start_ns - start_ns % SLOT_LONG_NS;

	/* The long slot is due later, so that it can be made from the short ones. */
	return sql__execute(store,
			    "INSERT INTO slots (job, run, length_ns, start_ns, due_ns)"
			    " VALUES (?1, ?2, ?3, ?4, ?5), (?1, ?2, ?6, ?7, ?8)"
			    " ON CONFLICT (job, length_ns, start_ns, run)"
			    " DO UPDATE SET added = slots.added + 1, due_ns = excluded.due_ns",
			    "iiuuuuuu", job, run, SLOT_LONG_NS, long_ns,
			    (uint64_t)(MAX(long_ns + SLOT_LONG_NS, now_ns) + 2 * SETTLE_NS),
			    SLOT_SHORT_NS, short_ns,
			    (uint64_t)(MAX(short_ns + SLOT_SHORT_NS, now_ns) + SETTLE_NS));
}

static bool is_covered(const struct cover *c, uint64_t run, uint64_t length_ns, uint64_t time_ns)
{
	uint64_t key[] = { run, length_ns, time_ns - time_ns % length_ns };

	return table__find(&c->covered, key, sizeof(key));
}

static int visit_summary(struct sql_row *row, void *context)
{
	struct cover *c = context;

	return sql__each(c->visit.store, batches__visit_data, &c->visit,
			 "SELECT data FROM summaries WHERE id = ?", "i", sql__signed(row, 0));
}

/* Rows are job, run, length_ns and start_ns, the long slots first. */
static int visit_slot(struct sql_row *row, void *context)
{
	uint64_t key[] = { sql__unsigned(row, 1), sql__unsigned(row, 2), sql__unsigned(row, 3) };
	struct cover *c = context;

	if (is_covered(c, key[0], SLOT_LONG_NS, key[2]))
		return 0;
	if (!table__get(&c->covered, key, sizeof(key)))
		return -ENOMEM;
	return sql__each(c->visit.store, visit_summary, c,
			 "SELECT id FROM summaries WHERE job = ? AND run = ? AND length_ns = ?"
			 " AND slot_ns = ? AND waits <= ? ORDER BY id",
			 "iuuui", sql__signed(row, 0), key[0], key[1], key[2],
			 (int64_t)!c->without_waits);
}

/* Rows are id, run and start_ns. */
static int visit_window(struct sql_row *row, void *context)
{
	uint64_t run = sql__unsigned(row, 1), start_ns = sql__unsigned(row, 2);
	struct cover *c = context;

	if (is_covered(c, run, SLOT_LONG_NS, start_ns) ||
	    is_covered(c, run, SLOT_SHORT_NS, start_ns))
		return 0;
	return sql__each(c->visit.store, batches__visit_data, &c->visit,
			 "SELECT data FROM batches WHERE id = ?", "i", sql__signed(row, 0));
}

int store__each_sum(struct store *store, const struct store_selection *selection,
		    store_visitor visit, void *context)
{
	const uint64_t lengths_ns[] = { SLOT_LONG_NS, SLOT_SHORT_NS };
	uint64_t to_ns = selection->to_ns ?: UINT64_MAX, earliest_ns = 0;
	struct cover c = { .visit = { store, visit, context },
			   .without_waits = selection->without_waits };
	int64_t job = 0;
	int err;

	if (selection->capture)
		return store__each_batch(store, selection, visit, context);
	err = sql__integer(store, &job, "SELECT id FROM jobs WHERE name = ?", "t", selection->job);
	err = err ?: batches__earliest_start(store, selection, &earliest_ns);
	for (size_t i = 0; i < ARRAY_SIZE(lengths_ns) && !err && job; i++)
		err = sql__each(store, visit_slot, &c,
				"SELECT" SLOT_COLUMNS "FROM slots WHERE job = ?1 AND length_ns = ?2"
				" AND start_ns >= ?3 AND start_ns <= ?4 - ?2 AND" FRESH
				"ORDER BY start_ns, run",
				"iuuu", job, lengths_ns[i], selection->from_ns, to_ns);
	if (!err && job)
		err = sql__each(store, visit_window, &c,
				"SELECT id, run, start_ns FROM batches WHERE job = ?1"
				" AND capture IS NULL AND (end_ns > ?2 OR start_ns >= ?2)"
				" AND start_ns < ?3 AND start_ns >= ?4 ORDER BY start_ns",
				"iuuu", job, selection->from_ns, to_ns, earliest_ns);
	table__clear(&c.covered);
	return err;
}

int slot__each_part(struct store *store, const struct slot *slot, store_visitor visit,
		    void *context)
{
	struct cover c = { .visit = { store, visit, context } };
	uint64_t end_ns = slot->start_ns + slot->length_ns;
	int err = 0;

	for (uint64_t at_ns = slot->start_ns;
	     slot->length_ns == SLOT_LONG_NS && at_ns < end_ns && !err; at_ns += SLOT_SHORT_NS)
		err = sql__each(store, visit_slot, &c,
				"SELECT" SLOT_COLUMNS "FROM slots WHERE" SLOT_IS " AND" FRESH,
				"iiuu", slot->job, slot->run, SLOT_SHORT_NS, at_ns);
	if (!err)
		err = sql__each(
			store, visit_window, &c,
			"SELECT id, run, start_ns FROM batches WHERE job = ? AND capture IS NULL"
			" AND run = ? AND start_ns >= ? AND start_ns < ? ORDER BY start_ns",
			"iiuu", slot->job, slot->run, slot->start_ns, end_ns);
	table__clear(&c.covered);
	return err;
}
