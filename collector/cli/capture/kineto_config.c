#include "collector/cli/capture/kineto_config.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistr.h>

#include "common/request.h"
#include "common/text_file.h"
#include "common/units.h"

#define MS_PER_S 1000
#define MAX_DURATION_MS ((int64_t)(REQUEST_MAX_DURATION_NS / NS_PER_MS))

struct number {
	int64_t value;
	int line; /* 0 for a default */
};

struct settings {
	struct number duration_ms, warmup_ms, start_ms, buffer_bytes;
	struct number iterations, warmup_iterations, start_iteration, round_up;
	bool cpu, launches, device;
	bool record_shapes, with_stack, with_flops, with_modules, profile_memory;
	const char *log_file, *trace_id, *group_trace_id;
};

enum key_type {
	KEY_NUMBER,
	KEY_BOOLEAN,
	KEY_TEXT,
	KEY_ENABLED,
	KEY_ACTIVITIES
};

#define AT(member) offsetof(struct settings, member)
static const struct key {
	const char *name;
	enum key_type type;
	size_t offset;
	int64_t min, max, scale;
} keys[] = {
	{ "ACTIVITIES_ENABLED", .type = KEY_ENABLED },
	{ "ACTIVITY_TYPES", .type = KEY_ACTIVITIES },
	{ "ACTIVITIES_LOG_FILE", KEY_TEXT, .offset = AT(log_file) },
	{ "ACTIVITIES_DURATION_MSECS", KEY_NUMBER, AT(duration_ms), 1, MAX_DURATION_MS, 1 },
	{ "ACTIVITIES_DURATION_SECS", KEY_NUMBER, AT(duration_ms), 1, MAX_DURATION_MS / MS_PER_S,
	  MS_PER_S },
	{ "ACTIVITIES_WARMUP_PERIOD_SECS", KEY_NUMBER, AT(warmup_ms), 0, 600, MS_PER_S },
	{ "ACTIVITIES_ITERATIONS", KEY_NUMBER, AT(iterations), 0, 1000000, 1 },
	{ "ACTIVITIES_WARMUP_ITERATIONS", KEY_NUMBER, AT(warmup_iterations), 0, 1000000, 1 },
	{ "ACTIVITIES_MAX_GPU_BUFFER_SIZE_MB", KEY_NUMBER, AT(buffer_bytes), 1,
	  REQUEST_MAX_SIZE_BYTES >> 20, 1 << 20 },
	{ "PROFILE_START_TIME", KEY_NUMBER, AT(start_ms), 0, INT64_MAX / NS_PER_MS, 1 },
	{ "PROFILE_START_ITERATION", KEY_NUMBER, AT(start_iteration), 0, INT32_MAX, 1 },
	{ "PROFILE_START_ITERATION_ROUNDUP", KEY_NUMBER, AT(round_up), 0, 1000000000, 1 },
	{ "PROFILE_REPORT_INPUT_SHAPES", KEY_BOOLEAN, .offset = AT(record_shapes) },
	{ "CLIENT_INTERFACE_ENABLE_OP_INPUTS_COLLECTION", KEY_BOOLEAN,
	  .offset = AT(record_shapes) },
	{ "PROFILE_WITH_STACK", KEY_BOOLEAN, .offset = AT(with_stack) },
	{ "PYTHON_STACK_TRACE", KEY_BOOLEAN, .offset = AT(with_stack) },
	{ "PROFILE_WITH_FLOPS", KEY_BOOLEAN, .offset = AT(with_flops) },
	{ "PROFILE_WITH_MODULES", KEY_BOOLEAN, .offset = AT(with_modules) },
	{ "PROFILE_PROFILE_MEMORY", KEY_BOOLEAN, .offset = AT(profile_memory) },
	{ "REQUEST_TRACE_ID", KEY_TEXT, .offset = AT(trace_id) },
	{ "REQUEST_GROUP_TRACE_ID", KEY_TEXT, .offset = AT(group_trace_id) },
};

/* Lists of words, each with a space after it. */
static const char unsupported_keys[] =
	"ACTIVITIES_DISPLAY_CUDA_SYNC_WAIT_EVENTS PROFILE_MEMORY PROFILE_MEMORY_DURATION_MSECS "
	"CUPTI_PER_THREAD_BUFFER_ENABLED CUPTI_PM_SAMPLING_METRICS CUPTI_PM_SAMPLING_DEVICE_ID "
	"ROCTRACER_MAX_EVENTS ENABLE_IPC_FABRIC ON_DEMAND_CONFIG_UPDATE_INTERVAL_SECS "
	"VERBOSE_LOG_LEVEL VERBOSE_LOG_MODULES CUSTOM_CONFIG REQUEST_TIMESTAMP ENABLE_SIGUSR2 ";
static const char cpu_types[] = "cpu_op user_annotation python_function cpu_instant_event ";
static const char launch_types[] = "cuda_runtime cuda_driver external_correlation ";
static const char device_types[] =
	"kernel concurrent_kernel gpu_memcpy gpu_memset gpu_user_annotation cuda_sync cuda_event ";
static const char unsupported_types[] =
	"overhead cuda_profiler_range collective_comm glow_runtime mtia_runtime mtia_ccp_events "
	"mtia_insight mtia_counters hpu_op xpu_runtime xpu_driver privateuse1_runtime "
	"privateuse1_driver ";

static bool is_among(const char *word, const char *list)
{
	size_t length = strlen(word);

	for (; *list; list = strchr(list, ' ') + 1)
		if (strcspn(list, " ") == length && !strncasecmp(list, word, length))
			return true;
	return false;
}

struct line {
	const struct complaints *complaints;
	int number;
	const struct key *key;
	char *value;
};

static int refuse(const struct line *line, const char *wanted)
{
	return complaints__fail(line->complaints, line->number, "%s takes %s, not '%.60s'",
				line->key->name, wanted, line->value);
}

static int read_number(const struct line *line, struct number *out)
{
	const struct key *key = line->key;
	char wanted[96];
	int64_t value;

	if (!units__parse_integer(line->value, &value) && value >= key->min && value <= key->max) {
		*out = (struct number){ value * key->scale, line->number };
		return 0;
	}
	snprintf(wanted, sizeof(wanted), "a whole number from %" PRId64 " to %" PRId64, key->min,
		 key->max);
	return refuse(line, wanted);
}

static int read_boolean(const struct line *line, bool *out)
{
	*out = is_among(line->value, "true t yes y on 1 ");
	return *out || is_among(line->value, "false f no n off 0 ") ? 0
								    : refuse(line, "true or false");
}

static int read_enabled(const struct line *line)
{
	bool enabled;
	int err = read_boolean(line, &enabled);

	if (!err && !enabled)
		return complaints__fail(
			line->complaints, line->number,
			"ACTIVITIES_ENABLED is false, so there is nothing to capture");
	return err;
}

static int read_activities(struct line *line, struct settings *s)
{
	char *rest = line->value;

	s->cpu = s->launches = s->device = !*rest; /* an empty list is the default one */
	while (rest) {
		line->value = text_file__trim(strsep(&rest, ","));
		if (is_among(line->value, cpu_types))
			s->cpu = true;
		else if (is_among(line->value, launch_types))
			s->launches = true;
		else if (is_among(line->value, device_types))
			s->device = true;
		else if (is_among(line->value, unsupported_types))
			complaints__warn(line->complaints, line->number,
					 "the activity type %s is not supported and is ignored",
					 line->value);
		else if (*line->value)
			return refuse(line, "types such as cpu_op,cuda_runtime,kernel");
	}
	if (!s->cpu && !s->launches && !s->device)
		return complaints__fail(
			line->complaints, line->number,
			"ACTIVITY_TYPES leaves nothing to record; add cpu_op or kernel");
	return 0;
}

static int read_value(struct line *line, struct settings *s)
{
	void *field = (char *)s + line->key->offset;

	switch (line->key->type) {
	case KEY_NUMBER:
		return read_number(line, field);
	case KEY_BOOLEAN:
		return read_boolean(line, field);
	case KEY_ENABLED:
		return read_enabled(line);
	case KEY_ACTIVITIES:
		return read_activities(line, s);
	default:
		if (u8_check((const uint8_t *)line->value, strlen(line->value)))
			return refuse(line, "text in UTF-8");
		*(const char **)field = *line->value ? line->value : NULL;
		return 0;
	}
}

/* Kineto keeps quotes, but nobody means them as part of a path. */
static char *unquote(char *value)
{
	size_t length = strlen(value);

	if (length < 2 || !strchr("\"'", value[0]) || value[length - 1] != value[0])
		return value;
	value[length - 1] = '\0';
	return value + 1;
}

static int read_line(struct line *line, char *text, struct settings *s)
{
	char *value = text_file__trim(strsep(&text, "#"));
	const char *name;

	if (!*value)
		return 0;
	name = text_file__trim(strsep(&value, "="));
	if (!value || !*name)
		return complaints__fail(line->complaints, line->number,
					"expected KEY=value, or a comment after '#'");
	line->value = unquote(text_file__trim(value));
	for (line->key = keys; line->key < keys + ARRAY_SIZE(keys); line->key++)
		if (!strcasecmp(name, line->key->name))
			return read_value(line, s);
	complaints__warn(line->complaints, line->number, "the key %.100s is %s and is ignored",
			 name, is_among(name, unsupported_keys) ? "not supported" : "unknown");
	return 0;
}

static json_t *flag(bool on)
{
	return on ? json_true() : NULL;
}

static json_t *nonzero(struct number number)
{
	return number.value ? json_integer(number.value) : NULL;
}

static json_t *duration(struct number ms)
{
	return ms.value ? json_sprintf("%" PRId64 "ms", ms.value) : NULL;
}

/* Takes over `schedule`. */
static json_t *make_request(const struct settings *s, json_t *schedule)
{
	json_t *ids = s->trace_id || s->group_trace_id
			      ? json_pack("{ss*ss*}", "trace_id", s->trace_id, "group_trace_id",
					  s->group_trace_id)
			      : NULL;
	json_t *content = json_pack(
		"{sI sbsbsbsb so*so*so*so*so* so*}", "max_size", (json_int_t)s->buffer_bytes.value,
		"cpu", s->cpu, "offcpu", s->cpu, "launches", s->launches, "device", s->device,
		"record_shapes", flag(s->record_shapes), "with_stack", flag(s->with_stack),
		"with_flops", flag(s->with_flops), "with_modules", flag(s->with_modules),
		"profile_memory", flag(s->profile_memory), "metadata", ids);

	if (!json_object_update_new(schedule, content))
		return schedule;
	json_decref(schedule);
	return NULL;
}

static json_t *make_timed(const struct settings *s, uint64_t start_ns)
{
	return make_request(s, json_pack("{so*so*so}", "start_time",
					 start_ns ? request__time(start_ns) : NULL, "warmup",
					 duration(s->warmup_ms), "duration",
					 duration(s->duration_ms)));
}

static int plan_steps(const struct settings *s, const struct complaints *complaints,
		      struct kineto_config *out)
{
	if (s->start_ms.value)
		complaints__warn(complaints, s->start_ms.line,
				 "PROFILE_START_TIME is ignored, because a start iteration wins");
	out->request = make_request(s, json_pack("{soso*so*so*}", "steps", nonzero(s->iterations),
						 "start_step", nonzero(s->start_iteration),
						 "warmup_steps", nonzero(s->warmup_iterations),
						 "round_up", nonzero(s->round_up)));
	out->timed = make_timed(s, 0);
	return out->request && out->timed ? 0 : -ENOMEM;
}

static int plan_time(const struct settings *s, int64_t now_ms, const struct complaints *complaints,
		     struct kineto_config *out)
{
	int64_t lead_ms = s->start_ms.value - now_ms;

	if (s->iterations.value)
		complaints__warn(
			complaints, s->iterations.line,
			"ACTIVITIES_ITERATIONS is ignored, as in Kineto, without a start; add "
			"PROFILE_START_ITERATION=0 to start at the next step");
	else if (s->start_iteration.line || s->round_up.value)
		complaints__warn(
			complaints, s->start_iteration.line ?: s->round_up.line,
			"PROFILE_START_ITERATION%s is ignored without ACTIVITIES_ITERATIONS",
			s->start_iteration.line ? "" : "_ROUNDUP");
	if (s->start_ms.value && lead_ms < 0)
		return complaints__fail(complaints, s->start_ms.line,
					"PROFILE_START_TIME is %.1f s in the past; give Unix "
					"milliseconds in the future, or 0",
					(double)-lead_ms / MS_PER_S);
	if (s->start_ms.value && lead_ms < s->warmup_ms.value)
		return complaints__fail(complaints, s->start_ms.line,
					"PROFILE_START_TIME leaves %.1f s for a warm-up of %" PRId64
					" s; start later, or lower ACTIVITIES_WARMUP_PERIOD_SECS",
					(double)lead_ms / MS_PER_S, s->warmup_ms.value / MS_PER_S);
	if (lead_ms > 86400L * MS_PER_S)
		return complaints__fail(
			complaints, s->start_ms.line,
			"PROFILE_START_TIME is more than a day ahead; give Unix milliseconds");
	out->request = make_timed(s, (uint64_t)s->start_ms.value * NS_PER_MS);
	return out->request ? 0 : -ENOMEM;
}

int kineto_config__parse(char *text, uint64_t now_unix_ns, const struct complaints *complaints,
			 struct kineto_config *out)
{
	struct settings s = { .duration_ms.value = 500,
			      .warmup_ms.value = 5000,
			      .buffer_bytes.value = 128 << 20,
			      .cpu = true,
			      .launches = true,
			      .device = true };
	struct line line = { .complaints = complaints };
	int err = 0;

	*out = (struct kineto_config){ 0 };
	for (line.number = 1; !err && text; line.number++)
		err = read_line(&line, strsep(&text, "\n"), &s);
	if (err)
		return err;
	if (s.iterations.value && (s.start_iteration.line || s.round_up.value))
		err = plan_steps(&s, complaints, out);
	else
		err = plan_time(&s, (int64_t)(now_unix_ns / NS_PER_MS), complaints, out);
	if (!err && s.log_file) {
		out->log_file = strdup(s.log_file);
		err = out->log_file ? 0 : -ENOMEM;
	}
	if (err == -ENOMEM)
		log_error("cannot read %s: out of memory", complaints->path);
	return err;
}

int kineto_config__read(const char *path, struct kineto_config *out)
{
	const struct complaints complaints = { .path = path };
	char *text = NULL;
	int err = text_file__read(path, &text);

	*out = (struct kineto_config){ 0 };
	if (err)
		log_error("--kineto-config: cannot read %s: %s", path, text_file__explain(err));
	else
		err = kineto_config__parse(text, clock__unix_ns(), &complaints, out);
	free(text);
	return err;
}

void kineto_config__clear(struct kineto_config *config)
{
	json_decref(config->request);
	json_decref(config->timed);
	free(config->log_file);
	*config = (struct kineto_config){ 0 };
}

static bool has_any(json_t *request, const char *fields)
{
	const char *name;
	json_t *value;

	json_object_foreach(request, name, value)
		if (is_among(name, fields))
			return true;
	return false;
}

/* The fields of the file that each group of the command line's would contradict. */
static const struct {
	const char *given, *dropped;
} overrides[] = {
	{ "duration steps until_stopped ", "duration steps " },
	{ "start_time ago warmup ", "steps start_step warmup_steps round_up " },
	{ "ago steps start_step warmup_steps round_up ", "start_time warmup " },
};

int kineto_config__merge(const json_t *from_file, json_t *request)
{
	json_t *kept = json_deep_copy(from_file), *value;
	json_t *metadata = json_object_get(request, "metadata");
	const char *name;
	void *next;
	int failed;

	for (size_t i = 0; i < ARRAY_SIZE(overrides); i++)
		json_object_foreach_safe(kept, next, name,
					 value) if (is_among(name, overrides[i].dropped) &&
						    has_any(request, overrides[i].given))
			json_object_del(kept, name);
	failed = json_object_update_missing(request, kept);
	if (metadata && json_object_get(kept, "metadata"))
		failed |= json_object_update_missing(metadata, json_object_get(kept, "metadata"));
	json_decref(kept);
	return failed ? -ENOMEM : 0;
}
