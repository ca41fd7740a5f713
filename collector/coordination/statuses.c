#include "collector/coordination/statuses.h"

#include <errno.h>
#include <string.h>

#include "collector/coordination/dossier.h"
#include "collector/coordination/fields.h"
#include "collector/coordination/mode_answers.h"
#include "collector/store/sql.h"

#define MAX_STATUS_BYTES (1 << 20)
#define NOTICES_KEPT 100
#define NODE_KEPT_NS (86400 * NS_PER_S)
/* A message that is older is being read late. A younger one may just come from a slow clock. */
#define CLOCK_ERROR_NS (300 * NS_PER_S)

/* In an upsert: whether the new row was sent after the one that is stored. */
#define IS_NEWER(table)                                                                            \
	"CASE WHEN " table ".agent_run = excluded.agent_run THEN " table                           \
	".serial < excluded.serial"                                                                \
	" ELSE " table ".time_ns < excluded.time_ns END"

struct status {
	json_t *json;
	const char *node, *agent_run, *id;
	int64_t serial;
	uint64_t time_ns, seen_ns;
};

static int take_heartbeat(struct store *store, const struct status *s)
{
	int err = sql__execute(
		store,
		"INSERT INTO nodes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (name) DO UPDATE"
		" SET agent_run = ?2, serial = ?3, time_ns = ?4, seen_ns = ?5, leaving = ?6,"
		" heartbeat = ?7 WHERE " IS_NEWER("nodes"),
		"ttiuuij", s->node, s->agent_run, s->serial, s->time_ns, s->seen_ns,
		(int64_t)field__flag(s->json, "leaving"), s->json);

	return err
		       ?: sql__execute(store, "DELETE FROM nodes WHERE seen_ns < ?", "i",
				       (int64_t)(s->seen_ns - NODE_KEPT_NS));
}

/* What belongs to no capture: an ignored stop, or the refusal of a request without an id. */
static int take_notice(struct store *store, const struct status *s)
{
	int64_t number = 0;
	int err = sql__integer(store, &number,
			       "INSERT INTO notices (node, agent_run, serial, status)"
			       " VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING number",
			       "ttij", s->node, s->agent_run, s->serial, s->json);

	if (err || !number)
		return err;
	return sql__execute(store,
			    "DELETE FROM notices WHERE number NOT IN"
			    " (SELECT number FROM notices ORDER BY number DESC LIMIT ?)",
			    "i", (int64_t)NOTICES_KEPT);
}

static int enter_capture(struct store *store, const struct status *s, bool requested)
{
	const json_t *json = json_object_get(s->json, "request");
	struct request_error error;
	struct request *request = json ? request__from_json(json, s->time_ns, &error) : NULL;
	int err;

	if (request && !field__is(request->json, "id", s->id)) {
		request__free(request);
		request = NULL;
	}
	err = dossier__create(store, s->id, request, requested, s->seen_ns);
	request__free(request);
	return err == -EEXIST ? 0 : err;
}

static int take_answer(struct store *store, const struct status *s, enum capture_state state)
{
	bool requested =
		!field__is(s->json, "origin", "process") && !field__is(s->json, "origin", "agent");
	int64_t taken = 0;
	int err = enter_capture(store, s, requested);

	json_object_del(s->json, "request");
	/* An agent that has forgotten a capture cannot take back its result. */
	if (!err)
		err = sql__integer(
			store, &taken,
			"INSERT INTO answers (capture, node, agent_run, serial, time_ns, seen_ns,"
			" done, status) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)"
			" ON CONFLICT (capture, node) DO UPDATE SET agent_run = ?3, serial = ?4,"
			" time_ns = ?5, seen_ns = ?6, done = ?7, status = ?8"
			" WHERE answers.done * ?9 = 0 AND " IS_NEWER("answers") " RETURNING 1",
			"tttiuuiji", s->id, s->node, s->agent_run, s->serial, s->time_ns,
			s->seen_ns, (int64_t)(state == CAPTURE_DONE), s->json, (int64_t)requested);
	if (err || !taken)
		return err;
	/* A node that joins late, or a rank that starts anew, is waited for again. */
	return sql__execute(store,
			    "UPDATE captures SET changed_ns = ?, closed = closed * ? WHERE id = ?",
			    "uit", s->seen_ns,
			    (int64_t)(state == CAPTURE_REFUSED || state == CAPTURE_FAILED), s->id);
}

static int refuse(const char **reason, const char *text)
{
	*reason = text;
	return -EBADMSG;
}

static int take(struct store *store, const struct status *s, const char **reason)
{
	int state = capture_state__parse(field__text(s->json, "state"));

	if (!json_is_object(s->json))
		return refuse(reason, "it is on the status topic but is not a JSON object");
	if (field__integer(s->json, "version", 0) != STATUS_VERSION)
		return refuse(reason,
			      "it is a status of an unknown version; upgrade the collector");
	if (!*s->node || !*s->agent_run || s->serial < 0 || !s->time_ns)
		return refuse(reason, "it is a status without node, agent_run, serial or time");
	if (strlen(s->node) > STORE_MAX_NAME_BYTES || strlen(s->agent_run) > STORE_MAX_NAME_BYTES ||
	    strlen(s->id) > STORE_MAX_NAME_BYTES)
		return refuse(reason, "it is a status with a name that is too long");
	if (field__is(s->json, "type", "heartbeat"))
		return take_heartbeat(store, s);
	if (field__is(s->json, "type", "mode"))
		return mode_answers__take(store, s->json, s->seen_ns);
	if (field__is(s->json, "type", "ignored"))
		return take_notice(store, s);
	if (!field__is(s->json, "type", "capture") || state < 0 ||
	    (*s->id && !request__is_valid_id(s->id)))
		return refuse(reason, "it is a status with an unknown type or state, or a bad id");
	return *s->id ? take_answer(store, s, state) : take_notice(store, s);
}

int statuses__take(struct store *store, const void *text, size_t bytes, uint64_t now_ns,
		   const char **reason)
{
	json_t *json = bytes <= MAX_STATUS_BYTES ? json_loadb(text, bytes, 0, NULL) : NULL;
	struct status s = { .json = json,
			    .node = field__text(json, "node"),
			    .agent_run = field__text(json, "agent_run"),
			    .id = field__text(json, "id"),
			    .serial = field__integer(json, "serial", -1),
			    .time_ns = field__time_ns(json, "time") };
	int err;

	s.seen_ns = s.time_ns < now_ns - CLOCK_ERROR_NS ? s.time_ns : now_ns;
	err = take(store, &s, reason);
	json_decref(json);
	return err;
}
