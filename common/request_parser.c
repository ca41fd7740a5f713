/* request_parser.c - reads a request from JSON, checks it and fills in its defaults. */
#include "common/request.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "common/macros.h"
#include "common/text_file.h"
#include "common/units.h"
#include "common/utf8.h"

#define DEFAULT_DURATION_NS (2 * NS_PER_S)
#define DEFAULT_MAX_DURATION_NS (300 * NS_PER_S)
#define DEFAULT_MAX_SIZE_BYTES (256ULL << 20)
#define DEFAULT_PROCESS_WAIT_NS (10 * NS_PER_S)
#define DEFAULT_LIFETIME_NS (60 * NS_PER_S)
#define MAX_WAIT_NS (600 * NS_PER_S)
#define MAX_LEAD_NS (86400 * NS_PER_S)
#define MAX_STEP (1LL << 48)
#define MAX_METADATA_BYTES 16000

enum field_type {
	FIELD_BOOLEAN,
	FIELD_INTEGER,
	FIELD_STRING,
	FIELD_DURATION,
	FIELD_SIZE,
	FIELD_TIME,
	FIELD_INTEGERS,
	FIELD_STRINGS,
	FIELD_OBJECT,
	FIELD_LABELS,
};

struct field {
	const char *name;
	enum field_type type;
	size_t offset;
	int64_t min, max;
};

#define AT(member) offsetof(struct request, member)

static const struct field fields[] = {
	{ "id", FIELD_STRING, AT(id), 0, 0 },
	{ "sent", FIELD_TIME, AT(sent_ns), 1, INT64_MAX },
	{ "expires", FIELD_TIME, AT(expires_ns), 1, INT64_MAX },
	{ "preempt", FIELD_BOOLEAN, AT(preempt), 0, 0 },
	{ "mode", FIELD_STRING, AT(mode), 0, 0 },
	{ "job", FIELD_STRING, AT(job), 0, 0 },
	{ "process", FIELD_STRING, AT(process), 0, 0 },
	{ "command", FIELD_STRING, AT(command), 0, 0 },
	{ "namespace", FIELD_STRING, AT(pod_namespace), 0, 0 },
	{ "labels", FIELD_LABELS, AT(labels), 0, 0 },
	{ "ranks", FIELD_INTEGERS, AT(ranks), 0, INT32_MAX },
	{ "pids", FIELD_INTEGERS, AT(pids), 1, INT32_MAX },
	{ "nodes", FIELD_STRINGS, AT(nodes), 0, 0 },
	{ "gpu_nodes", FIELD_INTEGER, AT(gpu_nodes), 0, 100000 },
	{ "cpu_nodes", FIELD_INTEGER, AT(cpu_nodes), 0, 100000 },
	{ "wait", FIELD_DURATION, AT(wait_ns), 0, MAX_WAIT_NS },
	{ "start_time", FIELD_TIME, AT(start_ns), 1, INT64_MAX },
	{ "warmup", FIELD_DURATION, AT(warmup_ns), 0, MAX_WAIT_NS },
	{ "ago", FIELD_DURATION, AT(ago_ns), NS_PER_MS, REQUEST_MAX_AGO_NS },
	{ "start_step", FIELD_INTEGER, AT(start_step), 0, MAX_STEP },
	{ "warmup_steps", FIELD_INTEGER, AT(warmup_steps), 0, 1000000 },
	{ "round_up", FIELD_INTEGER, AT(round_up), 1, 1000000000 },
	{ "duration", FIELD_DURATION, AT(duration_ns), NS_PER_MS, REQUEST_MAX_DURATION_NS },
	{ "steps", FIELD_INTEGER, AT(steps), 1, 1000000 },
	{ "until_stopped", FIELD_BOOLEAN, AT(until_stopped), 0, 0 },
	{ "max_duration", FIELD_DURATION, AT(max_duration_ns), NS_PER_MS, REQUEST_MAX_DURATION_NS },
	{ "max_size", FIELD_SIZE, AT(max_size_bytes), 1024, REQUEST_MAX_SIZE_BYTES },
	{ "hz", FIELD_INTEGER, AT(hz), 1, 5000 },
	{ "cpu", FIELD_BOOLEAN, AT(cpu), 0, 0 },
	{ "offcpu", FIELD_BOOLEAN, AT(offcpu), 0, 0 },
	{ "launches", FIELD_BOOLEAN, AT(launches), 0, 0 },
	{ "device", FIELD_BOOLEAN, AT(device), 0, 0 },
	{ "with_stack", FIELD_BOOLEAN, AT(with_stack), 0, 0 },
	{ "record_shapes", FIELD_BOOLEAN, AT(record_shapes), 0, 0 },
	{ "profile_memory", FIELD_BOOLEAN, AT(profile_memory), 0, 0 },
	{ "with_flops", FIELD_BOOLEAN, AT(with_flops), 0, 0 },
	{ "with_modules", FIELD_BOOLEAN, AT(with_modules), 0, 0 },
	{ "metadata", FIELD_OBJECT, AT(metadata), 0, MAX_METADATA_BYTES },
};

static const char *const type_names[] = { "start",  "stop",   "pause", "resume",
					  "stacks", "assign", "mode" };

static PRINTF(2) int refuse(struct request_error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	utf8__make_printable(error->text);
	return -EINVAL;
}

static int refuse_value(const struct field *f, struct request_error *error)
{
	switch (f->type) {
	case FIELD_BOOLEAN:
		return refuse(error, "\"%s\" must be true or false", f->name);
	case FIELD_INTEGER:
	case FIELD_INTEGERS:
		return refuse(error, "\"%s\" must be %s from %" PRId64 " to %" PRId64, f->name,
			      f->type == FIELD_INTEGER ? "a whole number"
						       : "a list of whole numbers",
			      f->min, f->max);
	case FIELD_STRING:
		return refuse(error, "\"%s\" must be a string of 1 to %d bytes", f->name,
			      REQUEST_MAX_NAME_BYTES);
	case FIELD_DURATION:
		return refuse(error, "\"%s\" must be a duration from %gs to %gs, such as \"2s\"",
			      f->name, (double)f->min / NS_PER_S, (double)f->max / NS_PER_S);
	case FIELD_SIZE:
		return refuse(error, "\"%s\" must be a size from %" PRId64 "K to %" PRId64 "M",
			      f->name, f->min >> 10, f->max >> 20);
	case FIELD_TIME:
		return refuse(error, "\"%s\" must be an RFC 3339 time or Unix seconds", f->name);
	case FIELD_STRINGS:
		return refuse(error, "\"%s\" must be a list of names", f->name);
	case FIELD_LABELS:
		return refuse(error, "\"%s\" must be an object of one or more strings", f->name);
	default:
		return refuse(error, "\"%s\" must be an object of at most %" PRId64 " bytes",
			      f->name, f->max);
	}
}

static json_t *as_whole(json_t *value)
{
	double number = json_real_value(value);

	if (json_is_real(value) && fabs(number) <= (double)MAX_STEP && number == floor(number))
		return json_integer((json_int_t)number);
	return json_incref(value);
}

/* Some writers of JSON have only one kind of number, and send 3 as 3.0. */
static void make_numbers_whole(json_t *request)
{
	for (void *at = json_object_iter(request); at; at = json_object_iter_next(request, at)) {
		json_t *value = json_object_iter_value(at);

		for (size_t i = 0; i < json_array_size(value); i++)
			json_array_set_new(value, i, as_whole(json_array_get(value, i)));
		json_object_iter_set_new(request, at, as_whole(value));
	}
}

static bool is_integer(const json_t *value, const struct field *f)
{
	return json_is_integer(value) && json_integer_value(value) >= f->min &&
	       json_integer_value(value) <= f->max;
}

static bool is_name(const json_t *value, const struct field *f UNUSED)
{
	return json_string_length(value) && json_string_length(value) <= REQUEST_MAX_NAME_BYTES;
}

static bool is_list(const json_t *list, const struct field *f,
		    bool (*is_item)(const json_t *, const struct field *))
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!is_item(json_array_get(list, i), f))
			return false;
	return json_array_size(list) > 0;
}

static bool is_label_set(const json_t *labels)
{
	const char *key;
	json_t *value;

	json_object_foreach((json_t *)labels, key, value)
		if (!json_is_string(value) ||
		    strlen(key) + json_string_length(value) > REQUEST_MAX_NAME_BYTES)
			return false;
	return json_object_size(labels) > 0;
}

/* A number is seconds or bytes; a string may have a unit. */
static bool read_quantity(const json_t *value, const struct field *f, uint64_t *out)
{
	const char *text = json_string_value(value);
	char digits[64];
	int err;

	if (json_is_number(value)) {
		snprintf(digits, sizeof(digits), "%.6f", json_number_value(value));
		text = digits;
	}
	/* A relative time would mean another moment on each node. */
	if (!text || !isdigit((unsigned char)text[text[0] == '.']))
		return false;
	if (f->type == FIELD_TIME)
		err = units__parse_time(text, 0, out);
	else if (f->type == FIELD_SIZE)
		err = units__parse_size(text, out);
	else
		err = units__parse_duration(text, out);
	return !err && *out >= (uint64_t)f->min && *out <= (uint64_t)f->max;
}

static bool read_field(const json_t *value, const struct field *f, void *out)
{
	switch (f->type) {
	case FIELD_BOOLEAN:
		*(bool *)out = json_is_true(value);
		return json_is_boolean(value);
	case FIELD_INTEGER:
		*(int64_t *)out = json_integer_value(value);
		return is_integer(value, f);
	case FIELD_STRING:
		*(const char **)out = json_string_value(value);
		return is_name(value, f);
	case FIELD_INTEGERS:
	case FIELD_STRINGS:
		*(const json_t **)out = value;
		return is_list(value, f, f->type == FIELD_STRINGS ? is_name : is_integer);
	case FIELD_LABELS:
		*(const json_t **)out = value;
		return is_label_set(value);
	case FIELD_OBJECT:
		*(const json_t **)out = value;
		return json_is_object(value) &&
		       json_dumpb(value, NULL, 0, JSON_COMPACT) <= (size_t)f->max;
	default:
		return read_quantity(value, f, out);
	}
}

static int read_type(struct request *r, struct request_error *error)
{
	const json_t *version = json_object_get(r->json, "version");
	const json_t *type = json_object_get(r->json, "type");

	if (version && !json_is_integer(version))
		return refuse(error, "\"version\" must be the number %d, without quotes",
			      REQUEST_VERSION);
	if (!version)
		return refuse(error, "\"version\" is missing; this release reads version %d",
			      REQUEST_VERSION);
	if (json_integer_value(version) != REQUEST_VERSION)
		return refuse(error, "version %lld is unknown; this release reads version %d",
			      json_integer_value(version), REQUEST_VERSION);
	if (!type)
		return 0;
	for (size_t i = 0; json_is_string(type) && i < ARRAY_SIZE(type_names); i++) {
		if (!strcmp(json_string_value(type), type_names[i])) {
			r->type = i;
			return 0;
		}
	}
	return refuse(error, "\"type\" must be start, stop, pause, resume, stacks or mode");
}

static int read_fields(struct request *r, struct request_error *error)
{
	const char *key;
	json_t *value;

	json_object_foreach(r->json, key, value) {
		const struct field *f = fields;

		if (!strcmp(key, "version") || !strcmp(key, "type"))
			continue;
		while (f < fields + ARRAY_SIZE(fields) && strcmp(f->name, key) != 0)
			f++;
		if (f == fields + ARRAY_SIZE(fields))
			return refuse(error, "the field \"%.64s\" is unknown", key);
		/* A sample may have found no node. */
		if (r->type == REQUEST_ASSIGN && f->offset == AT(nodes) && json_is_array(value) &&
		    !json_array_size(value))
			r->nodes = value;
		else if (!json_is_null(value) && !read_field(value, f, (char *)r + f->offset))
			return refuse_value(f, error);
	}
	return 0;
}

static int check_start(const struct request *r, struct request_error *error)
{
	if (!r->job && !r->nodes && !request__picks_processes(r) && !request__samples_nodes(r))
		return refuse(error, "no target: give a job, nodes, pids, a process, a command, "
				     "a namespace, labels, gpu_nodes or cpu_nodes");
	if (!!r->duration_ns + !!r->steps + r->until_stopped > 1)
		return refuse(error, "give only one of duration, steps and until_stopped");
	if (!!r->start_ns + !!r->ago_ns + request__uses_steps(r) > 1)
		return refuse(error, "start_time, ago and steps each set the start; give only one");
	if (r->warmup_ns && (r->ago_ns || request__uses_steps(r)))
		return refuse(error, "warmup is for timed starts; with steps use warmup_steps");
	if (r->start_ns > r->sent_ns + MAX_LEAD_NS)
		return refuse(error, "start_time is more than a day ahead");
	if (r->start_ns && r->start_ns + REQUEST_MAX_AGO_NS < r->sent_ns)
		return refuse(error, "start_time is more than 60 s in the past");
	if (r->max_duration_ns && r->duration_ns > r->max_duration_ns)
		return refuse(error, "duration is longer than max_duration");
	if (!r->cpu && !r->offcpu && !r->launches && !r->device)
		return refuse(error, "cpu, offcpu, launches and device are all off");
	return 0;
}

static int check_mode(const struct request *r, struct request_error *error)
{
	if (r->type != REQUEST_MODE)
		return r->mode ? refuse(error, "\"mode\" needs \"type\": \"mode\"") : 0;
	if (r->process || r->command || r->pod_namespace || r->labels || request__samples_nodes(r))
		return refuse(error, "a mode is set by job, ranks, nodes or pids only");
	if (r->mode && request__is_mode(r->mode))
		return 0;
	return refuse(error, "\"mode\" must be sampled, on-demand, off or default");
}

static void fill_defaults(struct request *r)
{
	if (!r->duration_ns && !r->steps && !r->until_stopped)
		r->duration_ns = r->ago_ns ? r->ago_ns : DEFAULT_DURATION_NS;
	if (!r->max_duration_ns)
		r->max_duration_ns = MAX(DEFAULT_MAX_DURATION_NS, r->duration_ns);
	if (!json_object_get(r->json, "wait") &&
	    (r->process || r->command || request__samples_nodes(r)))
		r->wait_ns = DEFAULT_PROCESS_WAIT_NS;
	if (!r->expires_ns)
		r->expires_ns = MAX(r->sent_ns, r->start_ns) + r->wait_ns + DEFAULT_LIFETIME_NS;
}

static int read_request(struct request *r, struct request_error *error)
{
	bool starts;

	make_numbers_whole(r->json);
	if (read_type(r, error) || read_fields(r, error) || check_mode(r, error))
		return -EINVAL;
	starts = r->type == REQUEST_START || r->type == REQUEST_STACKS;
	if (r->id ? !request__is_valid_id(r->id)
		  : starts || r->type == REQUEST_ASSIGN || r->type == REQUEST_MODE)
		return refuse(error,
			      "\"id\" must be 1 to %d letters, digits, '.', '_' or '-', and begin "
			      "with a letter or digit",
			      REQUEST_MAX_ID_BYTES);
	if (starts && check_start(r, error))
		return -EINVAL;
	fill_defaults(r);
	if (json_object_set_new(r->json, "sent", request__time(r->sent_ns)))
		return refuse(error, "out of memory");
	return 0;
}

struct request *request__from_json(const json_t *json, uint64_t sent_ns,
				   struct request_error *error)
{
	const char *id = json_string_value(json_object_get(json, "id"));
	struct request *r;

	snprintf(error->id, sizeof(error->id), "%s", id && request__is_valid_id(id) ? id : "");
	if (!json_is_object(json)) {
		refuse(error, "a request must be a JSON object");
		return NULL;
	}
	r = malloc(sizeof(*r));
	if (r)
		*r = (struct request){ .json = json_deep_copy(json),
				       .sent_ns = sent_ns,
				       .start_step = -1,
				       .max_size_bytes = DEFAULT_MAX_SIZE_BYTES,
				       .cpu = true,
				       .offcpu = true,
				       .launches = true,
				       .device = true };
	if (!r || !r->json)
		refuse(error, "out of memory");
	else if (!read_request(r, error))
		return r;
	request__free(r);
	return NULL;
}

struct request *request__parse(const void *text, size_t bytes, uint64_t sent_ns,
			       struct request_error *error)
{
	struct request *request;
	json_error_t syntax;
	char *decoded;
	json_t *json;
	int err;

	error->id[0] = '\0';
	if (!bytes || bytes > REQUEST_MAX_BYTES) {
		refuse(error, "the request has %zu bytes; it must have 1 to %zu", bytes,
		       REQUEST_MAX_BYTES);
		return NULL;
	}
	err = text_file__decode(text, bytes, &decoded);
	if (err) {
		refuse(error, "cannot read the request: %s", text_file__explain(err));
		return NULL;
	}
	json = json_loads(decoded, JSON_REJECT_DUPLICATES, &syntax);
	free(decoded);
	if (!json) {
		refuse(error, "invalid JSON at line %d, column %d: %s", syntax.line, syntax.column,
		       syntax.text);
		return NULL;
	}
	request = request__from_json(json, sent_ns, error);
	json_decref(json);
	return request;
}
