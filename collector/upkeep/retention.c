#include "collector/upkeep/retention.h"

#include <errno.h>

#include "collector/store/sql.h"
#include "collector/upkeep/removal.h"
#include "common/log.h"
#include "common/macros.h"

#define VICTIMS_AT_ONCE 64
/* No limit on size deletes what is younger, which someone is likely to be waiting for. */
#define SPARED_NS SLOT_LONG_NS

/* A long slot, or a capture of slot.job. */
struct victim {
	struct slot slot;
	char *capture;
	uint64_t ended_ns;
};

struct victims {
	struct victim *items;
	size_t count, capacity;
};

static int take_slot(struct sql_row *row, void *context)
{
	struct slot slot = { sql__signed(row, 0), sql__signed(row, 1), SLOT_LONG_NS,
			     sql__unsigned(row, 2), 0 };

	return vector__push((struct victims *)context,
			    (struct victim){ slot, NULL, slot.start_ns + slot.length_ns });
}

static int take_capture(struct sql_row *row, void *context)
{
	struct victim victim = { { .job = sql__signed(row, 0) },
				 sql__copy_text(row, 1),
				 sql__unsigned(row, 2) };

	if (victim.capture && !vector__push((struct victims *)context, victim))
		return 0;
	free(victim.capture);
	return -ENOMEM;
}

static int compare_victims(const void *a, const void *b)
{
	return COMPARE(((const struct victim *)a)->ended_ns, ((const struct victim *)b)->ended_ns);
}

/* The first VICTIMS_AT_ONCE of them are the oldest of all. */
static int list_oldest(struct store *store, uint64_t before_ns, struct victims *out)
{
	int err = sql__each(store, take_slot, out,
			    "SELECT job, run, start_ns FROM slots WHERE length_ns = ?1"
			    " AND start_ns <= ?2 - ?1 ORDER BY start_ns LIMIT ?3",
			    "uui", SLOT_LONG_NS, before_ns, (int64_t)VICTIMS_AT_ONCE);

	if (!err)
		err = sql__each(
			store, take_capture, out,
			"SELECT job, capture, coalesce(max(imported_ns), max(end_ns))"
			" FROM capture_parts LEFT JOIN imported USING (job, capture)"
			" GROUP BY job, capture"
			" HAVING coalesce(max(imported_ns), max(end_ns)) <= ? ORDER BY 3 LIMIT ?",
			"ui", before_ns, (int64_t)VICTIMS_AT_ONCE);
	if (out->count)
		qsort(out->items, out->count, sizeof(*out->items), compare_victims);
	return err;
}

static int measure_excess(const struct retention *limits, struct store *store, bool *too_large)
{
	int64_t bytes = 0;
	int err =
		limits->bytes ? sql__integer(store, &bytes, "SELECT sum(bytes) FROM jobs", "") : 0;

	*too_large = bytes > 0 && (uint64_t)bytes > limits->bytes;
	return err;
}

/* An import may have replaced the capture since it was listed. */
static int remove_victim(struct store *store, const struct victim *v)
{
	int64_t renewed = 0;
	int err;

	if (!v->capture)
		return removal__slot(store, &v->slot);
	err = sql__integer(
		store, &renewed,
		"SELECT 1 FROM imported WHERE job = ? AND capture = ? AND imported_ns > ?", "itu",
		v->slot.job, v->capture, v->ended_ns);
	return err || renewed ? err : removal__capture(store, v->slot.job, v->capture);
}

/* Returns how many it removed, or -errno. */
static int remove_oldest(const struct retention *limits, struct store *store,
			 const struct victims *victims, uint64_t expired_ns)
{
	int removed, err = 0;

	for (removed = 0; (size_t)removed < MIN(victims->count, VICTIMS_AT_ONCE) && !err;
	     removed++) {
		const struct victim *v = &victims->items[removed];
		bool doomed = limits->age_ns && v->ended_ns <= expired_ns;

		if (!doomed)
			err = measure_excess(limits, store, &doomed);
		if (err || !doomed)
			break;
		err = store__end(store, store__begin(store) ?: remove_victim(store, v));
	}
	return err ?: removed;
}

int retention__enforce(const struct retention *limits, struct store *store, uint64_t now_ns)
{
	uint64_t expired_ns = limits->age_ns ? now_ns - MIN(now_ns, limits->age_ns) : 0;
	struct victims victims = { 0 };
	bool too_large;
	int result = measure_excess(limits, store, &too_large);

	if (!result && (too_large || expired_ns))
		result = list_oldest(store, MAX(expired_ns, too_large ? now_ns - SPARED_NS : 0),
				     &victims);
	result = result ?: remove_oldest(limits, store, &victims, expired_ns);
	vector__each(victim, &victims)
		free(victim->capture);
	vector__free(&victims);
	if (result)
		return MIN(result, 1);
	if (too_large)
		log_warn_limited(
			"%s is over --retain-size with only its last 10 to 20 minutes, which "
			"are never deleted; raise the limit",
			store__name(store));
	/* A node that has no job has losses, but no slot with which they would go. */
	if (expired_ns)
		result = sql__execute(store, "DELETE FROM losses WHERE job = 0 AND end_ns <= ?",
				      "u", expired_ns - MIN(expired_ns, SLOT_LONG_NS));
	return result;
}
