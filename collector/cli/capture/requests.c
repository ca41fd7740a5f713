#include "collector/cli/capture/requests.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/cli/query.h"
#include "collector/cli/trace.h"
#include "collector/coordination/fields.h"
#include "common/log.h"
#include "common/status.h"

#define FIRST_POLL_US 20000
#define LAST_POLL_US 500000
#define ANSWERS_NS (5 * NS_PER_S)
/* A collector that restarts meanwhile is given this long. */
#define RETRIES 5
#define RETRY_S 2
#define LINE_BYTES 512

static void list_names(const json_t *names, char out[LINE_BYTES])
{
	size_t used = 0, i;
	json_t *name;

	out[0] = '\0';
	json_array_foreach(names, i, name)
		if (used < LINE_BYTES)
			used += (size_t)snprintf(out + used, LINE_BYTES - used, "%s'%s'",
						 i ? ", " : "", json_string_value(name) ?: "");
}

static int list_running_jobs(struct client *client, json_t *names)
{
	json_t *nodes = NULL, *node, *ranks;
	const char *job;
	size_t i;
	int status =
		client__require_collector(client)
			?: client__json(client, &(struct api_request){ .path = "/api/v1/nodes" },
					&nodes);

	json_array_foreach(nodes, i, node) {
		if (!field__is(node, "state", "alive"))
			continue;
		json_object_foreach(json_object_get(node, "jobs"), job, ranks)
			list__add_once(names, json_string(job));
	}
	json_decref(nodes);
	return status;
}

int requests__default_target(struct client *client, json_t *request)
{
	static const char *const targets[] = { "job",     "nodes",     "pids",
					       "process", "command",   "namespace",
					       "labels",  "gpu_nodes", "cpu_nodes" };
	char list[LINE_BYTES];
	json_t *names;
	int status;

	for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
		if (json_object_get(request, targets[i]))
			return 0;
	names = json_array();
	status = list_running_jobs(client, names);
	if (!status && json_array_size(names) == 1) {
		json_object_set(request, "job", json_array_get(names, 0));
	} else if (!status) {
		list_names(names, list);
		log_error("name a target, such as --job JOB; %s%s",
			  *list ? "the running jobs are " : "no agent has reported a job yet",
			  list);
		status = EXIT_USAGE;
	}
	json_decref(names);
	return status;
}

int requests__submit(struct client *client, const json_t *request, json_t **reply)
{
	char *body = json_dumps(request, JSON_COMPACT), list[LINE_BYTES];
	struct api_request post = { "/api/v1/captures", NULL, body, body ? strlen(body) : 0 };
	int status = body ? client__require_collector(client) : EXIT_FAILURE;

	*reply = NULL;
	status = status ?: client__json(client, &post, reply);
	free(body);
	if (field__flag(*reply, "repeated"))
		log_info("capture %s exists already, so nothing new was started",
			 field__text(*reply, "id"));
	if (!json_object_get(*reply, "captures") ||
	    json_array_size(json_object_get(*reply, "captures")))
		return status;
	list_names(json_object_get(*reply, "others"), list);
	log_warn("the %s was ignored: no capture%s%s is running%s%s", field__text(request, "type"),
		 *field__text(request, "id") ? " with the id " : "", field__text(request, "id"),
		 *list ? "; these are: " : "", list);
	return status;
}

int requests__poll(struct client *client, const char *id, json_t **capture)
{
	const struct api_parameter parameters[] = { { "id", id }, { 0 } };

	return client__json(
		client,
		&(struct api_request){ .path = "/api/v1/capture", .parameters = parameters },
		capture);
}

bool requests__is_over(const json_t *capture)
{
	return !field__is(capture, "state", "open");
}

static const char *sentence_of(const json_t *remark)
{
	return json_string_value(remark) ?: field__text(remark, "message");
}

static void warn_of_each(const json_t *capture, const char *key)
{
	const json_t *list = json_object_get(capture, key);

	for (size_t i = 0; i < json_array_size(list); i++)
		log_warn("%s", sentence_of(json_array_get(list, i)));
}

int requests__report(const json_t *capture)
{
	const char *id = field__text(capture, "id");

	warn_of_each(capture, "missed");
	warn_of_each(capture, "warnings");
	if (field__is(capture, "state", "partial"))
		log_warn("capture %s is partial", id);
	if (!field__is(capture, "state", "failed"))
		return EXIT_SUCCESS;
	log_error("capture %s failed: %s", id, field__text(capture, "reason"));
	return EXIT_FAILURE;
}

static const char *phase_of(const json_t *node)
{
	if (field__is(node, "state", "no_answer"))
		return "yet to answer";
	if (field__is(node, "waiting_for", "targets"))
		return "waiting for a target";
	if (field__is(node, "state", "done") && !field__flag(node, "stored"))
		return "sending";
	if (field__is(node, "state", "recording") && field__flag(node, "paused"))
		return "paused";
	return field__is(node, "state", "warming_up") ? "warming up" : field__text(node, "state");
}

/* Logs such as "2 nodes recording, 1 node done", unless `shown` says that already. */
static void show_progress(const json_t *capture, char shown[LINE_BYTES])
{
	json_t *counts = json_object(), *value;
	char line[LINE_BYTES] = "";
	const char *phase;
	size_t used = 0, i;

	json_array_foreach(json_object_get(capture, "nodes"), i, value)
		json_object_set_new(counts, phase_of(value),
				    json_integer(field__integer(counts, phase_of(value), 0) + 1));
	json_object_foreach(counts, phase, value)
		if (used < sizeof(line))
			used += (size_t)snprintf(line + used, sizeof(line) - used,
						 "%s%lld node%s %s", used ? ", " : "",
						 json_integer_value(value),
						 json_integer_value(value) == 1 ? "" : "s", phase);
	json_decref(counts);
	if (*line && strcmp(line, shown) != 0)
		log_info("capture %s: %s", field__text(capture, "id"), line);
	memcpy(shown, line, sizeof(line));
}

/* Refusals alone are not enough: the capture is then about to be over, and to fail. */
static bool is_accepted(const json_t *capture)
{
	bool accepted = false;
	json_t *node;
	size_t i;

	json_array_foreach(json_object_get(capture, "nodes"), i, node) {
		if (field__is(node, "state", "no_answer"))
			return false;
		accepted |= !json_object_get(node, "code");
	}
	return accepted;
}

/* The store is read after the check, so a collector that has just ended has left its last word. */
static int poll_again(struct client *client, const char *id, json_t **capture)
{
	for (int attempt = 1;; attempt++) {
		bool running = client__has_collector(client);
		int status;

		json_decref(*capture);
		status = requests__poll(client, id, capture);
		if (!status && (running || requests__is_over(*capture)))
			return 0;
		if (attempt > RETRIES)
			break;
		sleep(RETRY_S);
	}
	log_error("the collector went away while capture %s was open; once it is back, repeat the "
		  "command with --id %s",
		  id, id);
	return EXIT_FAILURE;
}

bool requests__lacks_steps(struct client *client, const char *id)
{
	json_t *capture = NULL, *node;
	bool lacks = false;
	size_t i;

	while (!poll_again(client, id, &capture) && !requests__is_over(capture) &&
	       !is_accepted(capture))
		usleep(FIRST_POLL_US);
	json_array_foreach(json_object_get(capture, "nodes"), i, node)
		lacks |= field__is(capture, "state", "failed") &&
			 field__is(node, "code", STATUS_NO_STEPS);
	json_decref(capture);
	return lacks;
}

int requests__wait(struct client *client, const char *id, enum request_wait how, json_t **capture)
{
	uint64_t deadline_ns = clock__monotonic_ns() + ANSWERS_NS;
	unsigned int pause_us = FIRST_POLL_US;
	int status = requests__poll(client, id, capture);
	char shown[LINE_BYTES] = "";

	while (!status) {
		if (how == REQUEST_WAIT_PROGRESS)
			show_progress(*capture, shown);
		if (requests__is_over(*capture) ||
		    (how == REQUEST_WAIT_ANSWERS && is_accepted(*capture)))
			return requests__report(*capture);
		if (how == REQUEST_WAIT_ANSWERS && clock__monotonic_ns() >= deadline_ns) {
			log_warn("not every node has answered yet; follow it with --id %s --wait",
				 id);
			return requests__report(*capture);
		}
		usleep(pause_us);
		pause_us = MIN(pause_us + pause_us / 16, LAST_POLL_US);
		status = poll_again(client, id, capture);
	}
	return status;
}

/* "out/x.json.gz" becomes "out/x_JOB.json.gz". A job's name is not trusted to be a file name. */
static void insert_job(const char *path, const char *job, size_t number, char out[PATH_MAX])
{
	const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	const char *suffix = strchrnul(base + !!*base, '.');
	char name[128];

	snprintf(name, sizeof(name), "%zu-%.100s", number, job);
	for (char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && *at != '-')
			*at = '_';
	snprintf(out, PATH_MAX, "%.*s_%s%s", (int)(suffix - path), path, name, suffix);
}

/* What requests__report() has said, which the trace's notes would repeat. */
static json_t *reported(const json_t *capture)
{
	json_t *sentences = json_object(), *remark;
	size_t i;

	json_array_foreach(json_object_get(capture, "missed"), i, remark)
		json_object_set(sentences, sentence_of(remark), json_true());
	json_array_foreach(json_object_get(capture, "warnings"), i, remark)
		json_object_set(sentences, sentence_of(remark), json_true());
	return sentences;
}

int requests__save(struct client *client, const json_t *capture, const char *path, bool per_rank)
{
	const json_t *jobs = json_object_get(capture, "jobs");
	struct trace_query fields = TRACE_QUERY_INIT;
	char own_path[PATH_MAX];
	struct stat info;
	bool folder =
		query__path_ends_with(path, "/") || (!stat(path, &info) && S_ISDIR(info.st_mode));
	bool as_given = json_array_size(jobs) == 1 || (per_rank && folder) || !strcmp(path, "-");
	json_t *shown = reported(capture);
	int status = 0;

	client__skip_notes(client, shown);
	fields.capture = field__text(capture, "id");
	for (size_t i = 0; i < json_array_size(jobs) && !status; i++) {
		fields.job = json_string_value(json_array_get(jobs, i)) ?: "";
		insert_job(path, fields.job, i + 1, own_path);
		status = (per_rank ? trace__save_per_rank
				   : trace__save)(client, &fields, as_given ? path : own_path);
		if (!status && !per_rank && !as_given)
			puts(own_path);
	}
	client__skip_notes(client, NULL);
	json_decref(shown);
	return status;
}
