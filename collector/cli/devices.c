/* devices.c - `lockstep devices`. */
#include <string.h>

#include "collector/analysis/profile.h"
#include "collector/cli/commands.h"
#include "collector/cli/query.h"
#include "collector/export/profile/device_routes.h"
#include "collector/export/wording.h"
#include "common/gauges.h"
#include "common/utf8.h"

#define ROUTE "/api/v1/devices"
#define UNSUPPORTED "n/a"
#define GIB (1 << 30)
#define LAYOUT "%-*s  %3s  %4s  %8s  %5s  %11s  %7s  %9s  %9s  %4s  %-16s  %-11s  %s\n"

static struct phrase printable(const json_t *string)
{
	struct phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%s", json_string_value(string) ?: "");
	utf8__make_printable(phrase.text);
	return phrase;
}

static struct phrase integer(const json_t *row, const char *key)
{
	const json_t *value = json_object_get(row, key);
	struct phrase phrase = { "-" };

	if (json_is_integer(value))
		snprintf(phrase.text, sizeof(phrase.text), "%lld", json_integer_value(value));
	return phrase;
}

static const json_t *statistic(const json_t *row, enum gauge gauge, const char *which)
{
	return json_object_get(json_object_get(json_object_get(row, "gauges"), gauge__name(gauge)),
			       which);
}

/* A gauge in multiples of `unit`, over its limit unless that is GAUGE_COUNT or unknown. */
static struct phrase amount(const json_t *row, enum gauge gauge, const char *which,
			    enum gauge limit, double unit)
{
	const json_t *value = statistic(row, gauge, which);
	const json_t *most = limit < GAUGE_COUNT ? statistic(row, limit, "max") : NULL;
	struct phrase phrase = { UNSUPPORTED };
	int decimals = unit == GIB;

	if (value && most)
		snprintf(phrase.text, sizeof(phrase.text), "%.*f/%.*f", decimals,
			 json_number_value(value) / unit, decimals, json_number_value(most) / unit);
	else if (value)
		snprintf(phrase.text, sizeof(phrase.text), "%.*f", decimals,
			 json_number_value(value) / unit);
	return phrase;
}

static void append(struct phrase *list, const char *name, const char *figure)
{
	size_t used = strcmp(list->text, "none") ? strlen(list->text) : 0;

	snprintf(list->text + used, sizeof(list->text) - used, "%s%s %s", used ? ", " : "", name,
		 figure);
	utf8__make_printable(list->text);
}

static struct phrase throttling(const json_t *row)
{
	struct phrase list = { "none" };
	char share[16];

	if (!statistic(row, GAUGE_POWER_CAP, "mean"))
		return (struct phrase){ UNSUPPORTED };
	for (int gauge = GAUGE_POWER_CAP; gauge < GAUGE_FIRST_STEADY; gauge++) {
		double percent = 100 * json_number_value(statistic(row, gauge, "mean"));

		snprintf(share, sizeof(share), "%.*f%%", percent < 1 ? 2 : 0, percent);
		if (percent > 0)
			append(&list, gauge__name(gauge) + strlen(GAUGE_THROTTLED_PREFIX), share);
	}
	return list;
}

static struct phrase errors(const json_t *row)
{
	json_t *xids = json_object_get(row, "xids"), *count;
	struct phrase list = { "none" };
	const char *name;
	char times[32];

	if (!json_is_object(xids))
		return (struct phrase){ UNSUPPORTED };
	json_object_foreach(xids, name, count) {
		snprintf(times, sizeof(times), "(%lld)", json_integer_value(count));
		append(&list, name, times);
	}
	return list;
}

static void print_row(const json_t *row, int node_columns)
{
	printf(LAYOUT, node_columns, printable(json_object_get(row, "node")).text,
	       integer(row, "index").text, integer(row, "rank").text, integer(row, "pid").text,
	       amount(row, GAUGE_UTILIZATION, "mean", GAUGE_COUNT, 1).text,
	       amount(row, GAUGE_MEMORY_USED, "max", GAUGE_MEMORY_TOTAL, GIB).text,
	       amount(row, GAUGE_PROCESS_MEMORY, "max", GAUGE_COUNT, GIB).text,
	       amount(row, GAUGE_SM_CLOCK, "mean", GAUGE_SM_CLOCK_MAX, 1).text,
	       amount(row, GAUGE_POWER, "mean", GAUGE_POWER_LIMIT, 1000).text,
	       amount(row, GAUGE_TEMPERATURE, "max", GAUGE_COUNT, 1).text, throttling(row).text,
	       errors(row).text, printable(json_object_get(row, "name")).text);
}

static int print_table(struct client *client, const struct api_request *request)
{
	size_t i, node_columns = strlen("NODE");
	json_t *rows, *row;
	int status = client__json(client, request, &rows);

	if (status)
		return status;
	json_array_foreach(rows, i, row)
		node_columns =
			MAX(node_columns, strlen(printable(json_object_get(row, "node")).text));
	if (json_array_size(rows))
		printf(LAYOUT, (int)node_columns, "NODE", "GPU", "RANK", "PID", "BUSY%", "PEAK GiB",
		       "OWN GiB", "SM MHz", "WATTS", "TEMP", "THROTTLED", "ERRORS", "MODEL");
	json_array_foreach(rows, i, row)
		print_row(row, (int)node_columns);
	json_decref(rows);
	return EXIT_SUCCESS;
}

int command__devices(int argc, char **argv)
{
	static const struct option_row rows[] = {
		{ "json", OPTION_FLAG, .help = "Print every gauge as JSON" },
		{ 0 },
	};
	struct profile_filter filter = { .rank = -1 };
	struct client_options source = { 0 };
	struct query query = { 0 };
	const struct api_request request = { .path = ROUTE, .parameters = query.parameters };
	bool json = false;
	const struct option_group groups[] = { { rows, &json },
					       { device_filter_rows, &filter },
					       { client_option_rows, &source },
					       { 0 } };
	const struct option_command command = {
		.name = "lockstep devices",
		.arguments = "JOB [OPTIONS]",
		.summary = "Shows the load, clocks, power and errors of the GPUs that a job used.",
		.groups = groups,
		.min_arguments = 1,
		.max_arguments = 1,
	};
	struct client *client;
	int status, first = options__parse(&command, argc, argv, &status);

	if (!first)
		return status;
	query__add(&query, "job", argv[first]);
	query__add_fields(&query, device_filter_rows, &filter);
	status = client__open(&source, &client);
	if (status)
		return status;
	status = json ? client__call(client, &request, stdout) : print_table(client, &request);
	client__free(client);
	return status;
}
