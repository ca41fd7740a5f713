#include "collector/analysis/catalog.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "common/macros.h"
#include "common/utf8.h"

_Static_assert(sizeof(struct frame) == 4 * sizeof(char *) + 4 * sizeof(uint32_t),
	       "a frame is its own key, so it must have no padding");

const struct option_row stack_view_rows[] = {
	{ "python-only", OPTION_FLAG, offsetof(struct stack_view, python_only),
	  .help = "Leave out native and kernel frames" },
	{ "group-unnamed", OPTION_FLAG, offsetof(struct stack_view, group_unnamed),
	  .help = "Merge frames that have no name by their library" },
	{ 0 },
};

void catalog__init(struct catalog *catalog, struct stack_view view)
{
	*catalog = (struct catalog){ .view = view,
				     .strings = TABLE(struct frame *),
				     .stacks = TABLE(struct stack),
				     .sent_frames = TABLE(struct frame *),
				     .marks = TABLE(struct frame *) };
}

static void leave_batch(struct catalog *catalog)
{
	free(catalog->batch_frames);
	free(catalog->batch_stacks);
	free(catalog->batch_strings);
	free(catalog->batch_threads);
}

void catalog__clear(struct catalog *catalog)
{
	table__clear(&catalog->strings);
	table__clear(&catalog->frames);
	table__clear(&catalog->stacks);
	table__clear(&catalog->sent_frames);
	table__clear(&catalog->marks);
	leave_batch(catalog);
	vector__free(&catalog->scratch);
}

const char *catalog__string(struct catalog *catalog, const char *text)
{
	return table__intern(&catalog->strings, text, strlen(text));
}

PRINTF(2) static const char *format_label(struct catalog *catalog, const char *format, ...)
{
	const char *label;
	va_list args;
	char *text;
	int length;

	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0)
		return NULL;
	utf8__make_printable(text);
	for (char *at = text; *at; at++) {
		if (*at == ';')
			*at = ':';
		/* Readers of collapsed stacks also end a line at U+2028 and U+2029. */
		else if (!strncmp(at, "\u2028", 3) || !strncmp(at, "\u2029", 3))
			memset(at, '?', 3);
	}
	label = catalog__string(catalog, text);
	free(text);
	return label;
}

const char *catalog__label(struct catalog *catalog, const char *text)
{
	return format_label(catalog, "%s", text);
}

static const struct frame *add_frame(struct catalog *catalog, struct frame *frame)
{
	const char *suffix = frame->kind == WIRE__FRAME_KIND__FRAME_KERNEL ? "_[k]" : "";

	if (!frame->name || !frame->file)
		return NULL;
	if (frame->kind == WIRE__FRAME_KIND__FRAME_PYTHON) {
		const char *file = basename(frame->file);

		frame->label = format_label(catalog, "%s (%s:%u)", frame->name, file, frame->line);
		frame->function =
			format_label(catalog, "%s (%s:%u)", frame->name, file, frame->first_line);
	} else {
		frame->label = format_label(catalog, "%s%s%s", frame->name,
					    frame->scanned ? "_[s]" : "", suffix);
		frame->function = format_label(catalog, "%s%s", frame->name, suffix);
	}
	if (!frame->label || !frame->function)
		return NULL;
	return table__intern(&catalog->frames, frame, sizeof(*frame));
}

static const struct frame *add_mark(struct catalog *catalog, const char *name)
{
	const struct frame **mark = table__get(&catalog->marks, name, strlen(name));

	if (mark && !*mark)
		*mark = add_frame(catalog, &(struct frame){ .name = catalog__string(catalog, name),
							    .file = catalog__string(catalog, ""),
							    .kind = WIRE__FRAME_KIND__FRAME_MARK });
	return mark ? *mark : NULL;
}

static const char *import_string(struct catalog *catalog, uint32_t index)
{
	if (!catalog->batch_strings[index])
		catalog->batch_strings[index] =
			catalog__string(catalog, catalog->batch->strings[index]);
	return catalog->batch_strings[index];
}

static const char *name_by_place(struct catalog *catalog, const Wire__Frame *wire)
{
	const char *library = catalog->batch->strings[wire->library];

	if (!library[0])
		library = wire->kind == WIRE__FRAME_KIND__FRAME_KERNEL ? "[kernel]" : "[anon]";
	if (catalog->view.group_unnamed)
		return format_label(catalog, "unk_%s", library);
	return format_label(catalog, "unk_%s@0x%" PRIx64, library, wire->offset);
}

/* The value of a string: the frame last sent under that name. Most names have only one. */
static const struct frame **latest_frame(const char *name)
{
	return (const struct frame **)name - 1;
}

static bool is_sent_as(const struct frame *frame, const char *file, const Wire__Frame *wire)
{
	return frame->file == file && frame->line == wire->line &&
	       frame->first_line == wire->first_line && frame->kind == wire->kind &&
	       !frame->scanned == !wire->scanned;
}

static const struct frame *import_frame(struct catalog *catalog, const Wire__Frame *wire)
{
	const char *name = import_string(catalog, wire->name);
	const char *library = import_string(catalog, wire->library);
	const char *file = wire->file ? import_string(catalog, wire->file) : library;
	uint64_t key[] = { (uintptr_t)name,
			   (uintptr_t)library,
			   (uintptr_t)file,
			   wire->offset,
			   (uint64_t)wire->line << 32 | wire->first_line,
			   (uint64_t)wire->kind << 1 | (wire->scanned != 0) };
	const struct frame **frame, **latest;

	if (!name || !library)
		return NULL;
	latest = latest_frame(name);
	if (*name && *latest && is_sent_as(*latest, file, wire))
		return *latest;
	frame = table__get(&catalog->sent_frames, key, sizeof(key));
	if (frame && !*frame)
		*frame = add_frame(catalog,
				   &(struct frame){
					   .name = *name ? name : name_by_place(catalog, wire),
					   .file = file,
					   .line = wire->line,
					   .first_line = wire->first_line,
					   .kind = wire->kind,
					   .scanned = wire->scanned,
				   });
	*latest = frame ? *frame : NULL;
	return *latest;
}

static int push(struct catalog *catalog, const struct frame *frame)
{
	if (!frame || catalog->scratch.count == catalog->scratch.capacity)
		return frame ? vector__push(&catalog->scratch, frame) : -ENOMEM;
	catalog->scratch.items[catalog->scratch.count++] = frame;
	return 0;
}

static struct table_key scratch_key(const struct catalog *catalog, size_t root, size_t end)
{
	return (struct table_key){ end > root ? (const void *)(catalog->scratch.items + root) : "",
				   (end - root) * sizeof(struct frame *) };
}

static const struct stack *fill_stack(struct stack *stack, struct table_key key, bool truncated)
{
	if (stack)
		*stack = (struct stack){ table__key(stack), key.bytes / sizeof(struct frame *),
					 truncated };
	return stack;
}

static const struct stack *add_scratch(struct catalog *catalog, bool truncated)
{
	const struct table_key key = scratch_key(catalog, 0, catalog->scratch.count);

	return fill_stack(table__get(&catalog->stacks, key.data, key.bytes), key, truncated);
}

const struct stack *catalog__extend(struct catalog *catalog, const struct stack *stack,
				    const char *leaf)
{
	if (!stack || (stack->depth && !strcmp(stack->frames[stack->depth - 1]->name, leaf)))
		return stack;
	catalog->scratch.count = 0;
	for (size_t i = 0; i < stack->depth; i++)
		if (push(catalog, stack->frames[i]))
			return NULL;
	return push(catalog, add_mark(catalog, leaf)) ? NULL
						      : add_scratch(catalog, stack->truncated);
}

const struct stack *catalog__nonempty(struct catalog *catalog, const struct stack *stack)
{
	if (!stack || stack->depth)
		return stack;
	return catalog__extend(catalog, stack,
			       catalog->view.python_only ? "[no Python frames]" : "[no stack]");
}

int catalog__enter(struct catalog *catalog, const Wire__Batch *batch)
{
	leave_batch(catalog);
	catalog->batch = batch;
	catalog->batch_frames = calloc(batch->n_frames + 1, sizeof(struct frame *));
	catalog->batch_stacks = calloc(batch->n_stacks + 1, sizeof(struct stack *));
	catalog->batch_strings = calloc(batch->n_strings + 1, sizeof(char *));
	catalog->batch_threads = calloc(batch->n_threads + 1, sizeof(char *));
	return catalog->batch_frames && catalog->batch_stacks && catalog->batch_strings &&
			       catalog->batch_threads
		       ? 0
		       : -ENOMEM;
}

static bool is_viewed(const struct catalog *catalog, const Wire__Frame *wire)
{
	return !catalog->view.python_only || wire->kind == WIRE__FRAME_KIND__FRAME_PYTHON ||
	       wire->kind == WIRE__FRAME_KIND__FRAME_MARK;
}

/* Only for speed: a frame that is new to the batch costs mostly waits for memory. */
static void import_names(struct catalog *catalog, const uint32_t *frames, size_t depth)
{
	struct table_key texts[TABLE_KEYS_AT_ONCE];
	uint32_t indexes[TABLE_KEYS_AT_ONCE];
	void *values[TABLE_KEYS_AT_ONCE];
	size_t count = 0;

	for (size_t i = 0; i < depth && count < TABLE_KEYS_AT_ONCE; i++) {
		const Wire__Frame *wire;
		const char *name;

		if (catalog->batch_frames[frames[i]])
			continue;
		wire = catalog->batch->frames[frames[i]];
		name = catalog->batch->strings[wire->name];
		if (catalog->batch_strings[wire->name] || !is_viewed(catalog, wire))
			continue;
		indexes[count] = wire->name;
		texts[count++] = (struct table_key){ name, strlen(name) };
	}
	if (count)
		table__get_all(&catalog->strings, texts, count, values);
	for (size_t i = 0; i < count && values[i]; i++) {
		const struct frame *latest = *(const struct frame **)values[i];

		catalog->batch_strings[indexes[i]] = table__key(values[i]);
		if (latest) {
			__builtin_prefetch(&latest->file);
			__builtin_prefetch(&latest->scanned);
		}
	}
}

static int push_viewed(struct catalog *catalog, uint32_t index, size_t root)
{
	const Wire__Frame *wire = catalog->batch->frames[index];
	size_t depth = catalog->scratch.count;
	const struct frame *frame;

	if (!is_viewed(catalog, wire))
		return 0;
	if (!catalog->batch_frames[index])
		catalog->batch_frames[index] = import_frame(catalog, wire);
	frame = catalog->batch_frames[index];
	if (frame && catalog->view.group_unnamed && !wire->name && depth > root &&
	    catalog->scratch.items[depth - 1]->function == frame->function)
		return 0;
	return push(catalog, frame);
}

/* Pushes the leading frames that need no thought, as nearly all do. Returns how many. */
static size_t push_known(struct catalog *catalog, const Wire__Stack *wire)
{
	size_t room = catalog->scratch.capacity - catalog->scratch.count, count = 0;
	const struct frame **known = catalog->batch_frames, **out;

	if (!room || catalog->view.group_unnamed)
		return 0;
	out = catalog->scratch.items + catalog->scratch.count;
	for (room = MIN(room, wire->n_frames); count < room && known[wire->frames[count]]; count++)
		out[count] = known[wire->frames[count]];
	catalog->scratch.count += count;
	return count;
}

static int push_stack(struct catalog *catalog, const Wire__Stack *wire)
{
	size_t root = catalog->scratch.count, at;
	int err = wire->truncated ? push(catalog, add_mark(catalog, MARK_TRUNCATED)) : 0;

	at = push_known(catalog, wire);
	if (at < wire->n_frames)
		import_names(catalog, wire->frames + at, wire->n_frames - at);
	for (; at < wire->n_frames && !err; at++)
		err = push_viewed(catalog, wire->frames[at], root);
	return err;
}

int catalog__load_stacks(struct catalog *catalog, const uint32_t *indexes, size_t count)
{
	size_t ends[TABLE_KEYS_AT_ONCE], wanted = 0;
	struct table_key keys[TABLE_KEYS_AT_ONCE];
	uint32_t missing[TABLE_KEYS_AT_ONCE];
	void *values[TABLE_KEYS_AT_ONCE];

	catalog->scratch.count = 0;
	for (size_t i = 0; i < count; i++) {
		if (catalog->batch_stacks[indexes[i]])
			continue;
		if (push_stack(catalog, catalog->batch->stacks[indexes[i]]))
			return -ENOMEM;
		missing[wanted] = indexes[i];
		ends[wanted++] = catalog->scratch.count;
	}
	for (size_t i = 0, root = 0; i < wanted; root = ends[i++])
		keys[i] = scratch_key(catalog, root, ends[i]);
	if (wanted)
		table__get_all(&catalog->stacks, keys, wanted, values);
	for (size_t i = 0; i < wanted; i++) {
		if (!values[i])
			return -ENOMEM;
		catalog->batch_stacks[missing[i]] = fill_stack(
			values[i], keys[i], catalog->batch->stacks[missing[i]]->truncated);
	}
	return 0;
}

const struct stack *catalog__stack(struct catalog *catalog, uint32_t index)
{
	if (!catalog->batch_stacks[index])
		catalog__load_stacks(catalog, &index, 1);
	return catalog->batch_stacks[index];
}

const char *catalog__thread(struct catalog *catalog, uint32_t index)
{
	const Wire__Batch *batch = catalog->batch;
	const Wire__Thread *thread = batch->threads[index];
	const char *name = batch->strings[thread->name ?: batch->processes[thread->process]->name];

	if (!catalog->batch_threads[index])
		catalog->batch_threads[index] =
			catalog__label(catalog, name[0] ? name : "[unnamed]");
	return catalog->batch_threads[index];
}

uint32_t frame__number(const struct frame *frame)
{
	return table__number(frame); /* in a table without values, a key is where its value is */
}

const struct frame *stack__python_leaf(const struct stack *stack)
{
	for (size_t i = stack->depth; i--;)
		if (stack->frames[i]->kind == WIRE__FRAME_KIND__FRAME_PYTHON)
			return stack->frames[i];
	return NULL;
}
