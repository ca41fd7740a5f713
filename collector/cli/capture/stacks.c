/* stacks.c - `lockstep stacks`. */
#include "collector/cli/capture/requests.h"
#include "collector/cli/commands.h"
#include "collector/cli/query.h"
#include "collector/coordination/fields.h"
#include "collector/export/profile/routes.h"
#include "collector/export/trace/routes.h"
#include "common/log.h"

struct stacks_options {
	struct trace_query query;
	const char *path;
	bool json;
};

#define FIELD(name) offsetof(struct stacks_options, name)
static const struct option_row rows[] = {
	{ "rank", OPTION_INTEGER, FIELD(query.rank), "N", NULL,
	  "Only this rank, with its helper processes", .max = INT32_MAX },
	{ "capture", OPTION_STRING, FIELD(query.capture), "ID",
	  .help = "Show this earlier dump instead of taking one" },
	{ "json", OPTION_FLAG, FIELD(json), .help = "Print JSON" },
	{ 0 },
};

static int show(struct client *client, const struct stacks_options *o)
{
	struct query query = { 0 };
	struct api_request request = { .path = "/api/v1/stacks", .parameters = query.parameters };

	query__add(&query, "job", o->query.job);
	query__add(&query, "format", o->json ? "json" : "text");
	query__add_fields(&query, capture_query_rows, &o->query);
	query__add_fields(&query, stack_view_rows, &o->query.view);
	return client__save(client, &request, o->path);
}

static int take_and_show(struct client *client, struct stacks_options o)
{
	json_t *ranks = o.query.rank < 0 ? NULL : json_pack("[I]", (json_int_t)o.query.rank);
	json_t *request =
		json_pack("{ss ss so*}", "type", "stacks", "job", o.query.job, "ranks", ranks);
	json_t *reply = NULL, *capture = NULL;
	int status = EXIT_USAGE;

	if (request)
		status = requests__submit(client, request, &reply);
	else
		log_error("a job's name must be UTF-8");
	o.query.capture = field__text(reply, "id");
	status = status ?: requests__wait(client, o.query.capture, REQUEST_WAIT_QUIETLY, &capture);
	status = status ?: show(client, &o);
	json_decref(capture);
	json_decref(reply);
	json_decref(request);
	return status;
}

int command__stacks(int argc, char **argv)
{
	struct stacks_options o = { .query = TRACE_QUERY_INIT };
	struct client_options client_options = { 0 };
	const struct option_group groups[] = {
		{ rows, &o },
		{ query_output_rows, &o.path },
		{ stack_view_rows, &o.query.view },
		{ client_option_rows, &client_options },
		{ 0 },
	};
	const struct option_command command = {
		.name = "lockstep stacks",
		.arguments = "JOB [OPTIONS]",
		.summary =
			"Shows where every thread of a running job is now, without stopping it.\n"
			"Equal stacks show once, with their ranks.",
		.groups = groups,
		.min_arguments = 1,
		.max_arguments = 1,
	};
	struct client *client = NULL;
	int status, first = options__parse(&command, argc, argv, &status);

	if (!first)
		return status;
	o.query.job = argv[first];
	status = client__open(&client_options, &client);
	if (!status)
		status = o.query.capture ? show(client, &o) : take_and_show(client, o);
	client__free(client);
	return status;
}
