/* submit.c - POST /api/v1/captures: completes a request, enters it and sends it to the agents. */
#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#include "collector/coordination/capture_routes.h"
#include "collector/coordination/dossier.h"
#include "collector/coordination/fields.h"
#include "common/mailbox.h"
#include "common/text_file.h"

/* A timed capture starts this long after it is sent, at the same moment on every node. */
#define LEAD_NS (250 * NS_PER_MS)
#define MAX_OPEN_CAPTURES 1000

static json_t *new_id(const char *prefix, uint64_t now_ns)
{
	time_t seconds = (time_t)(now_ns / NS_PER_S);
	uint32_t unique;
	char date[32];
	struct tm tm;

	if (getrandom(&unique, sizeof(unique), 0) != sizeof(unique))
		unique = (uint32_t)now_ns;
	strftime(date, sizeof(date), "%Y%m%d-%H%M%S", gmtime_r(&seconds, &tm));
	return json_sprintf("%s%s-%06x", prefix, date, unique & 0xffffff);
}

static bool starts_at_once(const struct request *r)
{
	return r->type == REQUEST_START && !r->start_ns && !r->ago_ns && !r->wait_ns &&
	       !r->until_stopped && !request__uses_steps(r) && !request__samples_nodes(r);
}

static struct request *complete(json_t *json, uint64_t now_ns, struct request_error *error)
{
	bool dump = field__is(json, "type", "stacks");
	struct request *r;

	if (!json_object_get(json, "version"))
		json_object_set_new(json, "version", json_integer(REQUEST_VERSION));
	if (!json_object_get(json, "id") &&
	    (dump || !json_object_get(json, "type") || field__is(json, "type", "start")))
		json_object_set_new(json, "id", new_id(dump ? "stacks-" : "", now_ns));
	if (!json_object_get(json, "id") && field__is(json, "type", "mode"))
		json_object_set_new(json, "id", new_id("mode-", now_ns));
	r = request__from_json(json, now_ns, error);
	if (!r || !starts_at_once(r))
		return r;
	json_object_set_new(json, "start_time", request__time(r->sent_ns + LEAD_NS + r->warmup_ns));
	request__free(r);
	return request__from_json(json, now_ns, error);
}

static int read_body(struct api_call *call, uint64_t now_ns, struct request **out)
{
	const struct api_request *http = call->request;
	struct request_error error;
	json_error_t syntax;
	json_t *json;
	char *text;
	int err = text_file__decode(http->body ?: "", http->body_bytes, &text);

	if (err)
		return api__fail(call, API_BAD_REQUEST, "cannot read the request: %s",
				 text_file__explain(err));
	json = json_loads(text, JSON_REJECT_DUPLICATES, &syntax);
	free(text);
	if (!json)
		return api__fail(call, API_BAD_REQUEST, "invalid JSON at line %d, column %d: %s",
				 syntax.line, syntax.column, syntax.text);
	*out = complete(json, now_ns, &error);
	json_decref(json);
	if (!*out)
		return api__fail(call, API_BAD_REQUEST, "%s", error.text);
	if ((*out)->type == REQUEST_ASSIGN)
		return api__fail(call, API_BAD_REQUEST, "only the collector sends an assign");
	return 0;
}

static int send_request(struct api_call *call, const struct request *r)
{
	const char *dir = call->services->data_dir;
	char *text = json_dumps(r->json, JSON_COMPACT);
	size_t bytes = text ? strlen(text) : 0;
	int err = text ? 0 : -ENOMEM;

	if (!err && bytes <= REQUEST_MAX_BYTES)
		err = mailbox__post(dir, text, bytes);
	free(text);
	if (bytes > REQUEST_MAX_BYTES)
		return api__fail(call, API_TOO_LARGE, "the request has %zu bytes; the limit is %zu",
				 bytes, REQUEST_MAX_BYTES);
	if (err)
		return api__fail(call, API_UNAVAILABLE,
				 "cannot write the request to %s/control: %s", dir, strerror(-err));
	return 0;
}

static int start(struct api_call *call, const struct request *r, const json_t *open, json_t *reply)
{
	int err = dossier__create(call->store, r->id, r, true, clock__unix_ns());

	json_object_set_new(reply, "repeated", json_boolean(err == -EEXIST));
	if (err == -EEXIST)
		return 0;
	if (!err && json_array_size(open) >= MAX_OPEN_CAPTURES)
		return api__fail(call, API_UNAVAILABLE,
				 "%d captures are open already; wait, or stop some",
				 MAX_OPEN_CAPTURES);
	return err ?: send_request(call, r);
}

static bool is_running(const struct dossier *d, const struct request *steering)
{
	vector__each(a, &d->answers)
		if (request__names_node(steering, a->node) &&
		    (a->state == NO_ANSWER || !capture_state__is_final(a->state)))
			return true;
	return !d->answers.count;
}

static bool is_of_job(const struct dossier *d, const char *job)
{
	json_t *name = json_string(job), *process;
	bool found = list__has(d->jobs, name) ||
		     (d->requested && d->request && field__is(d->request->json, "job", job));
	size_t i;

	json_decref(name);
	vector__each(a, &d->answers) {
		json_array_foreach(json_object_get(a->status, "processes"), i, process)
			found |= field__is(process, "job", job);
	}
	return found;
}

/* Sends it even if it seems to apply to nothing, as a node may be ahead of the collector. */
static int steer(struct api_call *call, const struct request *r, const json_t *open, json_t *reply)
{
	json_t *affected = json_array(), *others = json_array(), *id;
	struct dossier d;
	size_t i;
	int err = 0;

	json_array_foreach(open, i, id) {
		if (err)
			break;
		err = dossier__load(call->store, json_string_value(id), NULL, &d);
		if (!err && is_running(&d, r) && (!r->job || is_of_job(&d, r->job)))
			json_array_append(!r->id || !strcmp(r->id, d.id) ? affected : others, id);
		dossier__clear(&d);
	}
	json_object_set_new(reply, "captures", affected);
	json_object_set_new(reply, "others", others);
	return err ?: send_request(call, r);
}

int api__submit(struct api_call *call)
{
	struct request *r = NULL;
	json_t *open = NULL, *reply = NULL;
	int err = api__parse(call, &(struct option_group){ 0 });

	err = err ?: read_body(call, clock__unix_ns(), &r);
	if (!err && r) {
		bool starts = r->type == REQUEST_START || r->type == REQUEST_STACKS;

		reply = json_pack("{ss* so}", "id", r->id, "sent", request__time(r->sent_ns));
		/* Answers wait for this transaction, so they find the capture entered. */
		err = store__begin(call->store) ?: dossier__list(call->store, false, &open);
		if (!err && r->type == REQUEST_MODE)
			err = send_request(call, r);
		else if (!err)
			err = (starts ? start : steer)(call, r, open, reply);
		err = err ?: store__commit(call->store);
		store__rollback(call->store);
	}
	err = err ?: api__reply_json(call, json_incref(reply));
	json_decref(reply);
	json_decref(open);
	request__free(r);
	return err;
}
