/* capture.c - `lockstep capture`. */
#include <string.h>

#include "collector/cli/capture/kineto_config.h"
#include "collector/cli/capture/request_flags.h"
#include "collector/cli/capture/requests.h"
#include "collector/cli/commands.h"
#include "collector/coordination/fields.h"
#include "common/log.h"
#include "common/request.h"

struct capture_options {
	struct request_flags target, timing, content;
	struct client_options client;
	struct kineto_config kineto;
	const char *path, *kineto_path;
	bool wait, per_rank, json, pause, resume, dry_run;
};

#define FIELD(name) offsetof(struct capture_options, name)
static const struct option_row rows[] = {
	{ "wait", OPTION_FLAG, FIELD(wait), .help = "Show progress until the capture is over" },
	{ "output", OPTION_STRING, FIELD(path), "PATH", NULL,
	  "Wait, then write the trace; gzipped if PATH ends in .gz", .letter = 'o' },
	{ "per-rank", OPTION_FLAG, FIELD(per_rank),
	  .help = "Write NAME_rankN.trace.json.gz; PATH is NAME, or a directory" },
	{ "json", OPTION_FLAG, FIELD(json), .help = "Print the capture's state instead of its id" },
	{ "kineto-config", OPTION_STRING, FIELD(kineto_path), "FILE",
	  .help = "Take what the options leave open from Kineto's KEY=value file" },
	{ "dry-run", OPTION_FLAG, FIELD(dry_run), .help = "Print the request, and send nothing" },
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

static int read_kineto_config(struct capture_options *o)
{
	if (o->kineto_path && kineto_config__read(o->kineto_path, &o->kineto))
		return EXIT_USAGE;
	o->path = o->path ?: o->kineto.log_file;
	return 0;
}

/* `from_file` may be NULL. */
static int build_request(const struct capture_options *o, const json_t *from_file, json_t *request)
{
	int status = request_flags__apply(&o->target, target_flag_rows, request);

	status = status ?: request_flags__apply(&o->timing, timing_flag_rows, request);
	status = status ?: request_flags__apply(&o->content, content_flag_rows, request);
	if (!status && from_file && kineto_config__merge(from_file, request))
		return EXIT_FAILURE;
	return status ?: check_usage(o, request);
}

/* Checks it as the collector would, with stand-ins for what only that can fill in. */
static int print_request(const struct capture_options *o, json_t *request)
{
	json_t *whole = json_pack("{ssss}", "id", "id", "job", "job");
	struct request_error error;
	struct request *checked;

	json_object_set_new(request, "version", json_integer(REQUEST_VERSION));
	if (o->pause || o->resume)
		json_object_set_new(request, "type", json_string(o->pause ? "pause" : "resume"));
	json_object_update(whole, request);
	checked = request__from_json(whole, clock__unix_ns(), &error);
	json_decref(whole);
	if (!checked)
		return refuse(error.text);
	request__free(checked);
	json_dumpf(request, stdout, JSON_INDENT(2) | JSON_SORT_KEYS);
	putchar('\n');
	if (o->path)
		log_info("the trace would go to %s", o->path);
	return 0;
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

/* Kineto records for the duration when a job has never stepped. This may replace *reply. */
static int fall_back_to_time(struct client *client, const struct capture_options *o, json_t **reply)
{
	const char *id = field__text(*reply, "id");
	json_t *request = json_object();
	int status = build_request(o, o->kineto.timed, request);

	/* Steps that the command line asks for stand. */
	if (!status && json_object_get(request, "duration") &&
	    !json_object_get(request, "start_step") && !json_object_get(request, "round_up") &&
	    !json_object_get(request, "warmup_steps") && requests__lacks_steps(client, id)) {
		log_warn("the job has taken no step, so it is recorded for the file's duration");
		if (json_object_get(request, "id"))
			json_object_set_new(request, "id", json_sprintf("%s-timed", id));
		json_decref(*reply);
		*reply = NULL;
		status = requests__default_target(client, request)
				 ?: requests__submit(client, request, reply);
	}
	json_decref(request);
	return status;
}

static int start(struct client *client, const struct capture_options *o, json_t *request)
{
	json_t *reply = NULL;
	int status;

	if (names_a_known_capture(client, request))
		return follow(client, o, field__text(request, "id"));
	status = requests__default_target(client, request);
	status = status ?: requests__submit(client, request, &reply);
	if (!status && o->kineto.timed)
		status = fall_back_to_time(client, o, &reply);
	status = status ?: follow(client, o, field__text(reply, "id"));
	json_decref(reply);
	return status;
}

static int run(struct capture_options *o, json_t *request)
{
	struct client *client = NULL;
	int status = read_kineto_config(o) ?: build_request(o, o->kineto.request, request);

	if (status || o->dry_run)
		return status ?: print_request(o, request);
	status = client__open(&o->client, &client);
	if (!status)
		status = (o->pause || o->resume ? pause_or_resume : start)(client, o, request);
	client__free(client);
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
	json_t *request = json_object();
	int status;

	if (options__parse(&command, argc, argv, &status))
		status = run(&o, request);
	kineto_config__clear(&o.kineto);
	json_decref(request);
	request_flags__clear(&o.target, target_flag_rows);
	request_flags__clear(&o.content, content_flag_rows);
	return status;
}
