#include "collector/cli/capture/request_flags.h"

#include <string.h>

#include "common/log.h"
#include "common/request.h"
#include "common/units.h"

#define MAX_LISTED 100000

/*
 * Values are kept as text. The word that --help shows for one says how it becomes JSON, and the
 * request's own parser checks its range.
 */
#define SLOT(n) offsetof(struct request_flags, values[n])

const struct option_row target_flag_rows[] = {
	{ "job", OPTION_STRING, SLOT(0), "JOB",
	  .help = "This job (default: the only one running)" },
	{ "rank", OPTION_LIST, SLOT(1), "LIST", .help = "Only these ranks, such as 0,4-7" },
	{ "node", OPTION_LIST, SLOT(2), "NAMES", .help = "Only these nodes, such as a,b" },
	{ "pid", OPTION_LIST, SLOT(3), "LIST", .help = "Only these processes" },
	{ "process", OPTION_STRING, SLOT(4), "NAME", .help = "Processes with exactly this name" },
	{ "command", OPTION_STRING, SLOT(5), "TEXT",
	  .help = "Processes with exactly this command line" },
	{ "gpu-nodes", OPTION_STRING, SLOT(6), "N", .help = "A sample of N nodes with GPUs" },
	{ "cpu-nodes", OPTION_STRING, SLOT(7), "N", .help = "A sample of N nodes without" },
	{ "wait-for-target", OPTION_STRING, SLOT(8), "DURATION",
	  .help = "How long a target may take to appear, or to take a step" },
	{ "namespace", OPTION_STRING, SLOT(9), "NAME",
	  .help = "Pods in this Kubernetes namespace" },
	{ "label", OPTION_LIST, SLOT(10), "KEY=VALUE", .help = "Pods with this label; may repeat" },
	{ 0 },
};

const struct option_row timing_flag_rows[] = {
	{ "id", OPTION_STRING, SLOT(0), "ID",
	  .help = "Its name; repeating one starts nothing new" },
	{ "duration", OPTION_STRING, SLOT(1), "DURATION", .help = "Record this long (default 2s)" },
	{ "steps", OPTION_STRING, SLOT(2), "N", .help = "Record the same N steps on every rank" },
	{ "until-stopped", OPTION_FLAG, SLOT(3), .help = "Record until `lockstep stop`" },
	{ "ago", OPTION_STRING, SLOT(4), "DURATION", .help = "Start in the past, up to 60s back" },
	{ "start-at", OPTION_STRING, SLOT(5), "TIME",
	  .help = "Start then: RFC 3339, Unix seconds, or such as +10s" },
	{ "warmup", OPTION_STRING, SLOT(6), "DURATION",
	  .help = "Collect this long before the start, and drop it" },
	{ "start-step", OPTION_STRING, SLOT(7), "N", .help = "Start at this step" },
	{ "warmup-steps", OPTION_STRING, SLOT(8), "N", .help = "A warm-up of N steps" },
	{ "round-up", OPTION_STRING, SLOT(9), "N", .help = "Start at a step that N divides" },
	{ "max-duration", OPTION_STRING, SLOT(10), "DURATION",
	  .help = "End after this long at the latest (default 5m)" },
	{ "max-size", OPTION_STRING, SLOT(11), "SIZE",
	  .help = "End at this size on a node (default 256M)" },
	{ "expires", OPTION_STRING, SLOT(12), "TIME",
	  .help = "An agent that reads the request later does not run it" },
	{ "preempt", OPTION_FLAG, SLOT(13), .help = "Close and keep a capture that is in the way" },
	{ 0 },
};

const struct option_row content_flag_rows[] = {
	{ "hz", OPTION_STRING, SLOT(0), "N",
	  .help = "CPU samples a second (default: the agent's)" },
	{ "no-cpu", OPTION_FLAG, SLOT(1), .help = "Leave out CPU samples" },
	{ "no-offcpu", OPTION_FLAG, SLOT(2), .help = "Leave out waits" },
	{ "no-launches", OPTION_FLAG, SLOT(3), .help = "Leave out launches" },
	{ "no-device", OPTION_FLAG, SLOT(4), .help = "Leave out device activity" },
	{ "with-stack", OPTION_FLAG, SLOT(5), .help = "Take a stack at every launch" },
	{ "record-shapes", OPTION_FLAG, SLOT(6), .help = "Add PyTorch operators and their shapes" },
	{ "profile-memory", OPTION_FLAG, SLOT(7), .help = "Add PyTorch's allocations" },
	{ "with-flops", OPTION_FLAG, SLOT(8), .help = "Add the operators' FLOPs" },
	{ "with-modules", OPTION_FLAG, SLOT(9), .help = "Add the operators' modules" },
	{ "metadata", OPTION_LIST, SLOT(10), "KEY=VALUE", .help = "Copy this into the trace" },
	{ 0 },
};

struct field_name {
	char text[32];
};

static struct field_name field_of(const char *flag)
{
	static const char *const renamed[][2] = {
		{ "rank", "ranks" },   { "node", "nodes" },           { "pid", "pids" },
		{ "label", "labels" }, { "wait-for-target", "wait" }, { "start-at", "start_time" }
	};
	struct field_name name;

	for (size_t i = 0; i < ARRAY_SIZE(renamed); i++)
		if (!strcmp(flag, renamed[i][0]))
			flag = renamed[i][1];
	snprintf(name.text, sizeof(name.text), "%s", flag + (strncmp(flag, "no-", 3) ? 0 : 3));
	for (char *dash; (dash = strchr(name.text, '-'));)
		*dash = '_';
	return name;
}

static bool add_range(json_t *list, char *text)
{
	const char *first = strsep(&text, "-");
	int64_t low, high;

	if (units__parse_integer(first, &low) || units__parse_integer(text ?: first, &high) ||
	    high < low || high > INT32_MAX || high - low > MAX_LISTED)
		return false;
	while (low <= high)
		if (json_array_append_new(list, json_integer(low++)))
			return false;
	return true;
}

static bool add_items(const struct option_row *row, const char *text, json_t *into)
{
	char *copy = strdup(text), *rest = copy, *item;
	bool good = copy;

	if (good && json_is_object(into)) {
		item = strsep(&rest, "=");
		good = *item && rest && !json_object_set_new(into, item, json_string(rest));
		rest = NULL;
	}
	while (good && (item = strsep(&rest, ",")))
		good = strcmp(row->value, "LIST") ? !json_array_append_new(into, json_string(item))
						  : add_range(into, item);
	free(copy);
	return good;
}

static json_t *convert(const struct option_row *row, const char *text)
{
	uint64_t time_ns;
	int64_t number;

	if (!strcmp(row->value, "N"))
		return units__parse_integer(text, &number) ? NULL : json_integer(number);
	if (!strcmp(row->value, "TIME"))
		return units__parse_time(text, clock__unix_ns(), &time_ns) ? NULL
									   : request__time(time_ns);
	return json_string(text);
}

static int refuse(const struct option_row *row, const char *text)
{
	log_error("'%s' is no value for --%s %s; see --help", text, row->name, row->value);
	return EXIT_USAGE;
}

static int apply_list(const struct option_row *row, const struct option_list *list, json_t *request)
{
	json_t *value;

	if (!list->count)
		return 0;
	value = strchr(row->value, '=') ? json_object() : json_array();
	if (json_object_set_new(request, field_of(row->name).text, value))
		return EXIT_FAILURE;
	vector__each(text, list)
		if (!add_items(row, *text, value))
			return refuse(row, *text);
	return 0;
}

static size_t slot_of(const struct option_row *row)
{
	return row->offset / SLOT(1);
}

int request_flags__apply(const struct request_flags *flags, const struct option_row *rows,
			 json_t *request)
{
	int status = 0;

	for (const struct option_row *row = rows; row->name && !status; row++) {
		const struct field_name field = field_of(row->name);
		const char *text = flags->values[slot_of(row)].text;

		if (row->type == OPTION_LIST)
			status = apply_list(row, &flags->values[slot_of(row)].list, request);
		else if (row->type == OPTION_FLAG && flags->values[slot_of(row)].given)
			json_object_set(request, field.text,
					json_boolean(strncmp(row->name, "no-", 3) != 0));
		else if (row->type == OPTION_STRING && text &&
			 json_object_set_new(request, field.text, convert(row, text)))
			status = refuse(row, text);
	}
	return status;
}

void request_flags__clear(struct request_flags *flags, const struct option_row *rows)
{
	for (const struct option_row *row = rows; row->name; row++)
		if (row->type == OPTION_LIST)
			vector__free(&flags->values[slot_of(row)].list);
}
