/*
 * Protobuf messages that are written one after another read as their merger, so each sample,
 * location and function goes out as a Profile of its own and none has to be kept.
 */
#include "collector/export/profile/pprof.h"

#include <errno.h>
#include <string.h>

#include "collector/export/gzip.h"
#include "collector/export/profile/pprof.pb-c.h"
#include "collector/export/wording.h"
#include "common/macros.h"

#define ONLY_MAPPING 1
#define MAX_LABELS 5

struct encoder {
	ProtobufCBuffer buffer; /* first, so that append() can get back to the encoder */
	FILE *out;
	const struct profile *profile;
	struct table strings, functions, locations;
	int err;
};

static void append(ProtobufCBuffer *buffer, size_t bytes, const uint8_t *data)
{
	fwrite(data, 1, bytes, ((struct encoder *)buffer)->out);
}

/* Writes a Profile whose only content is one entry of a repeated field. */
#define EMIT(encoder, field, entry)                                                                \
	do {                                                                                       \
		Pprof__Profile part = PPROF__PROFILE__INIT;                                        \
		__typeof__(*part.field) only = (entry);                                            \
		part.n_##field = 1;                                                                \
		part.field = &only;                                                                \
		pprof__profile__pack_to_buffer(&part, &(encoder)->buffer);                         \
	} while (0)

/* Numbers a key from 0. Returns whether it is new. */
static bool number(struct encoder *encoder, struct table *table, const void *key, size_t bytes,
		   uint64_t *out)
{
	size_t before = table->values.count;
	const void *value = table__get(table, key, bytes);

	if (!value)
		encoder->err = -ENOMEM;
	*out = value ? table__number(value) : 0;
	return table->values.count > before;
}

static int64_t text_index(struct encoder *encoder, const char *text)
{
	uint64_t index;

	if (number(encoder, &encoder->strings, text, strlen(text), &index))
		EMIT(encoder, strings, (char *)text);
	return (int64_t)index;
}

/* pprof prints names and paths as they are. */
static int64_t label_index(struct encoder *encoder, const char *text)
{
	const char *label = catalog__label(encoder->profile->catalog, text);

	if (!label)
		encoder->err = -ENOMEM;
	return label ? text_index(encoder, label) : 0;
}

static uint64_t function_id(struct encoder *encoder, const struct frame *frame)
{
	bool is_python = frame->kind == WIRE__FRAME_KIND__FRAME_PYTHON;
	Pprof__Function function = PPROF__FUNCTION__INIT;
	int64_t key[3];

	key[0] = function.name = label_index(encoder, is_python ? frame->name : frame->label);
	key[1] = function.file = label_index(encoder, frame->file);
	key[2] = function.first_line = frame->first_line;
	if (!number(encoder, &encoder->functions, key, sizeof(key), &function.id))
		return function.id + 1;
	function.id++;
	EMIT(encoder, functions, &function);
	return function.id;
}

static uint64_t location_id(struct encoder *encoder, const struct frame *frame)
{
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Line line = PPROF__LINE__INIT, *lines = &line;
	uintptr_t identity = (uintptr_t)frame;

	if (!number(encoder, &encoder->locations, &identity, sizeof(identity), &location.id))
		return location.id + 1;
	location.id++;
	line.function = function_id(encoder, frame);
	line.line = frame->line;
	location.mapping = ONLY_MAPPING;
	location.n_lines = 1;
	location.lines = &lines;
	EMIT(encoder, locations, &location);
	return location.id;
}

static size_t make_labels(struct encoder *encoder, const struct profile_row *row,
			  Pprof__Label *labels, Pprof__Label **pointers)
{
	const char *state = row->amount.runnable > 0 ? "runnable" : "blocked";
	char rank[16];
	const char *const pairs[MAX_LABELS][2] = {
		{ "rank", row->source->rank >= 0 ? rank : NULL },
		{ "node", row->source->node },
		{ "thread", row->thread },
		{ "helper", row->source->helper ? "true" : NULL },
		{ "state", encoder->profile->type == PROFILE_OFFCPU ? state : NULL },
	};
	size_t count = 0;

	snprintf(rank, sizeof(rank), "%d", row->source->rank);
	for (size_t i = 0; i < MAX_LABELS; i++) {
		if (!pairs[i][1])
			continue;
		pprof__label__init(&labels[count]);
		labels[count].key = text_index(encoder, pairs[i][0]);
		labels[count].value = text_index(encoder, pairs[i][1]);
		pointers[count] = &labels[count];
		count++;
	}
	return count;
}

static void write_sample(struct encoder *encoder, const struct profile_row *row)
{
	const struct stack *stack = catalog__nonempty(encoder->profile->catalog, row->stack);
	int64_t values[] = { profile__round(row->amount.events),
			     profile__round(row->amount.time_ns) };
	Pprof__Label labels[MAX_LABELS], *pointers[MAX_LABELS];
	Pprof__Sample sample = PPROF__SAMPLE__INIT;

	sample.locations = stack ? calloc(stack->depth, sizeof(*sample.locations)) : NULL;
	if (!sample.locations) {
		encoder->err = -ENOMEM;
		return;
	}
	for (size_t i = stack->depth; i--;)
		sample.locations[sample.n_locations++] = location_id(encoder, stack->frames[i]);
	sample.n_values = encoder->profile->type == PROFILE_LAUNCH ? 1 : 2;
	sample.values = values;
	sample.n_labels = make_labels(encoder, row, labels, pointers);
	sample.labels = pointers;
	EMIT(encoder, samples, &sample);
	free(sample.locations);
}

static void write_header(struct encoder *encoder)
{
	/* pprof shows the last measure unless it is told otherwise. */
	static const char *const names[][2] = {
		[PROFILE_CPU] = { "samples", "cpu" },    [PROFILE_OFFCPU] = { "waits", "offcpu" },
		[PROFILE_GPU] = { "activities", "gpu" }, [PROFILE_LAUNCH] = { "launches", NULL },
		[PROFILE_SYNC] = { "calls", "sync" },
	};
	const struct profile *profile = encoder->profile;
	Pprof__Profile header = PPROF__PROFILE__INIT;
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	Pprof__Measure measure = PPROF__MEASURE__INIT;

	text_index(encoder, "");
	for (size_t i = 0; i < 2 && names[profile->type][i]; i++) {
		measure.name = text_index(encoder, names[profile->type][i]);
		measure.unit = text_index(encoder, i ? "nanoseconds" : "count");
		EMIT(encoder, measures, &measure);
	}
	mapping.id = ONLY_MAPPING;
	mapping.file = text_index(encoder, "[lockstep]"); /* in brackets, it is not looked for */
	mapping.is_named = true;
	EMIT(encoder, mappings, &mapping);
	EMIT(encoder, comments, text_index(encoder, wording__selection(profile).text));
	if (profile->present_ns > 0)
		EMIT(encoder, comments, text_index(encoder, wording__coverage(profile).text));

	header.start_ns = (int64_t)profile->start_ns;
	header.duration_ns = (int64_t)(profile->end_ns - profile->start_ns);
	header.period_measure = &measure;
	header.period = 1;
	if (profile->type == PROFILE_CPU && profile->total.events > 0)
		header.period = profile__round(profile->total.time_ns / profile->total.events);
	pprof__profile__pack_to_buffer(&header, &encoder->buffer);
}

int pprof__write(const struct profile *profile, FILE *out)
{
	struct encoder encoder = { .buffer = { append },
				   .out = gzip__open(out),
				   .profile = profile };

	if (!encoder.out)
		return -ENOMEM;
	write_header(&encoder);
	table__each(struct profile_row, row, &profile->rows)
		write_sample(&encoder, row);
	(void)fclose(encoder.out); /* a failure shows on `out` */
	table__clear(&encoder.strings);
	table__clear(&encoder.functions);
	table__clear(&encoder.locations);
	return encoder.err;
}
