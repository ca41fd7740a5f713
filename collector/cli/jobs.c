/* jobs.c - `lockstep jobs`. */
#include <string.h>
#include <time.h>
#include <uniwidth.h>

#include "collector/cli/commands.h"
#include "collector/client/client.h"
#include "collector/coordination/fields.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/utf8.h"

#define NAME_BYTES 1024
#define WIDEST_NAME 60

static json_int_t number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static size_t length(const json_t *object, const char *key)
{
	return json_array_size(json_object_get(object, key));
}

/* Returns the columns that the name takes on a terminal. */
static int printable_name(const json_t *job, char name[NAME_BYTES])
{
	snprintf(name, NAME_BYTES, "%s", json_string_value(json_object_get(job, "name")) ?: "");
	utf8__make_printable(name);
	return u8_strwidth((const uint8_t *)name, "UTF-8");
}

static void format_length(json_int_t length_ns, char *out, size_t size)
{
	json_int_t seconds = length_ns / (json_int_t)NS_PER_S;

	if (seconds < 60)
		snprintf(out, size, "%.1fs", (double)length_ns / NS_PER_S);
	else if (seconds < 3600)
		snprintf(out, size, "%lldm%02llds", seconds / 60, seconds % 60);
	else
		snprintf(out, size, "%lldh%02lldm", seconds / 3600, seconds / 60 % 60);
}

static void print_losses(const json_t *job)
{
	const char *separator = "";
	json_int_t missing = 0;
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(job, "losses"), i, item) {
		char name[NAME_BYTES];

		printable_name(item, name);
		printf("%s%s=%lld%s", separator, name, number(item, "count"),
		       json_is_true(json_object_get(item, "unknown")) ? "+" : "");
		separator = " ";
	}
	json_array_foreach(json_object_get(job, "gaps"), i, item)
		missing += number(item, "last_sequence") - number(item, "first_sequence") + 1;
	if (missing)
		printf("%smessages_missing=%lld", separator, missing);
	puts(missing || *separator ? "" : "-");
}

static void print_job(const json_t *job, int name_columns)
{
	time_t start = (time_t)(number(job, "start_ns") / (json_int_t)NS_PER_S);
	char name[NAME_BYTES], started[32], lasted[32], ranks[48], overhead[32] = "-";
	const json_t *percent = json_object_get(json_object_get(job, "overhead"), "percent");
	int columns = printable_name(job, name);
	struct tm local;

	strftime(started, sizeof(started), "%F %T", localtime_r(&start, &local));
	format_length(number(job, "end_ns") - number(job, "start_ns"), lasted, sizeof(lasted));
	if (number(job, "world_size") > (json_int_t)length(job, "ranks"))
		snprintf(ranks, sizeof(ranks), "%zu/%lld", length(job, "ranks"),
			 number(job, "world_size"));
	else
		snprintf(ranks, sizeof(ranks), "%zu", length(job, "ranks"));
	if (percent)
		snprintf(overhead, sizeof(overhead), "%.2f%%", json_number_value(percent));
	printf("%s%*s  %-19s  %8s  %5zu  %5s  %9lld  %8zu  %8s  ", name,
	       MAX(name_columns - columns, 0), "", started, lasted, length(job, "nodes"), ranks,
	       number(job, "samples"), length(job, "captures"), overhead);
	print_losses(job);
}

static void print_findings(const json_t *jobs)
{
	const char *heading = "\nOpen findings:\n";
	json_t *job, *finding;
	size_t i, j;

	json_array_foreach(jobs, i, job) {
		json_array_foreach(json_object_get(job, "findings"), j, finding) {
			char line[2 * NAME_BYTES];

			snprintf(line, sizeof(line), "%s: %s: %s", field__text(job, "name"),
				 field__text(finding, "kind"), field__text(finding, "summary"));
			utf8__make_printable(line);
			printf("%s  %s\n", heading, line);
			heading = "";
		}
	}
}

static int print_table(struct client *client, const struct api_request *request)
{
	int name_columns = (int)strlen("JOB"), status;
	json_t *jobs, *job;
	size_t i;

	status = client__json(client, request, &jobs);
	if (status)
		return status;
	json_array_foreach(jobs, i, job) {
		char name[NAME_BYTES];
		int columns = printable_name(job, name);

		if (columns <= WIDEST_NAME)
			name_columns = MAX(name_columns, columns);
	}
	if (json_array_size(jobs))
		printf("%-*s  %-19s  %8s  %5s  %5s  %9s  %8s  %8s  %s\n", name_columns, "JOB",
		       "STARTED", "LENGTH", "NODES", "RANKS", "SAMPLES", "CAPTURES", "OVERHEAD",
		       "LOSSES");
	else
		log_info("there are no jobs yet");
	json_array_foreach(jobs, i, job)
		print_job(job, name_columns);
	print_findings(jobs);
	json_decref(jobs);
	return EXIT_SUCCESS;
}

int command__jobs(int argc, char **argv)
{
	static const struct option_row rows[] = {
		{ "json", OPTION_FLAG, .help = "Print every detail as JSON" },
		{ 0 },
	};
	const struct api_request request = { .path = "/api/v1/jobs" };
	struct client_options source = { 0 };
	bool json = false;
	const struct option_group groups[] = { { rows, &json },
					       { client_option_rows, &source },
					       { 0 } };
	const struct option_command command = {
		.name = "lockstep jobs",
		.arguments = "[OPTIONS]",
		.summary = "Lists the jobs that have data, the most recently active first.",
		.groups = groups,
	};
	struct client *client;
	int status;

	if (!options__parse(&command, argc, argv, &status))
		return status;
	status = client__open(&source, &client);
	if (status)
		return status;
	status = json ? client__call(client, &request, stdout) : print_table(client, &request);
	client__free(client);
	return status;
}
