#include "agent/python/interpreter.h"

#include <errno.h>
#include <stdio.h>

#include "agent/python/branches.h"
#include "agent/python/layout.h"

#define RELEASE_CANDIDATE 0xc /* from which a version's layout is frozen */
#define MAX_COLLECTOR_FUNCTIONS 256
#define COLLECTOR_CALL_DEPTH 2

/* A program that embeds CPython need not export it. From 3.11 a section gives it away. */
static int find(struct object *object, const char *name, struct symbol *out)
{
	struct symbol section;

	if (!object__find_export(object, name, out))
		return 0;
	if (object__find_section(object, ".PyRuntime", &section) ||
	    !object__find_export(object, "_PyRuntime", &section))
		return -ENOENT;
	return object__find_symbol(object, name, out);
}

static bool has(struct object *object, const char *name)
{
	struct symbol symbol;

	return !find(object, name, &symbol);
}

bool interpreter__is_in(struct object *object)
{
	return has(object, "Py_GetVersion") && has(object, "PyCode_Type");
}

/* As PY_VERSION_HEX. Before 3.11 the functions that each version added tell them apart. */
static uint32_t read_version(struct object *object)
{
	struct symbol symbol;
	uint32_t version = 0;

	if (!find(object, "Py_Version", &symbol))
		return object__read(object, symbol.address, &version, sizeof(version)) ? 0
										       : version;
	if (has(object, "PyCode_GetCode"))
		return 0;
	if (has(object, "Py_NewRef"))
		return 0x030a00f0;
	return has(object, "PyFrame_GetCode") ? 0x030900f0 : 0;
}

static void find_owner_types(struct interpreter *interpreter)
{
	static const char *const names[OWNER_TYPE_COUNT] = {
		[OWNER_FUNCTION] = "PyFunction_Type",
		[OWNER_CELL] = "PyCell_Type",
		[OWNER_PROPERTY] = "PyProperty_Type",
		[OWNER_STATIC_METHOD] = "PyStaticMethod_Type",
		[OWNER_CLASS_METHOD] = "PyClassMethod_Type",
	};
	struct symbol type;

	for (int i = 0; i < OWNER_TYPE_COUNT; i++)
		if (!find(interpreter->object, names[i], &type))
			interpreter->owner_types[i] = type.address;
}

/* Returns NULL, or what sets the build apart from those that we can walk. */
static const char *examine(struct interpreter *interpreter, uint32_t version)
{
	struct python_layout *layout = &interpreter->runtime.layout;
	uint64_t published[LAYOUT_PUBLISHED_BYTES / 8] = {};
	struct object *object = interpreter->object;
	struct symbol runtime, code_type, eval;

	if (version >> 24 != 3 || !layout__find(version >> 16 & 0xff, layout))
		return "an unknown version";
	if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
		return "an alpha or beta release";
	if (has(object, "_Py_DecRefShared"))
		return "a free-threaded build";
	/* Until 3.13, tracing references makes every object's header longer. */
	if (has(object, "_Py_NegativeRefcount") ||
	    (layout->minor_version < 13 && has(object, "_Py_ForgetReference")))
		return "a debug build";
	if (find(object, "_PyRuntime", &runtime) || find(object, "PyCode_Type", &code_type) ||
	    find(object, "_PyEval_EvalFrameDefault", &eval))
		return "a build that hides its symbols";
	/* Older versions have no table there, and may not have the bytes in the file. */
	object__read(object, runtime.address, published, sizeof(published));
	if (!layout__adopt_published(layout, published))
		return "a build with an unknown layout";
	interpreter->runtime.runtime = runtime.address;
	interpreter->runtime.code_type = code_type.address;
	interpreter->eval = eval.address;
	find_owner_types(interpreter);
	return NULL;
}

/* A tail call goes to the start of a function. Only a cold part is jumped into the middle of. */
static void note_cold_eval(void *context, uint64_t target, bool is_call)
{
	struct interpreter *interpreter = context;
	struct symbol function;

	if (!is_call && !interpreter->cold_eval &&
	    !object__find_function(interpreter->object, target, &function) &&
	    function.address != target)
		interpreter->cold_eval = function.address;
}

struct interpreter *interpreter__new(struct object *object)
{
	struct interpreter *interpreter = calloc(1, sizeof(*interpreter));
	uint32_t version = read_version(object);
	const char *problem;
	struct symbol eval;

	if (!interpreter)
		return NULL;
	object__hold(object);
	interpreter->object = object;
	interpreter->references = 1;
	problem = examine(interpreter, version);
	if (problem)
		snprintf(interpreter->unsupported, sizeof(interpreter->unsupported), "%s", problem);
	else if (!object__find_function(object, interpreter->eval, &eval))
		branches__visit(object, &eval, note_cold_eval, interpreter);
	return interpreter;
}

void interpreter__free(struct interpreter *interpreter)
{
	object__drop(interpreter->object);
	vector__free(&interpreter->collector);
	free(interpreter);
}

static bool is_listed(const struct interpreter *interpreter, uint64_t function)
{
	vector__each(listed, &interpreter->collector)
		if (*listed == function)
			return true;
	return false;
}

struct collector_search {
	struct interpreter *interpreter;
	uint8_t depths[MAX_COLLECTOR_FUNCTIONS];
	uint8_t depth; /* of the function being read */
};

static void note_callee(void *context, uint64_t target, bool is_call)
{
	struct collector_search *search = context;
	struct interpreter *interpreter = search->interpreter;
	size_t count = interpreter->collector.count;
	struct symbol function;

	if (search->depth + is_call > COLLECTOR_CALL_DEPTH || count == MAX_COLLECTOR_FUNCTIONS ||
	    object__find_function(interpreter->object, target, &function) ||
	    is_listed(interpreter, function.address))
		return;
	if (!vector__push(&interpreter->collector, function.address))
		search->depths[count] = search->depth + is_call;
}

static void list_collector(struct interpreter *interpreter)
{
	struct collector_search search = { .interpreter = interpreter };
	struct symbol function;

	interpreter->collector_known = true;
	if (find(interpreter->object, "PyGC_Collect", &function))
		return;
	note_callee(&search, function.address, false);
	for (size_t i = 0; i < interpreter->collector.count; i++) {
		search.depth = search.depths[i];
		if (!object__find_function(interpreter->object, interpreter->collector.items[i],
					   &function))
			branches__visit(interpreter->object, &function, note_callee, &search);
	}
}

bool interpreter__may_collect(struct interpreter *interpreter, uint64_t function)
{
	if (!interpreter->collector_known)
		list_collector(interpreter);
	return is_listed(interpreter, function);
}
