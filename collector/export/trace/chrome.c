/* chrome.c - a capture as a Chrome trace in Kineto's shape (docs/reference/traces.md). */
#include "collector/export/trace/chrome_events.h"
#include "collector/export/trace/json_text.h"
#include "common/macros.h"

/* Top-level keys that Kineto, a viewer or this writer gives a meaning. */
static const char *const reserved_keys[] = {
	"schemaVersion",
	"deviceProperties",
	"cupti_version",
	"cuda_runtime_version",
	"cuda_driver_version",
	"distributedInfo",
	"displayTimeUnit",
	"traceEvents",
	"traceName",
	"baseTimeNanoseconds",
	"trace_id",
	"host_name",
	"stackFrames",
	"samples",
	"lockstep",
	"systemTraceEvents",
	"powerTraceAsString",
	"controllerTraceDataKey",
	"androidProcessDump",
	"metadata",
};

static bool is_reserved(const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(reserved_keys); i++)
		if (!strcmp(key, reserved_keys[i]))
			return true;
	return false;
}

static void write_key(struct bytes *out, const char *key)
{
	chrome__string(out, key);
	bytes__text(out, ": ");
}

static void write_member(struct bytes *out, const char *key, const char *text)
{
	write_key(out, key);
	chrome__string(out, text);
	bytes__text(out, ",\n");
}

static int take_json(const char *text, size_t length, void *out)
{
	bytes__add(out, text, length);
	return 0;
}

static void write_json(struct bytes *out, const char *key, const json_t *value, size_t flags)
{
	write_key(out, key);
	out->failed |= json_dump_callback(value, take_json, out, flags | JSON_ENCODE_ANY) != 0;
	bytes__text(out, ",\n");
}

/* The first process with a rank, if no other has another. */
static const struct timeline_process *find_only_rank(const struct timeline *timeline)
{
	const struct timeline_process *first = NULL;

	table__each(struct timeline_process, process, &timeline->processes) {
		if (first && process->rank >= 0 && process->rank != first->rank)
			return NULL;
		if (!first && process->rank >= 0)
			first = process;
	}
	return first;
}

/* A top-level member of the lowest rank's imported file that has it, or NULL. */
static const char *find_imported(const struct timeline *timeline, const char *key)
{
	table__each(struct timeline_process, process, &timeline->processes) {
		const char **text = table__find(&process->members, key, strlen(key));

		if (text)
			return *text;
	}
	return NULL;
}

/* Kineto's readers look for this near the top, with this spacing, without parsing the file. */
static void write_rank(struct trace_file *file)
{
	const struct timeline_process *only = find_only_rank(file->timeline);
	const char *imported = only ? find_imported(file->timeline, "distributedInfo") : NULL;
	json_t *info = json_object(), *original = imported ? json_loads(imported, 0, NULL) : NULL;
	uint32_t world_size = 0;

	table__each(struct timeline_process, process, &file->timeline->processes)
		if (process->rank >= 0)
			world_size = world_size ?: process->world_size;
	if (only)
		json_object_set_new(info, "rank", json_integer(only->rank));
	if (world_size)
		json_object_set_new(info, "world_size", json_integer(world_size));
	json_object_update_missing(info, original);
	if (json_object_size(info))
		write_json(&file->bytes, "distributedInfo", info, 0);
	if (only)
		write_member(&file->bytes, "host_name", only->node);
	json_decref(original);
	json_decref(info);
}

/* Kineto's shape has one entry for each index, so the lowest rank that has it speaks for all. */
static json_t *gather_devices(const struct timeline *timeline, json_t *devices)
{
	struct table written = { 0 };
	json_t *first = NULL;

	table__each(struct timeline_process, process, &timeline->processes) {
		table__each(const char *, text, &process->properties) {
			json_t *detail;

			if (table__find(&written, table__key(text), sizeof(uint32_t)) ||
			    !table__get(&written, table__key(text), sizeof(uint32_t)))
				continue;
			detail = json_loads(*text, 0, NULL);
			json_array_append(devices, json_object_get(detail, "properties"));
			first = first ?: json_incref(detail);
			json_decref(detail);
		}
	}
	table__clear(&written);
	return first;
}

static bool paste_imported(struct trace_file *file, const char *key)
{
	const char *text = find_imported(file->timeline, key);

	if (!text || !json_text__is_valid(SLICE(text)))
		return false;
	write_key(&file->bytes, key);
	bytes__text(&file->bytes, text);
	bytes__text(&file->bytes, ",\n");
	return true;
}

static void write_devices(struct trace_file *file)
{
	static const char *const versions[] = { "cupti_version", "cuda_runtime_version",
						"cuda_driver_version" };
	json_t *devices = json_array(), *first = gather_devices(file->timeline, devices);

	if (!paste_imported(file, "deviceProperties"))
		write_json(&file->bytes, "deviceProperties", devices, 0);
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (!paste_imported(file, versions[i]) &&
		    json_is_integer(json_object_get(first, versions[i])))
			write_json(&file->bytes, versions[i], json_object_get(first, versions[i]),
				   0);
	json_decref(devices);
	json_decref(first);
}

static void write_user_members(struct trace_file *file, const struct timeline_process *first)
{
	json_t *metadata = json_object_get(file->summary, "metadata"), *value;
	const char *key;

	json_object_foreach(metadata, key, value)
		if (json_is_string(value) && !is_reserved(key))
			write_member(&file->bytes, key, json_string_value(value));
	if (!first)
		return;
	table__each(const char *, text, &first->members) {
		key = table__key(text);
		if (!is_reserved(key) && !json_object_get(metadata, key))
			paste_imported(file, key);
	}
}

/*
 * Readers round `ts` to a double, so a rank's file keeps the base that it was imported with. They
 * then get the same numbers from both.
 */
static uint64_t choose_base(const struct trace_file *file, const struct timeline_process *first)
{
	const char *text = find_imported(file->timeline, "baseTimeNanoseconds");

	if (!file->one_rank || !first || !first->imported)
		return file->timeline->base_ns;
	return text ? (uint64_t)MAX(slice__integer(SLICE(text), 0), 0) : 0;
}

static void begin(struct trace_file *file)
{
	const struct timeline *timeline = file->timeline;
	const struct timeline_process *first =
		timeline->processes.values.count ? timeline->processes.values.items[0] : NULL;
	struct chrome_state *state = file->state;
	struct bytes *out = &file->bytes;

	state->base_ns = choose_base(file, first);
	/* HTA takes a file's first event for the launch of each kernel that has none. */
	state->describes_last = file->one_rank && first && first->imported;
	state->stacks = TABLE(uint64_t);
	bytes__text(out, "{\n\"schemaVersion\": 1,\n");
	write_rank(file);
	write_devices(file);
	write_member(out, "traceName", timeline->selection.job);
	write_member(out, "trace_id", timeline->selection.capture);
	write_member(out, "displayTimeUnit", "ms");
	write_key(out, "baseTimeNanoseconds");
	bytes__decimal(out, state->base_ns);
	bytes__text(out, ",\n");
	write_user_members(file, first);
	write_json(out, "lockstep", file->summary, JSON_COMPACT | JSON_REAL_PRECISION(6));
	bytes__text(out, "\"traceEvents\": [");
}

const struct trace_format chrome_format = {
	.content_type = "application/json",
	.state_bytes = sizeof(struct chrome_state),
	.begin = begin,
	.process = chrome__process,
	.track = chrome__track,
	.open = chrome__open,
	.argument = chrome__argument,
	.close = chrome__close,
	.end = chrome__end,
	.clear = chrome__clear,
};
