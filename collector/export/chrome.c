#include "collector/export/chrome.h"

#include <inttypes.h>
#include <string.h>

#include "collector/export/chrome_writer.h"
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

static void write_member(struct chrome_writer *writer, const char *key, const char *text)
{
	chrome_writer__string(writer, key);
	fputs(": ", writer->out);
	chrome_writer__string(writer, text);
	fputs(",\n", writer->out);
}

/* Kineto's readers look for this near the top, with this spacing, without parsing the file. */
static void write_rank(struct chrome_writer *writer)
{
	const struct timeline_process *first = NULL;
	bool one_rank = true;

	table__each(struct timeline_process, process, &writer->timeline->processes) {
		if (process->rank < 0)
			continue;
		first = first ?: process;
		one_rank &= process->rank == first->rank;
	}
	if (!first || (!one_rank && !first->world_size))
		return;
	fputs("\"distributedInfo\": {", writer->out);
	if (one_rank)
		fprintf(writer->out, "\"rank\": %d%s", first->rank, first->world_size ? ", " : "");
	if (first->world_size)
		fprintf(writer->out, "\"world_size\": %u", first->world_size);
	fputs("},\n", writer->out);
	if (one_rank)
		write_member(writer, "host_name", first->node);
}

/* Kineto's shape has one entry for each index, so the lowest rank that has it speaks for all. */
static void write_devices(struct chrome_writer *writer)
{
	static const char *const versions[] = { "cupti_version", "cuda_runtime_version",
						"cuda_driver_version" };
	json_t *devices = json_array(), *first = NULL;
	struct table written = { 0 };

	table__each(struct timeline_process, process, &writer->timeline->processes) {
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
	fputs("\"deviceProperties\": ", writer->out);
	if (json_dumpf(devices, writer->out, 0))
		fputs("[]", writer->out);
	fputs(",\n", writer->out);
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (json_is_integer(json_object_get(first, versions[i])))
			fprintf(writer->out, "\"%s\": %lld,\n", versions[i],
				json_integer_value(json_object_get(first, versions[i])));
	table__clear(&written);
	json_decref(devices);
	json_decref(first);
}

static void write_header(struct chrome_writer *writer, json_t *summary)
{
	const struct timeline *timeline = writer->timeline;
	const char *key;
	json_t *value;

	fputs("{\n\"schemaVersion\": 1,\n", writer->out);
	write_rank(writer);
	write_devices(writer);
	write_member(writer, "traceName", timeline->selection.job);
	write_member(writer, "trace_id", timeline->selection.capture);
	write_member(writer, "displayTimeUnit", "ms");
	fprintf(writer->out, "\"baseTimeNanoseconds\": %" PRIu64 ",\n", timeline->base_ns);
	json_object_foreach(json_object_get(summary, "metadata"), key, value)
		if (json_is_string(value) && !is_reserved(key))
			write_member(writer, key, json_string_value(value));
	fputs("\"lockstep\": ", writer->out);
	json_dumpf(summary, writer->out, JSON_COMPACT);
	fputs(",\n\"traceEvents\": [", writer->out);
}

static void write_footer(struct chrome_writer *writer)
{
	chrome_writer__open(writer, 'i', NULL, "Record Window End", (struct track){ 0 },
			    writer->timeline->end_ns);
	fputs(",\"s\":\"g\"}\n],\n\"stackFrames\": {", writer->out);
	chrome_writer__stack_frames(writer);
	fputs("\n}\n}\n", writer->out);
}

int chrome__write(struct store *store, struct timeline *timeline, json_t *summary, FILE *out)
{
	struct chrome_writer writer;
	int err;

	chrome_writer__init(&writer, timeline, out);
	write_header(&writer, summary);
	chrome_writer__name_processes(&writer);
	table__each(struct timeline_thread, thread, &timeline->threads)
		chrome_writer__spans(&writer, thread);
	err = writer.err
		      ?: store__each_batch(store, &timeline->selection, chrome_writer__chunk,
					   &writer);
	if (!err)
		write_footer(&writer);
	chrome_writer__clear(&writer);
	return err;
}
