#include "collector/analysis/calls.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/macros.h"

#define ADDRESS_MARK " at 0x"

void call_tree__init(struct call_tree *tree)
{
	*tree = (struct call_tree){ .sites = TABLE(struct call_site), .calls = TABLE(struct call) };
}

void call_tree__clear(struct call_tree *tree)
{
	table__clear(&tree->sites);
	table__clear(&tree->calls);
}

static const struct call *add_site(struct call_tree *tree, const struct call *parent,
				   const struct call_site *site)
{
	const void *key[] = { parent, site };
	uint32_t depth = parent ? parent->depth : 0;
	struct call *call;

	if (depth == CALL_MAX_DEPTH)
		return parent;
	call = site ? table__get(&tree->calls, key, sizeof(key)) : NULL;
	if (!call) {
		tree->failed = true;
		return parent;
	}
	*call = (struct call){ parent, site, depth + 1 };
	return call;
}

const struct call *call_tree__add(struct call_tree *tree, const struct call *parent,
				  const char *name, const char *file, uint32_t line)
{
	char key[2 * (size_t)CALL_MAX_NAME_BYTES + sizeof(line)], *end;
	size_t name_bytes = strnlen(name, CALL_MAX_NAME_BYTES - 1);
	struct call_site *site;

	end = mempcpy(key, name, name_bytes);
	*end++ = '\0';
	end = mempcpy(end, file ?: "", file ? strnlen(file, CALL_MAX_NAME_BYTES - 1) : 0);
	*end++ = '\0';
	end = mempcpy(end, &line, sizeof(line));
	site = table__get(&tree->sites, key, (size_t)(end - key));
	if (site && !site->name) {
		site->name = table__key(site);
		site->file = site->name + name_bytes + 1;
		site->line = line;
		site->python = *site->file;
	}
	return add_site(tree, parent, site);
}

const struct call *call_tree__add_range(struct call_tree *tree, const struct call *parent,
					const char *name, bool python)
{
	char text[CALL_MAX_NAME_BYTES], *close, *open, *address;

	if (!python)
		return call_tree__add(tree, parent, name, NULL, 0);
	*(char *)mempcpy(text, name, strnlen(name, sizeof(text) - 1)) = '\0';
	close = strstr(text, "): ");
	for (open = close; open && open > text && isdigit((unsigned char)open[-1]);)
		open--;
	if (open && open < close && open > text + 1 && open[-1] == '(') {
		open[-1] = '\0';
		return call_tree__add(tree, parent, close + strlen("): "), text,
				      (uint32_t)strtoul(open, NULL, 10));
	}
	/* "<built-in method get of dict object at 0x7f32b8263500>" is one function on any object.
	 */
	address = text[0] == '<' ? strstr(text, ADDRESS_MARK) : NULL;
	if (address)
		memcpy(address, ">", sizeof(">"));
	return call_tree__add(tree, parent, text, NULL, 0);
}

const struct call *call_tree__add_stack(struct call_tree *tree, const Wire__Batch *batch,
					uint32_t stack)
{
	const Wire__Stack *wire = batch->stacks[stack];
	const struct call *call = NULL;

	for (size_t i = 0; i < wire->n_frames; i++) {
		const Wire__Frame *frame = batch->frames[wire->frames[i]];
		const char *name = batch->strings[frame->name];
		char unnamed[CALL_MAX_NAME_BYTES];

		if (!*name) {
			snprintf(unnamed, sizeof(unnamed), "unk_%s",
				 batch->strings[frame->library]);
			name = unnamed;
		}
		if (frame->kind == WIRE__FRAME_KIND__FRAME_PYTHON)
			call = call_tree__add(tree, call, name, batch->strings[frame->file],
					      frame->line);
		else
			call = call_tree__add(tree, call, name, NULL, 0);
	}
	return call;
}

/* The outer one first. Of two with the same times, Python calls the operator. */
static int compare_spans(const void *left, const void *right)
{
	const struct call_span *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns)
		       ?: COMPARE(b->end_ns, a->end_ns)
				  ?: COMPARE(b->call->site->python, a->call->site->python);
}

void call_tree__sweep(struct call_tree *tree, struct call_spans *spans, call_visitor visit,
		      void *context)
{
	struct call_span open[CALL_MAX_DEPTH];
	int64_t now_ns = INT64_MIN;
	size_t depth = 0;

	if (!spans->count || tree->failed)
		return;
	qsort(spans->items, spans->count, sizeof(*spans->items), compare_spans);
	for (size_t i = 0; i <= spans->count; i++) {
		int64_t until_ns = i < spans->count ? spans->items[i].start_ns : INT64_MAX;
		struct call_span span;

		for (; depth; depth--) {
			const struct call_span *top = &open[depth - 1];
			int64_t end_ns = MIN(top->end_ns, until_ns);

			if (end_ns > now_ns)
				visit(context, now_ns, end_ns, top->call);
			now_ns = MAX(now_ns, end_ns);
			if (top->end_ns > until_ns)
				break;
		}
		if (i == spans->count)
			break;
		span = spans->items[i];
		now_ns = span.start_ns;
		while (depth && open[depth - 1].end_ns < span.end_ns)
			depth--;
		if (depth && !span.call->parent)
			span.call = add_site(tree, open[depth - 1].call, span.call->site);
		if (depth < ARRAY_SIZE(open))
			open[depth++] = span;
	}
}
