#include "agent/python/qualifier.h"

#include <stdio.h>
#include <string.h>

#include "agent/python/layout.h"
#include "agent/python/text.h"
#include "common/macros.h"

#define MAX_READS 8192
#define MAX_DEPTH 5
#define BATCH 32 /* items of a dict or a tuple in one read */
#define OBJECT_WORDS 16
#define TYPE_FLAG_HEAP (1ULL << 9)
#define TYPE_FLAG_METATYPE (1ULL << 31)
#define CODE_FLAG_FUNCTION 1 /* CO_OPTIMIZED: not the body of a class or a module */

struct search {
	const struct qualifier *qualifier;
	const struct python_layout *layout;
	const struct owner_layout *at;
	const struct bare_code *wanted;
	uint32_t reads_left;
	/* The module's last function that starts at or before the code: it, or one around it. */
	uint64_t best_code, best_name;
	uint32_t best_line;
};

typedef void (*item_visitor)(struct search *search, uint64_t object, int depth);

static bool read_memory(struct search *search, uint64_t address, void *to, size_t bytes)
{
	if (!search->reads_left)
		return false;
	search->reads_left--;
	return !address_space__read(search->qualifier->space, address, to, bytes);
}

static uint64_t read_word(struct search *search, uint64_t address)
{
	uint64_t word;

	return read_memory(search, address, &word, sizeof(word)) ? word : 0;
}

static const char *read_text(struct search *search, uint64_t str)
{
	uint64_t header[PYTHON_STR_STATE / 8 + 1], state, bytes;
	uint8_t data[PYTHON_MAX_TEXT_BYTES];

	if (!read_memory(search, str, header, sizeof(header)))
		return NULL;
	state = header[PYTHON_STR_STATE / 8];
	bytes = header[PYTHON_OBJECT_SIZE / 8] * PYTHON_STR_KIND(state);
	str += state & PYTHON_STR_ASCII ? search->layout->ascii_data : search->layout->unicode_data;
	if (!(state & PYTHON_STR_COMPACT) || !bytes || PYTHON_STR_KIND(state) > 4 ||
	    bytes > sizeof(data) || !read_memory(search, str, data, bytes))
		return NULL;
	return text__from_python(search->qualifier->pool, data, bytes, PYTHON_STR_KIND(state));
}

/* Visits the last word of each item of an array, until the code itself is found. */
static void visit_items(struct search *search, uint64_t items, uint64_t count, size_t item_words,
			item_visitor visit, int depth)
{
	uint64_t words[BATCH * DICT_ENTRY_WORDS];

	for (uint64_t done = 0; done < count; done += BATCH) {
		size_t batch = MIN(count - done, BATCH);

		if (!read_memory(search, items + done * item_words * 8, words,
				 batch * item_words * 8))
			return;
		for (size_t i = 1; i <= batch; i++) {
			if (search->best_code == search->wanted->address)
				return;
			if (words[i * item_words - 1])
				visit(search, words[i * item_words - 1], depth);
		}
	}
}

static void visit_tuple(struct search *search, uint64_t tuple, item_visitor visit, int depth)
{
	visit_items(search, tuple + search->at->tuple_items,
		    read_word(search, tuple + PYTHON_OBJECT_SIZE), 1, visit, depth);
}

static void visit_dict(struct search *search, uint64_t dict, item_visitor visit, int depth)
{
	uint64_t keys = read_word(search, dict + search->at->dict_keys);
	uint64_t size = read_word(search, keys + DICT_KEYS_SIZE);
	uint64_t index_bytes = size <= UINT8_MAX ? 1 : size <= UINT16_MAX ? 2 : 4;

	visit_items(search, keys + DICT_KEYS_INDICES + size * index_bytes,
		    read_word(search, keys + DICT_KEYS_COUNT), DICT_ENTRY_WORDS, visit, depth);
}

/* functools.wraps() gives a wrapper another function's name, which says nothing of its code. */
static bool is_qualified_form(const char *qualified, const char *name)
{
	const char *dot = qualified ? strrchr(qualified, '.') : NULL;

	return qualified && name && !strcmp(dot ? dot + 1 : qualified, name);
}

static bool is_type(const struct search *search, uint64_t type, enum owner_type which)
{
	return type == search->qualifier->interpreter->owner_types[which] + search->qualifier->bias;
}

static void visit_object(struct search *search, uint64_t object, int depth);

static void visit_function(struct search *search, uint64_t function, int depth)
{
	const struct owner_layout *at = search->at;
	uint64_t words[OBJECT_WORDS], code;
	uint32_t line;

	if (!read_memory(search, function, words, at->function_bytes))
		return;
	code = words[at->function_code / 8];
	if (words[at->function_globals / 8] == search->wanted->globals) {
		line = read_word(search, code + search->layout->code_first_line);
		if (code == search->wanted->address
			    ? is_qualified_form(read_text(search, words[at->function_name / 8]),
						search->wanted->name)
			    : line <= search->wanted->first_line && line > search->best_line) {
			search->best_code = code;
			search->best_name = words[at->function_name / 8];
			search->best_line = line;
		}
	}
	/* A decorator's wrapper has the real function in its closure. */
	if (words[at->function_closure / 8])
		visit_tuple(search, words[at->function_closure / 8], visit_object, depth + 1);
}

/* At depth 0 and 1 a class is one of the module's, or inside one. */
static void visit_object(struct search *search, uint64_t object, int depth)
{
	uint64_t type = depth <= MAX_DEPTH ? read_word(search, object + PYTHON_OBJECT_TYPE) : 0;
	const struct owner_layout *at = search->at;

	if (!type)
		return;
	if (is_type(search, type, OWNER_FUNCTION)) {
		visit_function(search, object, MAX(depth, 1));
	} else if (is_type(search, type, OWNER_PROPERTY)) {
		visit_items(search, object + WRAPPED_OBJECT, PROPERTY_FUNCTIONS, 1, visit_object,
			    depth + 1);
	} else if (is_type(search, type, OWNER_CELL) ||
		   is_type(search, type, OWNER_STATIC_METHOD) ||
		   is_type(search, type, OWNER_CLASS_METHOD)) {
		visit_items(search, object + WRAPPED_OBJECT, 1, 1, visit_object, depth + 1);
	} else if (depth <= 1 && read_word(search, type + at->type_flags) & TYPE_FLAG_METATYPE &&
		   read_word(search, object + at->type_flags) & TYPE_FLAG_HEAP) {
		visit_dict(search, read_word(search, object + at->type_dict), visit_object,
			   depth + 1);
	}
}

/* Among a code's constants, those of the functions and classes that it defines. */
static void visit_constant(struct search *search, uint64_t object, int depth UNUSED)
{
	const struct qualifier *qualifier = search->qualifier;
	uint32_t line;

	if (read_word(search, object + PYTHON_OBJECT_TYPE) !=
	    qualifier->interpreter->runtime.code_type + qualifier->bias)
		return;
	line = read_word(search, object + search->layout->code_first_line);
	if (object == search->wanted->address ||
	    (line <= search->wanted->first_line && line >= search->best_line)) {
		search->best_code = object;
		search->best_line = line;
	}
}

static const char *name_of(struct search *search, uint64_t code)
{
	return read_text(search, read_word(search, code + search->layout->code_name));
}

/* Goes from the best function down to the code, naming each step as the compiler does. */
static const char *descend(struct search *search)
{
	const char *name = name_of(search, search->best_code);
	const char *qualified = read_text(search, search->best_name);

	if (!is_qualified_form(qualified, name))
		return NULL;
	for (int depth = 0; search->best_code != search->wanted->address; depth++) {
		uint64_t outer = search->best_code;
		bool has_locals =
			read_word(search, outer + search->at->code_flags) & CODE_FLAG_FUNCTION &&
			(name[0] != '<' || !strcmp(name, "<lambda>"));
		char text[2 * PYTHON_MAX_TEXT_BYTES];

		visit_tuple(search, read_word(search, outer + search->at->code_constants),
			    visit_constant, 0);
		name = name_of(search, search->best_code);
		if (search->best_code == outer || !name || !qualified || depth > MAX_DEPTH)
			return NULL;
		snprintf(text, sizeof(text), "%s%s.%s", qualified, has_locals ? ".<locals>" : "",
			 name);
		qualified = pool__string(search->qualifier->pool, text);
	}
	/* The address may have passed to other code since the walker saw it. */
	if (name != search->wanted->name || search->best_line != search->wanted->first_line ||
	    read_text(search, read_word(search, search->best_code + search->layout->code_file)) !=
		    search->wanted->file)
		return NULL;
	return qualified;
}

bool qualifier__is_ready(const struct qualifier *qualifier)
{
	uint64_t word;

	if (*qualifier->budget <= MAX_READS)
		return false;
	--*qualifier->budget;
	return !address_space__read(qualifier->space,
				    qualifier->interpreter->runtime.code_type + qualifier->bias,
				    &word, sizeof(word));
}

const char *qualifier__name(const struct qualifier *qualifier, const struct bare_code *code)
{
	const struct python_layout *layout = &qualifier->interpreter->runtime.layout;
	struct search search = {
		.qualifier = qualifier,
		.layout = layout,
		.at = layout__find_owners(layout->minor_version),
		.wanted = code,
		.reads_left = MAX_READS,
	};
	const char *name = NULL;

	/* Only in a real file do a name and a line pin down one definition. */
	if (!search.at || !code->name || !code->file || code->file[0] == '<' ||
	    !strcmp(code->name, "<module>"))
		return NULL;
	visit_dict(&search, code->globals, visit_object, 0);
	if (search.best_code)
		name = descend(&search);
	*qualifier->budget -= MAX_READS - search.reads_left;
	return name;
}
