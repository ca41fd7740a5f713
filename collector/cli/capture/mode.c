/* mode.c - `lockstep mode`. */
#include <string.h>
#include <unistd.h>

#include "collector/cli/capture/request_flags.h"
#include "collector/cli/capture/requests.h"
#include "collector/cli/commands.h"
#include "collector/coordination/fields.h"
#include "common/log.h"
#include "common/request.h"
#include "common/utf8.h"

#define POLL_US 50000
/* The first rows of target_flag_rows: --job, --rank, --node and --pid. */
#define TARGET_ROWS 4

struct mode_options {
	struct request_flags target;
	struct client_options client;
	uint64_t timeout_ns;
	bool json;
};

static const struct option_row rows[] = {
	{ "timeout", OPTION_DURATION, offsetof(struct mode_options, timeout_ns), "TIME", "10s",
	  .help = "How long to wait for the nodes to answer" },
	{ "json", OPTION_FLAG, offsetof(struct mode_options, json),
	  .help = "Print the nodes' answers" },
	{ 0 },
};

/* The nodes that must answer, as the keys of an object: those named, or else those alive. */
static int list_nodes(struct client *client, const json_t *request, json_t *silent)
{
	const json_t *named = json_object_get(request, "nodes");
	json_t *nodes = NULL, *node;
	size_t i;
	int status = named ? 0
			   : client__json(client, &(struct api_request){ .path = "/api/v1/nodes" },
					  &nodes);

	json_array_foreach(named, i, node)
		json_object_set(silent, json_string_value(node), json_true());
	json_array_foreach(nodes, i, node)
		if (field__is(node, "state", "alive"))
			json_object_set(silent, field__text(node, "node"), json_true());
	json_decref(nodes);
	return status;
}

static int wait_for_answers(struct client *client, const char *id, uint64_t timeout_ns,
			    json_t *silent, json_t **answers)
{
	const struct api_parameter parameters[] = { { "id", id }, { 0 } };
	const struct api_request get = { .path = "/api/v1/mode", .parameters = parameters };
	uint64_t deadline_ns = clock__monotonic_ns() + timeout_ns;
	json_t *answer;
	size_t i;
	int status;

	do {
		usleep(POLL_US);
		json_decref(*answers);
		*answers = NULL;
		status = client__json(client, &get, answers);
		json_array_foreach(*answers, i, answer)
			json_object_del(silent, field__text(answer, "node"));
	} while (!status && (json_object_size(silent) || !json_array_size(*answers)) &&
		 clock__monotonic_ns() < deadline_ns);
	return status;
}

static void print_process(const json_t *answer, const json_t *process)
{
	int64_t rank = field__integer(process, "rank", -1);
	char line[512], rank_text[24] = "none";

	if (rank >= 0)
		snprintf(rank_text, sizeof(rank_text), "%lld", (long long)rank);
	snprintf(line, sizeof(line), "%-10s %8lld %6s  %-20s %s", field__text(process, "mode"),
		 (long long)field__integer(process, "pid", 0), rank_text,
		 field__text(answer, "node"), field__text(process, "job"));
	utf8__make_printable(line);
	puts(line);
}

static void print_answers(const json_t *answers)
{
	bool any = false;
	json_t *answer, *process;
	size_t i, j;

	json_array_foreach(answers, i, answer) {
		json_array_foreach(json_object_get(answer, "processes"), j, process) {
			if (!any)
				printf("%-10s %8s %6s  %-20s JOB\n", "MODE", "PID", "RANK", "NODE");
			any = true;
			print_process(answer, process);
		}
	}
}

static int judge(const json_t *request, const json_t *answers, json_t *silent)
{
	const char *mode = field__text(request, "mode"), *node;
	int64_t matched = 0, held_off = 0;
	json_t *answer, *value;
	int status = 0;
	size_t i, j;

	json_array_foreach(answers, i, answer) {
		matched += field__integer(answer, "matched", 0);
		json_array_foreach(json_object_get(answer, "processes"), j, value)
			held_off += strcmp(mode, "default") != 0 && !field__is(value, "mode", mode);
		if (!*field__text(answer, "reason"))
			continue;
		log_error("node %s refused: %s", field__text(answer, "node"),
			  field__text(answer, "reason"));
		status = EXIT_FAILURE;
	}
	if (held_off)
		log_warn("%lld processes keep another mode; LOCKSTEP_GPU_MODE=off cannot be undone",
			 (long long)held_off);
	json_object_foreach(silent, node, value)
		log_error("node %s did not answer; is its agent running?", node);
	if (!json_array_size(answers) && !json_object_size(silent))
		log_error("no agent answered; is one running, and can it reach the broker?");
	if (status || json_object_size(silent) || !json_array_size(answers))
		return EXIT_FAILURE;
	if (!matched && (json_object_get(request, "job") || json_object_get(request, "pids"))) {
		log_error("no process in any agent's scope matches%s",
			  json_object_get(request, "pids") ? ""
							   : "; the mode applies if one starts");
		return EXIT_FAILURE;
	}
	log_info("%zu node%s took mode %s", json_array_size(answers),
		 json_array_size(answers) == 1 ? "" : "s", mode);
	return 0;
}

static int set_mode(const struct mode_options *o, const json_t *request)
{
	json_t *silent = json_object(), *reply = NULL, *answers = NULL;
	struct client *client = NULL;
	int status = client__open(&o->client, &client);

	status = status ?: requests__submit(client, request, &reply);
	status = status ?: list_nodes(client, request, silent);
	if (!status)
		status = wait_for_answers(client, field__text(reply, "id"), o->timeout_ns, silent,
					  &answers);
	if (!status && o->json) {
		json_dumpf(answers, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
		putchar('\n');
	} else if (!status) {
		print_answers(answers);
	}
	status = status ?: judge(request, answers, silent);
	json_decref(answers);
	json_decref(reply);
	json_decref(silent);
	client__free(client);
	return status;
}

static int run(const struct mode_options *o, const struct option_row *targets, const char *mode)
{
	json_t *request = json_pack("{ss ss}", "type", "mode", "mode", mode);
	int status = EXIT_USAGE;

	if (request && request__is_mode(mode))
		status = request_flags__apply(&o->target, targets, request) ?: set_mode(o, request);
	else
		log_error("MODE must be sampled, on-demand, off or default");
	json_decref(request);
	return status;
}

int command__mode(int argc, char **argv)
{
	struct mode_options o = { 0 };
	struct option_row targets[TARGET_ROWS + 1] = { 0 };
	const struct option_group groups[] = {
		{ targets, &o.target }, { rows, &o }, { client_option_rows, &o.client }, { 0 }
	};
	const struct option_command command = {
		.name = "lockstep mode",
		.arguments = "sampled|on-demand|off|default [OPTIONS]",
		.summary =
			"Sets the GPU mode of running and future processes: on every node, or as "
			"narrowed.",
		.groups = groups,
		.min_arguments = 1,
		.max_arguments = 1,
	};
	int status, first;

	memcpy(targets, target_flag_rows, TARGET_ROWS * sizeof(*targets));
	targets[0].help = "Only this job";
	first = options__parse(&command, argc, argv, &status);
	if (first)
		status = run(&o, targets, argv[first]);
	request_flags__clear(&o.target, targets);
	return status;
}
