/* stop.c - `lockstep stop`. */
#include "collector/cli/capture/requests.h"
#include "collector/cli/commands.h"
#include "common/log.h"

struct stop_options {
	const char *job;
	bool wait;
};

static const struct option_row rows[] = {
	{ "job", OPTION_STRING, offsetof(struct stop_options, job), "JOB",
	  .help = "Only the captures of this job" },
	{ "wait", OPTION_FLAG, offsetof(struct stop_options, wait),
	  .help = "Wait until what they recorded is stored" },
	{ 0 },
};

static int stop(struct client *client, const struct stop_options *options, const char *id)
{
	json_t *request = json_pack("{ss ss* ss*}", "type", "stop", "id", id, "job", options->job);
	json_t *reply = NULL, *stopped, *capture;
	int status = EXIT_USAGE;
	size_t i;

	if (request)
		status = requests__submit(client, request, &reply);
	else
		log_error("an id or a job's name must be UTF-8");
	json_array_foreach(json_object_get(reply, "captures"), i, stopped) {
		const char *stopped_id = json_string_value(stopped) ?: "";

		log_info("stopping capture %s", stopped_id);
		if (!options->wait)
			continue;
		status = requests__wait(client, stopped_id, REQUEST_WAIT_PROGRESS, &capture)
				 ?: status;
		json_decref(capture);
	}
	json_decref(reply);
	json_decref(request);
	return status;
}

int command__stop(int argc, char **argv)
{
	struct client_options client_options = { 0 };
	struct stop_options options = { 0 };
	const struct option_group groups[] = { { rows, &options },
					       { client_option_rows, &client_options },
					       { 0 } };
	const struct option_command command = {
		.name = "lockstep stop",
		.arguments = "[ID] [OPTIONS]",
		.summary = "Ends a capture and keeps what it recorded. Without an ID it ends every "
			   "capture.",
		.groups = groups,
		.max_arguments = 1,
	};
	struct client *client = NULL;
	int status, first = options__parse(&command, argc, argv, &status);

	if (!first)
		return status;
	status = client__open(&client_options, &client);
	status = status ?: stop(client, &options, first < argc ? argv[first] : NULL);
	client__free(client);
	return status;
}
