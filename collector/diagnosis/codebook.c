#include "collector/diagnosis/codebook.h"

#include <errno.h>
#include <string.h>

void codebook__init(struct codebook *book)
{
	*book = (struct codebook){
		.functions = TABLE(struct code_function),
		.communicators = TABLE(struct communicator),
		.details = TABLE(const struct communicator *),
	};
}

void codebook__clear(struct codebook *book)
{
	table__clear(&book->names);
	table__clear(&book->functions);
	table__clear(&book->lines);
	table__clear(&book->paths);
	table__clear(&book->communicators);
	table__clear(&book->details);
}

size_t codebook__size(const struct codebook *book)
{
	return book->names.values.count + book->lines.values.count + book->paths.values.count +
	       book->details.values.count;
}

static int number_of(struct table *table, const void *key, size_t key_bytes)
{
	const void *value = table__get(table, key, key_bytes);

	return value ? (int)table__number(value) : -ENOMEM;
}

int codebook__add_name(struct codebook *book, const char *text)
{
	return number_of(&book->names, text, strlen(text));
}

const char *codebook__text(struct codebook *book, const char *text)
{
	const void *value = table__get(&book->names, text, strlen(text));

	return value ? table__key(value) : NULL;
}

static bool is_installed(const char *file)
{
	return strstr(file, "-packages/") || strstr(file, "/lib/python3") ||
	       !strncmp(file, "<frozen", strlen("<frozen"));
}

int codebook__add_line(struct codebook *book, const Wire__Batch *batch, const Wire__Frame *frame)
{
	bool python = frame->kind == WIRE__FRAME_KIND__FRAME_PYTHON;
	const char *key[] = {
		codebook__text(book, batch->strings[frame->name]),
		codebook__text(book, batch->strings[python ? frame->file : frame->library]),
	};
	struct code_function *function =
		key[0] && key[1] ? table__get(&book->functions, key, sizeof(key)) : NULL;
	struct code_line line = { .line = frame->line };

	if (!function)
		return -ENOMEM;
	if (!function->name)
		*function = (struct code_function){ key[0], key[1], python,
						    python ? is_installed(key[1])
							   : !strncmp(key[1], "lib", 3) };
	line.function = table__number(function);
	return number_of(&book->lines, &line, sizeof(line));
}

int codebook__add_path(struct codebook *book, const struct code_path *path)
{
	return number_of(&book->paths, path, sizeof(*path) + path->depth * sizeof(path->lines[0]));
}

static const struct communicator *read_communicator(struct codebook *book, const char *text)
{
	struct collective_detail detail = collective_detail__read(text);
	const char *key[] = { codebook__text(book, detail.communicator),
			      codebook__text(book, detail.backend) };
	struct communicator *communicator =
		key[0] && key[1] ? table__get(&book->communicators, key, sizeof(key)) : NULL;

	if (communicator)
		*communicator = (struct communicator){ key[0], key[1], detail.size,
						       table__number(communicator) };
	return communicator;
}

const struct communicator *codebook__communicator(struct codebook *book, const char *detail)
{
	const struct communicator **known = table__get(&book->details, detail, strlen(detail));

	if (known && !*known)
		*known = read_communicator(book, detail);
	return known ? *known : NULL;
}

const char *codebook__name(const struct codebook *book, uint32_t number)
{
	return table__key(book->names.values.items[number]);
}

const struct code_function *codebook__function(const struct codebook *book, uint32_t number)
{
	return book->functions.values.items[number];
}

const struct code_line *codebook__line(const struct codebook *book, uint32_t number)
{
	return table__key(book->lines.values.items[number]);
}

const struct code_path *codebook__path(const struct codebook *book, uint32_t number)
{
	return table__key(book->paths.values.items[number]);
}

const struct code_line *codebook__own_line(const struct codebook *book, uint32_t number)
{
	const struct code_path *path = codebook__path(book, number);

	for (uint32_t at = path->depth; at > 0; at--) {
		const struct code_line *line = codebook__line(book, path->lines[at - 1]);

		if (!codebook__function(book, line->function)->installed)
			return line;
	}
	return path->depth ? codebook__line(book, path->lines[path->depth - 1]) : NULL;
}
