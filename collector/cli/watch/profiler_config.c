#include "collector/cli/watch/profiler_config.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "common/text_file.h"
#include "common/units.h"

#define MAX_ACTIVE 1000000

const char profiler_config_template[] = "{\n"
					"    \"activities\": [\"CPU\", \"CUDA\"],\n"
					"    \"prof_dir\": \"./\",\n"
					"    \"active\": 1,\n"
					"    \"analyse\": false,\n"
					"    \"record_shapes\": false,\n"
					"    \"profile_memory\": false,\n"
					"    \"with_stack\": false,\n"
					"    \"with_flops\": false,\n"
					"    \"with_modules\": false,\n"
					"    \"experimental_config\": {\n"
					"        \"profiler_level\": \"Level0\",\n"
					"        \"export_type\": [\"text\"]\n"
					"    }\n"
					"}\n";

static const struct level {
	const char *name;
	int hz;
	bool offcpu, device;
} levels[] = {
	{ "Level0", 99, false, true },     { "Level1", 499, true, true },
	{ "Level2", 1999, true, true },    { "Level_none", 99, false, false },
	{ "LevelNone", 99, false, false },
};

static const struct {
	const char *name;
	enum export_type type;
} export_names[] = {
	{ "text", EXPORT_TRACE },          { "chrome", EXPORT_TRACE }, { "json", EXPORT_TRACE },
	{ "collapsed", EXPORT_COLLAPSED }, { "svg", EXPORT_SVG },      { "pprof", EXPORT_PPROF },
	{ "pstats", EXPORT_PSTATS },
};

/* A value, with the place in the text that Jansson does not keep. */
struct value {
	const char *key;
	json_t *json;
	const char *start, *end;
	int line;
};

struct reader {
	const struct complaints *complaints;
	struct profiler_config *config;
	const struct level *level;
	bool cpu, gpu;
};

typedef int (*value_reader)(struct reader *reader, const struct value *value);

struct key {
	const char *name; /* NULL ends the table */
	value_reader read;
};

/* Moves to the next key or value of a document that is known to be valid. */
static bool advance(struct value *value)
{
	json_error_t place;
	const char *start = value->end + strspn(value->end, " \t\r\n,:");

	for (; value->start < start; value->start++)
		value->line += *value->start == '\n';
	value->json = json_loads(start, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &place);
	value->end = start + place.position;
	return value->json;
}

static struct value inside(const struct value *container)
{
	return (struct value){ container->key, NULL, container->start, container->start + 1,
			       container->line };
}

static int refuse(const struct reader *reader, const struct value *value, const char *wanted)
{
	return complaints__fail(reader->complaints, value->line, "\"%s\" takes %s, not %.*s",
				value->key, wanted, (int)MIN(value->end - value->start, 60),
				value->start);
}

/* In any case, and also as Python spells it: "ProfilerActivity.CPU". */
static bool is_word(const struct value *value, const char *word)
{
	char text[128];
	char *dot;

	snprintf(text, sizeof(text), "%s", json_string_value(value->json) ?: "");
	dot = strrchr(text, '.');
	return !strcasecmp(text_file__trim(dot ? dot + 1 : text), word);
}

/* One item may stand for a list of one. */
static int read_list(struct reader *reader, const struct value *list, value_reader read_item)
{
	struct value item = inside(list);
	int err = 0;

	if (!json_is_array(list->json))
		return read_item(reader, list);
	while (!err && advance(&item)) {
		err = read_item(reader, &item);
		json_decref(item.json);
	}
	return err;
}

static int read_object(struct reader *reader, const struct value *object, const struct key *keys)
{
	struct value value = inside(object);
	int err = 0;

	while (!err && advance(&value)) {
		json_t *name = value.json;
		const struct key *key = keys;

		while (key->name && strcasecmp(key->name, json_string_value(name)) != 0)
			key++;
		if (!key->name)
			complaints__warn(reader->complaints, value.line,
					 "the key \"%.100s\" is not supported here and is ignored",
					 json_string_value(name));
		json_decref(name);
		value.key = key->name;
		if (!advance(&value))
			return -ENOMEM;
		if (key->name && !json_is_null(value.json))
			err = key->read(reader, &value);
		json_decref(value.json);
	}
	return err;
}

static int read_boolean(const struct reader *reader, const struct value *value, bool *out)
{
	*out = json_is_true(value->json) || is_word(value, "true");
	if (*out || json_is_false(value->json) || is_word(value, "false"))
		return 0;
	return refuse(reader, value, "true or false");
}

static int read_analyse(struct reader *reader, const struct value *value)
{
	return read_boolean(reader, value, &reader->config->analyse);
}

/* The request has the same names for these. */
static int read_costly_option(struct reader *reader, const struct value *value)
{
	bool on;
	int err = read_boolean(reader, value, &on);

	if (err || !on)
		return err;
	return json_object_set_new(reader->config->request, value->key, json_true()) ? -ENOMEM : 0;
}

static int read_active(struct reader *reader, const struct value *value)
{
	double number = json_number_value(value->json);
	int64_t typed;

	if (json_is_string(value->json) &&
	    !units__parse_integer(json_string_value(value->json), &typed))
		number = (double)typed;
	if (number < 1 || number > MAX_ACTIVE || number != (int)number)
		return refuse(reader, value, "a whole number of steps from 1 to 1000000");
	return json_object_set_new(reader->config->request, "steps", json_integer((int)number))
		       ? -ENOMEM
		       : 0;
}

static int read_prof_dir(struct reader *reader, const struct value *value)
{
	if (!json_is_string(value->json) || json_string_length(value->json) >= PATH_MAX)
		return refuse(reader, value, "the path of a directory");
	snprintf(reader->config->prof_dir, PATH_MAX, "%s", json_string_value(value->json));
	return 0;
}

static int read_activity(struct reader *reader, const struct value *value)
{
	if (is_word(value, "CPU"))
		reader->cpu = true;
	else if (is_word(value, "CUDA") || is_word(value, "GPU"))
		reader->gpu = true;
	else if (is_word(value, "NPU"))
		complaints__warn(reader->complaints, value->line,
				 "the activity \"NPU\" is not supported and is ignored; \"CUDA\" "
				 "records GPUs");
	else
		return refuse(reader, value, "\"CPU\", \"CUDA\" or \"GPU\"");
	return 0;
}

static int read_activities(struct reader *reader, const struct value *value)
{
	int err;

	reader->cpu = reader->gpu = false;
	err = read_list(reader, value, read_activity);
	if (!err && !reader->cpu && !reader->gpu)
		return complaints__fail(
			reader->complaints, value->line,
			"\"activities\" leaves nothing to record; add \"CPU\" or \"CUDA\"");
	return err;
}

static int read_level(struct reader *reader, const struct value *value)
{
	for (size_t i = 0; i < ARRAY_SIZE(levels); i++) {
		if (is_word(value, levels[i].name)) {
			reader->level = &levels[i];
			return 0;
		}
	}
	return refuse(reader, value, "\"Level0\", \"Level1\" or \"Level2\"");
}

static int read_export_type(struct reader *reader, const struct value *value)
{
	for (size_t i = 0; i < ARRAY_SIZE(export_names); i++) {
		if (is_word(value, export_names[i].name)) {
			reader->config->exports[export_names[i].type] = true;
			return 0;
		}
	}
	if (!is_word(value, "db"))
		return refuse(reader, value,
			      "\"text\", \"collapsed\", \"svg\", \"pprof\" or \"pstats\"");
	complaints__warn(reader->complaints, value->line,
			 "the export type \"db\" is not supported; \"text\" is written instead");
	reader->config->exports[EXPORT_TRACE] = true;
	return 0;
}

static int read_export_types(struct reader *reader, const struct value *value)
{
	if (json_is_array(value->json) && !json_array_size(value->json))
		return 0;
	reader->config->exports[EXPORT_TRACE] = false;
	return read_list(reader, value, read_export_type);
}

static int read_experimental(struct reader *reader, const struct value *value)
{
	static const struct key keys[] = {
		{ "profiler_level", read_level },
		{ "export_type", read_export_types },
		{ 0 },
	};

	return json_is_object(value->json) ? read_object(reader, value, keys)
					   : refuse(reader, value, "an object");
}

static const struct key top_keys[] = {
	{ "activities", read_activities },
	{ "prof_dir", read_prof_dir },
	{ "active", read_active },
	{ "analyse", read_analyse },
	{ "analyze", read_analyse },
	{ "record_shapes", read_costly_option },
	{ "profile_memory", read_costly_option },
	{ "with_stack", read_costly_option },
	{ "with_flops", read_costly_option },
	{ "with_modules", read_costly_option },
	{ "experimental_config", read_experimental },
	{ 0 },
};

static int refuse_syntax(const struct reader *reader, const char *text, const json_error_t *syntax)
{
	const char *last = text + MAX(syntax->position - 1, 0), *before = last;
	const char *hint = "";
	int line = MAX(syntax->line, 1);

	if (json_error_code(syntax) == json_error_premature_end_of_input)
		return complaints__fail(reader->complaints, line, "the file ends too early");
	while (before > text && isspace((unsigned char)*--before))
		;
	if ((*last == '}' || *last == ']') && *before == ',')
		hint = "; remove the comma before it";
	else if (*last == '/' || *last == '#')
		hint = "; JSON has no comments";
	return complaints__fail(reader->complaints, line, "invalid JSON: %s%s", syntax->text, hint);
}

static int read_document(struct reader *reader, const char *text)
{
	struct value root = { .start = text, .end = text, .line = 1 };
	json_error_t syntax;
	json_t *whole = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &syntax);
	int err;

	if (!whole)
		return refuse_syntax(reader, text, &syntax);
	json_decref(whole);
	if (!advance(&root))
		return -ENOMEM;
	err = json_is_object(root.json) ? read_object(reader, &root, top_keys)
					: complaints__fail(reader->complaints, root.line,
							   "the file must hold one JSON object");
	json_decref(root.json);
	return err;
}

static int add_content(const struct reader *reader)
{
	json_t *content = json_pack("{sbsbsbsbso*}", "cpu", reader->cpu, "offcpu",
				    reader->cpu && reader->level->offcpu, "launches", reader->gpu,
				    "device", reader->gpu && reader->level->device, "hz",
				    reader->cpu ? json_integer(reader->level->hz) : NULL);

	return json_object_update_new(reader->config->request, content) ? -ENOMEM : 0;
}

int profiler_config__parse(const char *text, const struct complaints *complaints,
			   struct profiler_config *out)
{
	struct profiler_config config = { .request = json_pack("{si}", "steps", 1),
					  .prof_dir = "./",
					  .exports[EXPORT_TRACE] = true };
	struct reader reader = { complaints, &config, levels, .cpu = true, .gpu = true };
	int err = read_document(&reader, text) ?: add_content(&reader);

	if (err == -ENOMEM)
		log_error("cannot read %s: out of memory", complaints->path);
	if (err)
		json_decref(config.request);
	else
		*out = config;
	return err;
}
