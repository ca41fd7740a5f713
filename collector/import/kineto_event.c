#include "collector/import/kineto_event.h"

#include <xxhash.h>

#define STEP_PREFIX "ProfilerStep#"
#define STREAM_PREFIX "stream "
/* Ids that are text get numbers from here on, above every pid that Linux gives out. */
#define FIRST_TEXT_ID (1U << 30)
#define LONGEST_CATEGORY 1024

struct field {
	const char *key;
	size_t length, offset;
};

#define FIELD(key, name)                                                                           \
	{                                                                                          \
		key, sizeof(key) - 1, offsetof(struct kineto_event, name)                          \
	}

static const struct field outer_fields[] = {
	FIELD("ph", phase), FIELD("cat", category), FIELD("name", name), FIELD("pid", pid),
	FIELD("tid", tid),  FIELD("ts", ts),        FIELD("dur", dur),   FIELD("args", args),
};

static const struct field argument_fields[] = {
	FIELD("name", label),      FIELD("device", device),
	FIELD("context", context), FIELD("stream", stream),
	FIELD("grid", grid),       FIELD("correlation", correlation),
	FIELD("block", block),     FIELD("shared memory", shared),
	FIELD("bytes", bytes),     FIELD("registers per thread", registers),
	FIELD("graph id", graph),  FIELD("Call stack", calls),
};

static void set_field(const struct field *fields, size_t count, const struct scan_member *member,
		      struct kineto_event *event)
{
	for (size_t i = 0; i < count; i++) {
		if (fields[i].length == member->key.length &&
		    fields[i].key[0] == member->key.at[0] &&
		    !memcmp(fields[i].key, member->key.at, member->key.length)) {
			*(struct slice *)((char *)event + fields[i].offset) = member->value;
			return;
		}
	}
}

void kineto_event__read(const struct scan_value *value, struct kineto_event *out)
{
	bool in_args = false;

	*out = (struct kineto_event){ .whole = value };
	for (size_t i = 0; i < value->member_count; i++) {
		const struct scan_member *member = &value->members[i];

		if (!member->inner) {
			set_field(outer_fields, ARRAY_SIZE(outer_fields), member, out);
			in_args = out->args.at == member->value.at;
			if (in_args)
				out->calls = (struct slice){ 0 }; /* it must lie in the last args */
		} else if (in_args) {
			set_field(argument_fields, ARRAY_SIZE(argument_fields), member, out);
		}
	}
}

char kineto_event__phase(const struct kineto_event *event)
{
	if (event->phase.length == strlen("\"X\"") && event->phase.at[0] == '"')
		return event->phase.at[1];
	return !event->phase.at && event->dur.at ? 'X' : '\0';
}

bool kineto_event__is_launch_flow(const struct kineto_event *event)
{
	const struct slice category = slice__unquote(event->category);
	char phase = kineto_event__phase(event);

	return (phase == 's' || phase == 'f') &&
	       (slice__is(category, "ac2g") || slice__is(category, "async_cpu_to_gpu") ||
		slice__is(category, "async_gpu") || slice__is(category, "async"));
}

uint32_t kineto_event__id(struct slice id, bool *is_text)
{
	int64_t number = 0;

	*is_text = id.at && !slice__fixed(id, 0, &number);
	if (!*is_text && number >= INT32_MIN && number <= UINT32_MAX)
		return (uint32_t)number;
	return FIRST_TEXT_ID + (uint32_t)(XXH3_64bits(id.at, id.length) % FIRST_TEXT_ID);
}

static Wire__Kind kind_of_range(const struct kineto_event *event)
{
	static const struct {
		const char *category;
		Wire__Kind kind;
	} kinds[] = {
		{ "cpu_op", WIRE__KIND__KIND_OPERATOR },
		{ "kernel", WIRE__KIND__KIND_KERNEL },
		{ "cuda_runtime", WIRE__KIND__KIND_LAUNCH },
		{ "cuda_driver", WIRE__KIND__KIND_LAUNCH },
		{ "runtime", WIRE__KIND__KIND_LAUNCH },
		{ "xpu_runtime", WIRE__KIND__KIND_LAUNCH },
		{ "gpu_memcpy", WIRE__KIND__KIND_COPY },
		{ "memcpy", WIRE__KIND__KIND_COPY },
		{ "gpu_memset", WIRE__KIND__KIND_MEMSET },
		{ "memset", WIRE__KIND__KIND_MEMSET },
		{ "cuda_sync", WIRE__KIND__KIND_DEVICE_SYNC },
		{ "cuda_event", WIRE__KIND__KIND_FOREIGN },
		{ "gpu_user_annotation", WIRE__KIND__KIND_FOREIGN },
		{ "cuda_profiler_range", WIRE__KIND__KIND_FOREIGN },
		{ "overhead", WIRE__KIND__KIND_FOREIGN },
		{ "trace", WIRE__KIND__KIND_FOREIGN },
	};
	const struct slice category = slice__unquote(event->category);

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (strlen(kinds[i].category) == category.length &&
		    !strncasecmp(kinds[i].category, category.at, category.length))
			return kinds[i].kind;
	/* The profiler before Kineto timed whole operators on the device, not their kernels. */
	if (slice__is(event->pid, "\"CUDA functions\""))
		return WIRE__KIND__KIND_FOREIGN;
	return WIRE__KIND__KIND_OPERATOR;
}

static void read_shape(struct slice array, uint32_t out[3])
{
	const char *at = array.at, *end;

	if (!slice__starts(array, "["))
		return;
	end = at + array.length - 1;
	for (int i = 0; i < 3 && at < end; i++) {
		const char *comma = memchr(at + 1, ',', (size_t)(end - at - 1)) ?: end;

		out[i] = (uint32_t)slice__integer(
			(struct slice){ at + 1, (size_t)(comma - at - 1) }, 0);
		at = comma;
	}
}

static struct slice after(struct slice text, const char *prefix)
{
	if (!slice__starts(text, prefix))
		return text;
	return (struct slice){ text.at + strlen(prefix), text.length - strlen(prefix) };
}

static void describe_device_work(const struct kineto_event *event, struct kineto_record *record)
{
	int64_t track = slice__integer(after(slice__unquote(event->tid), STREAM_PREFIX), 0);

	record->device = (uint32_t)slice__integer(event->device, slice__integer(event->pid, 0));
	record->stream = (uint64_t)slice__integer(event->stream, track);
	record->context = (uint32_t)slice__integer(event->context, 0);
	record->shared_bytes = (uint32_t)slice__integer(event->shared, 0);
	record->registers = (uint32_t)slice__integer(event->registers, 0);
	record->graph = (uint32_t)slice__integer(event->graph, 0);
	record->bytes = (uint64_t)MAX(slice__integer(event->bytes, 0), 0);
	read_shape(event->grid, record->grid);
	read_shape(event->block, record->block);
}

void kineto_event__describe(const struct kineto_event *event, bool is_range,
			    struct kineto_record *record)
{
	const struct slice name = slice__unquote(event->name);
	bool is_text;

	record->kind = is_range ? kind_of_range(event) : WIRE__KIND__KIND_FOREIGN;
	if (record->kind == WIRE__KIND__KIND_FOREIGN)
		return;
	record->correlation = (uint64_t)slice__integer(event->correlation, 0);
	if (record->kind != WIRE__KIND__KIND_OPERATOR && record->kind != WIRE__KIND__KIND_LAUNCH) {
		describe_device_work(event, record);
		return;
	}
	record->on_host = true;
	record->pid = kineto_event__id(event->pid, &is_text);
	record->tid = kineto_event__id(event->tid, &is_text);
	record->python = slice__is(event->category, "\"python_function\"");
	if (record->kind == WIRE__KIND__KIND_LAUNCH && slice__has(name, "Synchronize"))
		record->kind = WIRE__KIND__KIND_SYNC;
	else if (slice__starts(name, STEP_PREFIX) &&
		 slice__fixed(after(name, STEP_PREFIX), 0, &record->number))
		record->kind = WIRE__KIND__KIND_STEP;
}

static char *put(char *out, struct slice text)
{
	return mempcpy(out, text.at, text.length);
}

static char *write_foreign(const struct kineto_event *event, bool whole, char *out)
{
	const char *first = out;

	for (size_t i = 0; i < event->whole->member_count; i++) {
		const struct scan_member *member = &event->whole->members[i];
		const char *start = member->key.at - 1;
		struct slice text = { start,
				      (size_t)(member->value.at + member->value.length - start) };

		if (member->inner || slice__is(member->key, "ts") ||
		    slice__is(member->key, "dur") || slice__is(member->key, "name") ||
		    (!whole && text.length > KINETO_MAX_DETAIL_BYTES / 2048))
			continue;
		if (out != first)
			*out++ = ',';
		out = put(out, text);
	}
	return out;
}

bool kineto_event__write_detail(const struct kineto_event *event, struct kineto_record *record,
				char out[static KINETO_MAX_DETAIL_BYTES])
{
	bool whole = event->whole->text.length - event->name.length < KINETO_MAX_DETAIL_BYTES - 64;
	bool has_category =
		slice__starts(event->category, "\"") && event->category.length < LONGEST_CATEGORY;
	bool has_args = whole && slice__starts(event->args, "{");
	char *at = put(out, SLICE("{"));

	if (record->kind == WIRE__KIND__KIND_FOREIGN) {
		at = write_foreign(event, whole, at);
	} else {
		at = put(put(at, SLICE("\"cat\":")),
			 has_category ? event->category : SLICE("\"cpu_op\""));
		at = put(at, SLICE(",\"args\":"));
		if (has_args && slice__starts(event->calls, "\"")) {
			record->calls_at =
				(uint32_t)(at - out + (event->calls.at - event->args.at));
			record->calls_bytes = (uint32_t)event->calls.length;
		}
		at = put(at, has_args ? event->args : SLICE("{}"));
	}
	*at++ = '}';
	*at = '\0';
	record->detail_bytes = (uint32_t)(at - out);
	return whole;
}
