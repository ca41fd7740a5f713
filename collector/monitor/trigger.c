#include "collector/monitor/trigger.h"

#include <errno.h>
#include <string.h>

#include "collector/coordination/dossier.h"
#include "collector/coordination/fields.h"
#include "common/log.h"
#include "common/mailbox.h"

#define HOUR_NS (3600 * NS_PER_S)
#define HISTORY_S 60 /* that agents keep */
#define STRAGGLER_AGO_S 20
#define BEFORE_HANG_S 10
#define MAX_SIZE "32M"

/* A hang's capture shows the last steps that worked. */
static json_int_t seconds_ago(const json_t *finding, uint64_t now_ns)
{
	uint64_t start_ns = field__integer(finding, "start_ns", 0);

	if (!field__is(finding, "kind", "hang"))
		return STRAGGLER_AGO_S;
	return (json_int_t)MIN((now_ns - MIN(start_ns, now_ns)) / NS_PER_S + BEFORE_HANG_S,
			       HISTORY_S);
}

/* Leaves *out NULL for a job that is small enough to be captured whole. */
static int choose_ranks(struct store *store, const char *name, const json_t *finding, json_t **out)
{
	const json_t *own = json_object_get(finding, "ranks");
	struct store_job job;
	int err = store__job(store, name, &job);
	size_t peers;

	if (err || job.ranks.count <= TRIGGER_MAX_RANKS) {
		store_job__clear(&job);
		return err;
	}
	*out = json_array();
	for (size_t i = 0; i < MIN(json_array_size(own), TRIGGER_MAX_RANKS / 2); i++)
		err |= json_array_append(*out, json_array_get(own, i));
	peers = TRIGGER_MAX_RANKS - json_array_size(*out);
	for (size_t i = 0; i < peers; i++)
		err |= list__add_once(
			*out, json_integer(job.ranks.items[i * job.ranks.count / peers].rank));
	store_job__clear(&job);
	return err ? -ENOMEM : 0;
}

/* Takes `json`. */
static int enter(struct triggers *triggers, struct store *store, json_t *json, uint64_t now_ns)
{
	struct request_error error;
	struct request *r = json ? request__from_json(json, now_ns, &error) : NULL;

	if (json && !r)
		log_warn_limited("cannot make a capture for a finding: %s", error.text);
	json_decref(json);
	if (!r)
		return json ? -EINVAL : -ENOMEM;
	if (vector__push(triggers, r)) {
		request__free(r);
		return -ENOMEM;
	}
	return dossier__create(store, r->id, r, true, now_ns);
}

static int enter_both(struct triggers *triggers, struct store *store, const char *job,
		      const struct ledger_entry *entry, uint64_t now_ns)
{
	json_t *ranks = NULL;
	int err = choose_ranks(store, job, entry->finding, &ranks);

	if (!err)
		err = enter(triggers, store,
			    json_pack("{si ss+ ss sO* sI ss s{ss}}", "version", REQUEST_VERSION,
				      "id", STORE_AUTOMATIC_PREFIX, entry->id, "job", job, "ranks",
				      ranks, "ago", seconds_ago(entry->finding, now_ns), "max_size",
				      MAX_SIZE, "metadata", "finding", entry->id),
			    now_ns);
	if (!err)
		err = enter(triggers, store,
			    json_pack("{si ss ss++ ss sO*}", "version", REQUEST_VERSION, "type",
				      "stacks", "id", STORE_AUTOMATIC_PREFIX, entry->id, "-stacks",
				      "job", job, "ranks", ranks),
			    now_ns);
	json_decref(ranks);
	return err;
}

int triggers__consider(struct triggers *triggers, const struct trigger_limits *limits,
		       struct store *store, const char *job, struct ledger_entry *entry,
		       uint64_t now_ns)
{
	const char *kind = field__text(entry->finding, "kind");
	uint64_t end_ns = field__integer(entry->finding, "end_ns", 0);
	int64_t of_job = 0, of_all = 0;
	int err;

	if (!limits->per_hour || entry->captured_ns || end_ns + HISTORY_S * NS_PER_S < now_ns ||
	    (strcmp(kind, "straggler") != 0 && strcmp(kind, "hang") != 0))
		return 0;
	err = ledger__count_captures(store, job, kind, now_ns - limits->gap_ns, &of_job);
	if (!err && !of_job)
		err = ledger__count_captures(store, NULL, NULL, now_ns - HOUR_NS, &of_all);
	if (err || of_job || of_all >= limits->per_hour)
		return err;
	err = enter_both(triggers, store, job, entry, now_ns);
	if (!err)
		entry->captured_ns = now_ns;
	return err == -EINVAL ? 0 : err; /* the finding is worth keeping without them */
}

void triggers__send(const struct triggers *triggers, const char *data_dir)
{
	vector__each(request, triggers) {
		char *text = json_dumps((*request)->json, JSON_COMPACT);
		int err = text ? mailbox__post(data_dir, text, strlen(text)) : -ENOMEM;

		if (err)
			log_warn_limited("cannot write the request %s to %s/control: %s",
					 (*request)->id, data_dir, strerror(-err));
		free(text);
	}
}

void triggers__clear(struct triggers *triggers)
{
	vector__each(request, triggers)
		request__free(*request);
	vector__free(triggers);
}
