/* capture.c - `lockstep capture`. */
#include <string.h>

#include "collector/cli/commands.h"
#include "collector/cli/request_flags.h"
#include "collector/cli/requests.h"
#include "collector/coordination/fields.h"
#include "common/log.h"

struct capture_options {
	struct request_flags target, timing, content;
	struct client_options client;
	const char *path;
	bool wait, per_rank, json, pause, resume;
};

#define FIELD(name) offsetof(struct capture_options, name)
static const struct option_row rows[] = {
	{ "wait", OPTION_FLAG, FIELD(wait), .help = "Show progress until the capture is over" },
	{ "output", OPTION_STRING, FIELD(path), "PATH", NULL,
	  "Wait, then write the trace; gzipped if PATH ends in .gz", .letter = 'o' },
	{ "per-rank", OPTION_FLAG, FIELD(per_rank),
	  .help = "Write NAME_rankN.trace.json.gz; PATH is NAME, or a directory" },
	{ "json", OPTION_FLAG, FIELD(json), .help = "Print the capture's state instead of its id" },
	{ "pause", OPTION_FLAG, FIELD(pause),
	  .help = "Pause the capture of --id or --job, or all" },
	{ "resume", OPTION_FLAG, FIELD(resume), .help = "Resume it" },
	{ 0 },
};

static bool writes_to_stdout(const struct capture_options *o)
{
	return o->path && !strcmp(o->path, "-");
}

static int refuse(const char *message)
{
	log_error("%s", message);
	return EXIT_USAGE;
}

static int check_usage(const struct capture_options *o, json_t *request)
{
	const char *key;
	json_t *value;

	if (o->per_rank && (!o->path || writes_to_stdout(o)))
		return refuse("--per-rank writes files; give their name or directory with -o PATH");
	if (o->json && writes_to_stdout(o))
		return refuse("--json and -o - both write to standard output; give only one");
	if (o->pause && o->resume)
		return refuse("give --pause or --resume, not both");
	if (!o->pause && !o->resume)
		return 0;
	json_object_foreach(request, key, value)
		if (strcmp(key, "id") != 0 && strcmp(key, "job") != 0 && strcmp(key, "nodes") != 0)
			return refuse("--pause and --resume take only --id, --job and --node");
	return o->path || o->wait ? refuse("--pause and --resume take neither --wait nor -o") : 0;
}

static int build_request(const struct capture_options *o, json_t *request)
{
	int status = request_flags__apply(&o->target, target_flag_rows, request);

	status = status ?: request_flags__apply(&o->timing, timing_flag_rows, request);
	status = status ?: request_flags__apply(&o->content, content_flag_rows, request);
	return status ?: check_usage(o, request);
}

static int pause_or_resume(struct client *client, const struct capture_options *o, json_t *request)
{
	json_t *reply, *id;
	size_t i;
	int status;

	json_object_set_new(request, "type", json_string(o->pause ? "pause" : "resume"));
	status = requests__submit(client, request, &reply);
	json_array_foreach(json_object_get(reply, "captures"), i, id)
		log_info("%s capture %s", o->pause ? "pausing" : "resuming",
			 json_string_value(id) ?: "");
	json_decref(reply);
	return status;
}

static int follow(struct client *client, const struct capture_options *o, const char *id)
{
	bool waits = o->wait || o->path;
	json_t *capture;
	int status;

	if (!o->json && !writes_to_stdout(o)) {
		puts(id);
		fflush(stdout);
	}
	status = requests__wait(client, id, waits ? REQUEST_WAIT_PROGRESS : REQUEST_WAIT_ANSWERS,
				&capture);
	if (capture && o->json) {
		json_dumpf(capture, stdout, JSON_INDENT(2));
		putchar('\n');
	}
	if (!status && o->path)
		status = requests__save(client, capture, o->path, o->per_rank);
	json_decref(capture);
	return status;
}

/* --id alone follows a capture that exists, whatever its target was. */
static bool names_a_known_capture(struct client *client, const json_t *request)
{
	const struct api_parameter parameters[] = { { "id", field__text(request, "id") }, { 0 } };

	return json_object_size(request) == 1 && json_object_get(request, "id") &&
	       client__finds(client, &(struct api_request){ .path = "/api/v1/capture",
							    .parameters = parameters });
}

static int start(struct client *client, const struct capture_options *o, json_t *request)
{
	json_t *reply = NULL;
	int status;

	if (names_a_known_capture(client, request))
		return follow(client, o, field__text(request, "id"));
	status = requests__default_target(client, request);
	status = status ?: requests__submit(client, request, &reply);
	status = status ?: follow(client, o, field__text(reply, "id"));
	json_decref(reply);
	return status;
}

int command__capture(int argc, char **argv)
{
	struct capture_options o = { 0 };
	const struct option_group groups[] = {
		{ target_flag_rows, &o.target },   { timing_flag_rows, &o.timing },
		{ content_flag_rows, &o.content }, { rows, &o },
		{ client_option_rows, &o.client }, { 0 },
	};
	const struct option_command command = {
		.name = "lockstep capture",
		.arguments = "--job JOB [OPTIONS]",
		.summary =
			"Records a timeline of a running job on all its nodes, and prints its id.",
		.groups = groups,
	};
	struct client *client = NULL;
	json_t *request = json_object();
	int status;

	if (options__parse(&command, argc, argv, &status)) {
		status = build_request(&o, request) ?: client__open(&o.client, &client);
		status = status
				 ?: (o.pause || o.resume ? pause_or_resume : start)(client, &o,
										    request);
	}
	client__free(client);
	json_decref(request);
	request_flags__clear(&o.target, target_flag_rows);
	request_flags__clear(&o.content, content_flag_rows);
	return status;
}
