#include "collector/monitor/docket.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "collector/coordination/fields.h"
#include "collector/monitor/alerts.h"
#include "collector/store/lease.h"
#include "collector/store/sql.h"
#include "common/log.h"

#define MOST_DOUBLINGS 5
/* Without the evidence to call a job healthy, a finding stays open this many times longer. */
#define DOUBT_FACTOR 4
#define RETELL_NS (60 * NS_PER_S)
#define ID_MASK ((1ULL << 4 * (LEDGER_ID_BYTES - 1)) - 1)

struct docket {
	struct store *store;
	const struct docket_options *options;
	const char *job;
	const struct diagnosis *diagnosis;
	bool ended; /* the job has */
	uint64_t now_ns;
	struct ledger_entries entries; /* the open ones first */
	json_t **sightings;            /* for each entry, the finding that continues it, or NULL */
	struct triggers triggers;
	VECTOR(json_t *) news; /* findings that have opened or closed */
	int alerts;
};

/* ---- Which stored finding a fresh one continues ---- */

enum likeness {
	UNLIKE,
	SAME_KIND,
	SHARED_RANK,
	SAME_RANKS,
};

static enum likeness compare(const json_t *a, const json_t *b)
{
	const json_t *ranks = json_object_get(a, "ranks"), *others = json_object_get(b, "ranks");

	if (!field__is(a, "kind", field__text(b, "kind")))
		return UNLIKE;
	if (json_equal(ranks, others))
		return SAME_RANKS;
	for (size_t i = 0; i < json_array_size(ranks); i++)
		if (list__has(others, json_array_get(ranks, i)))
			return SHARED_RANK;
	return SAME_KIND;
}

/* A standstill is one event, whoever is blamed for it. Two slow ranks are two. */
static bool continues(const struct ledger_entry *entry, const json_t *fresh, enum likeness wanted)
{
	if (compare(entry->finding, fresh) != wanted)
		return false;
	if (entry->state == LEDGER_JOB_ENDED &&
	    field__integer(fresh, "start_ns", 0) > field__integer(entry->finding, "end_ns", 0))
		return false; /* the job was started again */
	if (entry->state != LEDGER_OPEN)
		return wanted == SAME_RANKS;
	return wanted > SAME_KIND || field__is(fresh, "kind", "hang") ||
	       field__is(fresh, "kind", "gpu_idle");
}

/* Moves findings from `fresh` to the entries that they continue. */
static void match(struct docket *d, json_t *fresh, enum likeness wanted)
{
	for (size_t i = 0; i < d->entries.count; i++) {
		for (size_t j = 0; !d->sightings[i] && j < json_array_size(fresh); j++) {
			if (!continues(&d->entries.items[i], json_array_get(fresh, j), wanted))
				continue;
			d->sightings[i] = json_incref(json_array_get(fresh, j));
			json_array_remove(fresh, j);
		}
	}
}

/* ---- Changes ---- */

static uint64_t hash_ranks(const json_t *finding, const char *word, uint64_t seed)
{
	const json_t *ranks = json_object_get(finding, "ranks");
	uint64_t hash = XXH3_64bits_withSeed(word, strlen(word), seed);

	for (size_t i = 0; i < json_array_size(ranks); i++) {
		json_int_t rank = json_integer_value(json_array_get(ranks, i));

		hash = XXH3_64bits_withSeed(&rank, sizeof(rank), hash);
	}
	return hash;
}

static int64_t gist_of(const json_t *finding)
{
	return (int64_t)hash_ranks(finding, field__text(finding, "cause"), 0);
}

static int tell(struct docket *d, struct ledger_entry *entry, const char *event)
{
	json_t *finding = ledger_entry__json(entry, d->job, d->now_ns);
	int err = 0;

	if (!finding || vector__push(&d->news, finding)) {
		json_decref(finding);
		return -ENOMEM;
	}
	entry->told_ns = d->now_ns;
	entry->told_gist = gist_of(finding);
	if (d->options->alerts) {
		err = alerts__add(d->store, event, finding, d->now_ns);
		d->alerts++;
	}
	return err;
}

static int close_entry(struct docket *d, struct ledger_entry *entry, enum ledger_state state)
{
	entry->state = state;
	return tell(d, entry, "closed");
}

/* A look that has lost sight of the cause does not erase it. */
static int absorb(struct ledger_entry *entry, json_t *fresh)
{
	json_int_t start_ns = MIN(field__integer(entry->finding, "start_ns", INT64_MAX),
				  field__integer(fresh, "start_ns", 0));
	json_int_t end_ns = field__integer(fresh, "end_ns", 0);

	if (!field__is(fresh, "cause", "unknown") ||
	    field__is(entry->finding, "cause", "unknown") ||
	    compare(entry->finding, fresh) != SAME_RANKS) {
		json_decref(entry->finding);
		entry->finding = json_incref(fresh);
	}
	if (json_object_set_new(entry->finding, "start_ns", json_integer(start_ns)) ||
	    json_object_set_new(entry->finding, "end_ns", json_integer(end_ns)))
		return -ENOMEM;
	return 0;
}

static int note_presence(struct docket *d, struct ledger_entry *entry, json_t *fresh)
{
	bool opens = entry->state != LEDGER_OPEN || !entry->told_ns;
	int err = absorb(entry, fresh);

	entry->relapses += entry->state != LEDGER_OPEN;
	entry->state = LEDGER_OPEN;
	entry->last_seen_ns = entry->checked_ns = d->now_ns;
	if (!err && !d->ended)
		err = triggers__consider(&d->triggers, &d->options->limits, d->store, d->job, entry,
					 d->now_ns);
	if (!err && opens)
		err = tell(d, entry, "opened");
	else if (!err && entry->told_gist != gist_of(entry->finding) &&
		 entry->told_ns + RETELL_NS <= d->now_ns)
		err = tell(d, entry, "changed");
	if (!err && d->ended)
		err = close_entry(d, entry, LEDGER_JOB_ENDED);
	return err ?: ledger__save(d->store, d->job, entry);
}

static int note_absence(struct docket *d, struct ledger_entry *entry)
{
	uint64_t wait_ns = d->options->close_after_ns << MIN(entry->relapses, MOST_DOUBLINGS);
	const struct diagnosis *diagnosis = d->diagnosis;
	bool in_doubt = diagnosis && diagnosis->verdict.state == VERDICT_TOO_LITTLE_EVIDENCE;
	int err = 0;

	entry->checked_ns = d->now_ns;
	if (!diagnosis)
		err = close_entry(d, entry, LEDGER_NO_DATA);
	else if (d->ended)
		err = close_entry(d, entry, LEDGER_JOB_ENDED);
	else if (entry->last_seen_ns + (in_doubt ? DOUBT_FACTOR : 1) * wait_ns <= d->now_ns)
		err = close_entry(d, entry, in_doubt ? LEDGER_NO_DATA : LEDGER_RECOVERED);
	return err ?: ledger__save(d->store, d->job, entry);
}

static int follow_up(struct docket *d, struct ledger_entry *entry, json_t *fresh)
{
	if (entry->state == LEDGER_OPEN)
		return fresh ? note_presence(d, entry, fresh) : note_absence(d, entry);
	/* After a restart, the same data gives the same finding again. */
	if (!fresh ||
	    field__integer(fresh, "end_ns", 0) <= field__integer(entry->finding, "end_ns", 0))
		return 0;
	if (entry->state == LEDGER_JOB_ENDED && d->ended)
		return absorb(entry, fresh) ?: ledger__save(d->store, d->job, entry);
	return note_presence(d, entry, fresh);
}

static int open_entry(struct docket *d, json_t *fresh, size_t index)
{
	struct ledger_entry entry = { .first_seen_ns = d->now_ns };
	int err;

	snprintf(entry.id, sizeof(entry.id), "%012llx",
		 hash_ranks(fresh, d->job, d->now_ns + index) & ID_MASK);
	err = note_presence(d, &entry, fresh);
	json_decref(entry.finding);
	return err;
}

static int update(struct docket *d)
{
	json_t *fresh = json_array();
	int err = ledger__load(d->store, d->job, d->now_ns - DOCKET_RELAPSE_NS, &d->entries);

	d->sightings = calloc(d->entries.count + 1, sizeof(json_t *));
	if (!fresh || !d->sightings)
		err = -ENOMEM;
	for (size_t i = 0; !err && d->diagnosis && i < d->diagnosis->findings.count; i++)
		if (json_array_append_new(fresh, finding__json(&d->diagnosis->findings.items[i])))
			err = -ENOMEM;
	for (enum likeness wanted = SAME_RANKS; !err && wanted > UNLIKE; wanted--)
		match(d, fresh, wanted);
	for (size_t i = 0; !err && i < d->entries.count; i++)
		err = follow_up(d, &d->entries.items[i], d->sightings[i]);
	for (size_t i = 0; !err && i < json_array_size(fresh); i++)
		err = open_entry(d, json_array_get(fresh, i), i);
	json_decref(fresh);
	return err;
}

static void announce(const struct docket *d)
{
	triggers__send(&d->triggers, d->options->data_dir);
	vector__each(finding, &d->news) {
		const char *id = field__text(*finding, "id"),
			   *closed = field__text(*finding, "closed");
		/* Under `lockstep run` only warnings show, and a hung job never reaches its
		 * summary. */
		bool urgent = !d->ended && field__is(*finding, "kind", "hang");

		if (*closed)
			log_info("job %s: finding %s is closed: %s", d->job, id, closed);
		else
			log__write(urgent ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
				   "job %s: finding %s is open: %s", d->job, id,
				   field__text(*finding, "summary"));
	}
}

static void clear(struct docket *d)
{
	for (size_t i = 0; d->sightings && i < d->entries.count; i++)
		json_decref(d->sightings[i]);
	free(d->sightings);
	vector__each(finding, &d->news)
		json_decref(*finding);
	vector__free(&d->news);
	triggers__clear(&d->triggers);
	ledger_entries__clear(&d->entries);
}

int docket__apply(struct store *store, const struct docket_options *options, const char *job,
		  const struct diagnosis *diagnosis, uint64_t now_ns)
{
	struct docket d = { store,           options, job, diagnosis, diagnosis && diagnosis->ended,
			    .now_ns = now_ns };
	int64_t open = 0;
	int err =
		sql__integer(store, &open,
			     "SELECT count(*) FROM findings WHERE job = ? AND state = 0", "t", job);

	if (err || (!open && (!diagnosis || !diagnosis->findings.count)))
		return err;
	err = store__begin(store) ?: store__claim_job(store, job, now_ns, options->lease_ns);
	err = err ?: update(&d) ?: store__commit(store);
	store__rollback(store);
	if (!err)
		announce(&d);
	clear(&d);
	return err ?: d.alerts;
}
