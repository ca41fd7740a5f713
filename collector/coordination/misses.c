#include "collector/coordination/misses.h"

#include <inttypes.h>
#include <string.h>

#include "collector/coordination/fields.h"
#include "common/macros.h"

#define MAX_WORLD_SIZE (1 << 20)
#define NUMBERS_BYTES 200

/* A set of numbers is a JSON object with their digits as keys. */
struct number_key {
	char text[24];
};

static struct number_key key_of(json_int_t number)
{
	struct number_key key;

	snprintf(key.text, sizeof(key.text), "%lld", number);
	return key;
}

/* Returns whether the number is new to the set. */
static bool mark(json_t *set, json_int_t number)
{
	struct number_key key = key_of(number);

	return !json_object_get(set, key.text) && !json_object_set(set, key.text, json_true());
}

struct search {
	const struct dossier *dossier;
	json_t *missed;
	json_t *ranks, *pids; /* those that are recorded, or whose absence is explained */
	bool pids_complete;
	int failed;
};

/* Writes such as "ranks 0-3, 7". */
static void write_numbers(char out[NUMBERS_BYTES], const char *noun, const json_t *list)
{
	size_t count = json_array_size(list), i = 0;
	int used = sprintf(out, "%s%s", noun, count > 1 ? "s" : "");

	while (i < count && used < NUMBERS_BYTES - 80) {
		size_t first = i;
		json_int_t low = json_integer_value(json_array_get(list, i++)), high = low;

		while (i < count && high < INT32_MAX &&
		       json_integer_value(json_array_get(list, i)) == high + 1) {
			high++;
			i++;
		}
		used += sprintf(out + used, "%s %lld", first ? "," : "", low);
		if (high > low)
			used += sprintf(out + used, "-%lld", high);
	}
	if (i < count)
		sprintf(out + used, " and %zu more", count - i);
}

/* `numbers` is a list of ranks or of pids, as `key` says. It may be empty if there is a node. */
static void add(struct search *s, const char *node, const char *key, json_t *numbers,
		const char *code, const char *reason)
{
	bool listed = json_array_size(numbers);
	char who[NUMBERS_BYTES] = "";
	json_t *message;

	if (listed)
		write_numbers(who, strcmp(key, "pids") ? "rank" : "pid", numbers);
	if (listed || node) {
		message = json_sprintf("missed %s%s%s%s: %s", who, listed && node ? " on " : "",
				       node ? "node " : "", node ?: "", reason);
		s->failed |= json_array_append_new(
			s->missed,
			json_pack("{ss* sO* ss ss so}", "node", node, key, listed ? numbers : NULL,
				  "code", code, "reason", reason, "message", message));
	}
	json_decref(numbers);
}

static bool is_whole(const struct answer *a)
{
	return a->state == CAPTURE_DONE && answer__is_settled(a);
}

static void claim_rank(struct search *s, const json_t *rank, json_t *claimed)
{
	const struct request *r = s->dossier->request;

	if (json_is_integer(rank) &&
	    (!r || request__names_number(r->ranks, json_integer_value(rank))) &&
	    mark(s->ranks, json_integer_value(rank)))
		json_array_append(claimed, (json_t *)rank);
}

/* Marks the node's processes as accounted for, and lists its ranks that were not yet. */
static json_t *claim(struct search *s, const struct answer *a)
{
	const json_t *processes = json_object_get(a->status, "processes");
	json_t *claimed = json_array();

	s->pids_complete &= json_array_size(processes) < STATUS_MAX_PROCESSES;
	for (size_t i = 0; i < json_array_size(processes); i++) {
		const json_t *process = json_array_get(processes, i);

		mark(s->pids, field__integer(process, "pid", 0));
		claim_rank(s, json_object_get(process, "rank"), claimed);
	}
	for (size_t i = 0; a->needed && !is_whole(a) && i < json_array_size(a->ranks); i++)
		claim_rank(s, json_array_get(a->ranks, i), claimed);
	return claimed;
}

static void explain_node(struct search *s, const struct answer *a)
{
	json_t *ranks = claim(s, a);
	const char *code = field__text(a->status, "code");
	char reason[REQUEST_ERROR_BYTES];

	if (a->state == NO_ANSWER) {
		/* The job has moved away from a node that is down. */
		if (json_array_size(a->ranks) && !json_array_size(ranks) &&
		    !(s->dossier->request && s->dossier->request->nodes)) {
			json_decref(ranks);
			return;
		}
		add(s, a->node, "ranks", ranks, "no_answer",
		    "its agent did not answer; is it running, and can it reach the broker?");
	} else if (!capture_state__is_final(a->state)) {
		snprintf(reason, sizeof(reason),
			 "its agent fell silent in the state '%s'; what it had sent is kept",
			 capture_state__name(a->state));
		add(s, a->node, "ranks", ranks, "silent", reason);
	} else if (a->state == CAPTURE_DONE) {
		snprintf(reason, sizeof(reason),
			 "only %" PRId64 " of its %" PRId64 " chunks arrived", a->stored_chunks,
			 field__integer(a->status, "chunks", 0));
		add(s, a->node, "ranks", ranks, "chunks_missing", reason);
	} else {
		add(s, a->node, "ranks", ranks, code, field__text(a->status, "reason"));
	}
}

static json_t *unclaimed(json_t *set, const json_t *wanted)
{
	json_t *left = json_array();

	for (size_t i = 0; i < json_array_size(wanted); i++)
		if (mark(set, json_integer_value(json_array_get(wanted, i))))
			json_array_append(left, json_array_get(wanted, i));
	return left;
}

static void explain_the_rest(struct search *s, const struct request *r)
{
	static const char absent[] = "no agent has such a process in its scope";
	json_t *left;

	if (request__samples_nodes(r))
		return;
	add(s, NULL, "ranks", unclaimed(s->ranks, r->ranks), STATUS_NO_MATCH, absent);
	if (s->pids_complete)
		add(s, NULL, "pids", unclaimed(s->pids, r->pids), STATUS_NO_MATCH, absent);
	if (r->ranks || r->nodes || request__picks_processes(r) || !json_object_size(s->ranks))
		return;
	left = json_array();
	for (int64_t rank = 0; rank < MIN(s->dossier->world_size, MAX_WORLD_SIZE); rank++)
		if (!json_object_get(s->ranks, key_of(rank).text))
			json_array_append_new(left, json_integer(rank));
	add(s, NULL, "ranks", left, STATUS_NO_MATCH,
	    "in the job's world size, but ended, or on a node without an agent");
}

json_t *misses__list(const struct dossier *d, bool over)
{
	struct search s = { d, json_array(), json_object(), json_object(), true, 0 };

	vector__each(a, &d->answers)
		if (is_whole(a))
			json_decref(claim(&s, a));
	vector__each(a, &d->answers)
		if (!is_whole(a) && !answer__is_bystander(a, d) &&
		    (over || a->state > CAPTURE_DONE))
			explain_node(&s, a);
	if (over && d->requested && d->request)
		explain_the_rest(&s, d->request);
	if (s.failed || !s.ranks || !s.pids) {
		json_decref(s.missed);
		s.missed = NULL;
	}
	json_decref(s.ranks);
	json_decref(s.pids);
	return s.missed;
}
