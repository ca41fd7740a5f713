#include "collector/monitor/ledger.h"

#include <errno.h>
#include <stdio.h>

#include "collector/coordination/fields.h"
#include "collector/store/sql.h"
#include "common/macros.h"

/* The limit on captures counts findings, so they stay for at least this long. */
#define SHORTEST_STAY_NS (3600 * NS_PER_S)
#define COLUMNS                                                                                    \
	"id, body, state, first_seen_ns, last_seen_ns, checked_ns, captured_ns, relapses,"         \
	" told_ns, told_gist, job"
#define JOB_COLUMN 10
#define LIST_WHERE                                                                                 \
	" end_ns >= ?2 AND start_ns < ?3 AND"                                                      \
	" CASE WHEN state = 0 AND checked_ns > ?4 THEN 1 ELSE 0 END BETWEEN ?5 AND ?6"             \
	" ORDER BY first_seen_ns DESC, id LIMIT ?1"

struct listing {
	json_t *findings;
	uint64_t now_ns;
};

static struct ledger_entry read_entry(struct sql_row *row)
{
	struct ledger_entry entry = {
		.finding = sql__json(row, 1),
		.state = (enum ledger_state)MIN(sql__unsigned(row, 2), LEDGER_NO_DATA),
		.first_seen_ns = sql__unsigned(row, 3),
		.last_seen_ns = sql__unsigned(row, 4),
		.checked_ns = sql__unsigned(row, 5),
		.captured_ns = sql__unsigned(row, 6),
		.relapses = sql__signed(row, 7),
		.told_ns = sql__unsigned(row, 8),
		.told_gist = sql__signed(row, 9),
	};

	snprintf(entry.id, sizeof(entry.id), "%s", sql__text(row, 0) ?: "");
	return entry;
}

static json_t *capture_id(const struct ledger_entry *entry, const char *suffix)
{
	if (!entry->captured_ns)
		return json_null();
	return json_sprintf(STORE_AUTOMATIC_PREFIX "%s%s", entry->id, suffix);
}

json_t *ledger_entry__json(const struct ledger_entry *entry, const char *job, uint64_t now_ns)
{
	static const char *const reasons[] = { NULL, "recovered", "job_ended", "no_data" };
	bool stale = entry->state == LEDGER_OPEN && entry->checked_ns + LEDGER_STALE_NS <= now_ns;
	const char *closed = stale ? "unwatched" : reasons[entry->state];
	json_t *json = json_pack("{ss ss sb ss? sI sI so so}", "id", entry->id, "job", job, "open",
				 !closed, "closed", closed, "first_seen_ns",
				 (json_int_t)entry->first_seen_ns, "last_seen_ns",
				 (json_int_t)entry->last_seen_ns, "capture", capture_id(entry, ""),
				 "dump", capture_id(entry, "-stacks"));

	if (json_object_update(json, entry->finding)) {
		json_decref(json);
		return NULL;
	}
	return json;
}

static int list_entry(struct sql_row *row, void *context)
{
	const struct listing *listing = context;
	struct ledger_entry entry = read_entry(row);
	json_t *json = ledger_entry__json(&entry, sql__text(row, JOB_COLUMN), listing->now_ns);

	json_decref(entry.finding);
	return json_array_append_new(listing->findings, json) ? -ENOMEM : 0;
}

int ledger__list(struct store *store, const struct ledger_query *query, json_t **out)
{
	struct listing listing = { json_array(), clock__unix_ns() };
	const char *sql = query->job ? "SELECT " COLUMNS
				       " FROM findings WHERE job = ?7 AND" LIST_WHERE
				     : "SELECT " COLUMNS " FROM findings WHERE" LIST_WHERE;
	int err = -ENOMEM;

	if (listing.findings)
		err = sql__each(store, list_entry, &listing, sql, query->job ? "iuuuiit" : "iuuuii",
				query->limit ?: INT64_MAX, query->from_ns,
				query->to_ns ?: UINT64_MAX, listing.now_ns - LEDGER_STALE_NS,
				(int64_t)(query->filter == LEDGER_ONLY_OPEN),
				(int64_t)(query->filter != LEDGER_ONLY_CLOSED), query->job);
	if (err)
		json_decref(listing.findings);
	*out = err ? NULL : listing.findings;
	return err;
}

static int load_entry(struct sql_row *row, void *context)
{
	struct ledger_entries *entries = context;
	struct ledger_entry entry = read_entry(row);

	if (entry.finding && !vector__push(entries, entry))
		return 0;
	json_decref(entry.finding);
	return -ENOMEM;
}

int ledger__load(struct store *store, const char *job, uint64_t since_ns,
		 struct ledger_entries *out)
{
	*out = (struct ledger_entries){ 0 };
	return sql__each(store, load_entry, out,
			 "SELECT " COLUMNS " FROM findings WHERE job = ? AND"
			 " (state = 0 OR checked_ns >= ?) ORDER BY state, checked_ns DESC, id",
			 "tu", job, since_ns);
}

void ledger_entries__clear(struct ledger_entries *entries)
{
	vector__each(entry, entries)
		json_decref(entry->finding);
	vector__free(entries);
}

int ledger__save(struct store *store, const char *job, const struct ledger_entry *e)
{
	return sql__execute(
		store,
		"INSERT INTO findings (" COLUMNS ", kind, start_ns, end_ns)"
		" VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)"
		" ON CONFLICT (id) DO UPDATE SET body = ?2, state = ?3, last_seen_ns = ?5,"
		" checked_ns = ?6, captured_ns = ?7, relapses = ?8, told_ns = ?9, told_gist = ?10,"
		" start_ns = ?13, end_ns = ?14",
		"tjiuuuuiuittii", e->id, e->finding, (int64_t)e->state, e->first_seen_ns,
		e->last_seen_ns, e->checked_ns, e->captured_ns, e->relapses, e->told_ns,
		e->told_gist, job, field__text(e->finding, "kind"),
		field__integer(e->finding, "start_ns", 0), field__integer(e->finding, "end_ns", 0));
}

int ledger__count_captures(struct store *store, const char *job, const char *kind,
			   uint64_t since_ns, int64_t *out)
{
	if (!job)
		return sql__integer(store, out,
				    "SELECT count(*) FROM findings WHERE captured_ns > ?", "u",
				    since_ns);
	return sql__integer(store, out,
			    "SELECT count(*) FROM findings WHERE job = ? AND kind = ?"
			    " AND captured_ns > ?",
			    "ttu", job, kind, since_ns);
}

int ledger__prune(struct store *store, uint64_t now_ns)
{
	return sql__execute(
		store,
		"DELETE FROM findings WHERE checked_ns < ? AND NOT EXISTS (SELECT 1 FROM"
		" jobs WHERE name = findings.job AND deleted_ns <= findings.end_ns)",
		"u", now_ns - SHORTEST_STAY_NS);
}
