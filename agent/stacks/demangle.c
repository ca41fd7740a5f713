#include "agent/stacks/demangle.h"

#include <setjmp.h>
#include <string.h>

#include "common/macros.h"

/* __cxa_demangle's core, from libsupc++. It allocates nothing, so it can be left half way. */
int demangle_in_pieces(const char *name, void (*write)(const char *, size_t, void *),
		       void *context) __asm__("__gcclibcxx_demangle_callback");

struct output {
	char text[POOL_MAX_TEXT_BYTES];
	size_t length;
	jmp_buf full;
};

static void append(const char *piece, size_t length, void *context)
{
	struct output *output = context;

	length = MIN(length, sizeof(output->text) - output->length);
	memcpy(output->text + output->length, piece, length);
	output->length += length;
	if (output->length == sizeof(output->text))
		longjmp(output->full, 1);
}

static bool expand(const char *name, struct output *output)
{
	output->length = 0;
	if (setjmp(output->full))
		return true;
	return !demangle_in_pieces(name, append, output);
}

const char *demangle(struct pool *pool, const char *name)
{
	struct output output;

	if (!strncmp(name, "_Z", 2) && expand(name, &output))
		return pool__text(pool, output.text, output.length);
	return pool__string(pool, name);
}
