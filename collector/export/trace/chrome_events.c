#include "collector/export/trace/chrome_events.h"

#include "common/clock.h"
#include "common/macros.h"

#define SHORT_STACK_FRAMES 16

struct stack_frame_key {
	const char *label;
	uint64_t parent; /* 0 for a root */
};

/* Perfetto decodes only the short escapes. */
static void write_escaped(struct bytes *out, const char *text)
{
	static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt";

	while (*text) {
		const char *found;
		size_t plain = 0;
		char escape[8];

		while ((unsigned char)text[plain] >= ' ' && text[plain] != '"' &&
		       text[plain] != '\\' && text[plain] != 0x7f)
			plain++;
		bytes__add(out, text, plain);
		text += plain;
		if (!*text)
			break;
		found = strchr(special, *text);
		if (found)
			snprintf(escape, sizeof(escape), "\\%c", letters[found - special]);
		else
			snprintf(escape, sizeof(escape), "\\u%04x", (unsigned char)*text);
		text++;
		bytes__text(out, escape);
	}
}

void chrome__string(struct bytes *out, const char *text)
{
	bytes__text(out, "\"");
	write_escaped(out, text);
	bytes__text(out, "\"");
}

static void write_number(struct bytes *out, const char *before, uint64_t value)
{
	bytes__text(out, before);
	bytes__decimal(out, value);
}

/* Microseconds with three decimals, without passing through a double. */
static void write_time(struct bytes *out, const char *key, uint64_t ns, uint64_t from_ns)
{
	uint64_t distance = ns < from_ns ? from_ns - ns : ns - from_ns;
	char decimals[] = { '.', (char)('0' + distance / 100 % 10),
			    (char)('0' + distance / 10 % 10), (char)('0' + distance % 10) };

	bytes__text(out, key);
	write_number(out, ns < from_ns ? "-" : "", distance / NS_PER_US);
	bytes__add(out, decimals, sizeof(decimals));
}

static struct bytes *descriptions(struct trace_file *file)
{
	struct chrome_state *state = file->state;

	return state->describes_last ? &state->descriptions : &file->bytes;
}

static void write_head(struct trace_file *file, char phase, const char *category, const char *name,
		       const struct trace_track *track, uint64_t time_ns)
{
	struct chrome_state *state = file->state;
	struct bytes *out = phase == 'M' ? descriptions(file) : &file->bytes;

	bytes__text(out,
		    state->any_event || out != &file->bytes ? ",\n{\"ph\":\"" : "\n{\"ph\":\"");
	state->any_event |= out == &file->bytes;
	bytes__add(out, &phase, 1);
	bytes__text(out, "\",");
	if (category) {
		bytes__text(out, "\"cat\":");
		chrome__string(out, category);
		bytes__text(out, ",");
	}
	bytes__text(out, "\"name\":");
	chrome__string(out, name);
	write_number(out, ",\"pid\":", track->pid);
	write_number(out, ",\"tid\":", track->tid);
	write_time(out, ",\"ts\":", time_ns, state->base_ns);
}

static void describe(struct trace_file *file, const struct trace_track *track, const char *what,
		     const char *key, const char *text)
{
	struct bytes *out = descriptions(file);

	write_head(file, 'M', NULL, what, track, file->timeline->base_ns);
	bytes__text(out, ",\"args\":{");
	chrome__string(out, key);
	bytes__text(out, ":");
	if (text)
		chrome__string(out, text);
	else
		bytes__decimal(out, track->order % INT32_MAX);
	bytes__text(out, "}}");
}

void chrome__process(struct trace_file *file, const struct trace_track *process, const char *label)
{
	describe(file, process, "process_name", "name", process->name);
	describe(file, process, "process_labels", "labels", label);
	describe(file, process, "process_sort_index", "sort_index", NULL);
}

void chrome__track(struct trace_file *file, const struct trace_track *track)
{
	describe(file, track, "thread_name", "name", track->name);
	describe(file, track, "thread_sort_index", "sort_index", NULL);
}

/* The id in `stackFrames` of the stack's leaf. */
static uint64_t number_stack(struct trace_file *file, const struct stack *stack)
{
	struct chrome_state *state = file->state;
	uintptr_t identity = (uintptr_t)stack;
	uint64_t *id = table__get(&state->stacks, &identity, sizeof(identity));

	if (id && *id)
		return *id;
	for (size_t i = 0; id && i < stack->depth; i++) {
		struct stack_frame_key key = { stack->frames[i]->label, *id };
		void *node = table__get(&state->stack_frames, &key, sizeof(key));

		if (node)
			*id = table__number(node) + 1;
		else
			id = NULL;
	}
	file->bytes.failed |= !id;
	return id ? *id : 0;
}

/* Whole stacks on every event would multiply the file's size, and not every viewer reads `sf`. */
static void write_short_stack(struct bytes *out, const struct stack *stack)
{
	bool python_only = stack__python_leaf(stack);
	const char *labels[SHORT_STACK_FRAMES];
	size_t count = 0;

	for (size_t i = stack->depth; i-- && count < SHORT_STACK_FRAMES;)
		if (!python_only || stack->frames[i]->kind == WIRE__FRAME_KIND__FRAME_PYTHON ||
		    stack->frames[i]->kind == WIRE__FRAME_KIND__FRAME_MARK)
			labels[count++] = stack->frames[i]->label;
	bytes__text(out, "\"");
	while (count--) {
		write_escaped(out, labels[count]);
		bytes__text(out, count ? ";" : "\"");
	}
}

void chrome__open(struct trace_file *file, const struct trace_event *event)
{
	struct chrome_state *state = file->state;
	struct bytes *out = &file->bytes;

	write_head(file, event->phase, event->category, event->name, event->track, event->start_ns);
	if (event->phase == 'X')
		write_time(out, ",\"dur\":", event->end_ns, event->start_ns);
	if (event->phase == 'i')
		bytes__text(out, event->track->tid ? ",\"s\":\"t\"" : ",\"s\":\"p\"");
	if (event->id)
		write_number(out, ",\"id\":", event->id);
	if (event->binds_enclosing)
		bytes__text(out, ",\"bp\":\"e\"");
	if (event->stack) {
		write_number(out, ",\"sf\":\"", number_stack(file, event->stack));
		bytes__text(out, "\"");
	}
	state->any_argument = false;
}

static void write_key(struct trace_file *file, const char *key)
{
	struct chrome_state *state = file->state;

	bytes__text(&file->bytes, state->any_argument ? "," : ",\"args\":{");
	state->any_argument = true;
	chrome__string(&file->bytes, key);
	bytes__text(&file->bytes, ":");
}

void chrome__argument(struct trace_file *file, UNUSED const struct trace_event *event,
		      const char *key, struct trace_value value)
{
	struct bytes *out = &file->bytes;
	char real[32];

	write_key(file, key);
	switch (value.type) {
	case VALUE_SIGNED:
		write_number(out, value.integer < 0 ? "-" : "",
			     value.integer < 0 ? -value.natural : value.natural);
		break;
	case VALUE_UNSIGNED:
		bytes__decimal(out, value.natural);
		break;
	case VALUE_REAL:
		snprintf(real, sizeof(real), "%.6g", value.real);
		bytes__text(out, real);
		break;
	case VALUE_TEXT:
		chrome__string(out, value.text);
		break;
	case VALUE_JSON:
		bytes__add(out, value.json.at, value.json.length);
		break;
	}
}

void chrome__close(struct trace_file *file, const struct trace_event *event)
{
	const struct chrome_state *state = file->state;
	struct bytes *out = &file->bytes;

	if (event->stack) {
		write_key(file, "stack");
		write_short_stack(out, event->stack);
	}
	bytes__text(out, state->any_argument ? "}}" : "}");
	for (size_t i = 0; i < event->flow_count; i++) {
		const struct trace_flow *flow = &event->flows[i];

		write_head(file, flow->phase, flow->category, flow->name, event->track,
			   event->start_ns);
		write_number(out, ",\"id\":", flow->id);
		bytes__text(out, flow->phase == 's' ? "}" : ",\"bp\":\"e\"}");
	}
}

void chrome__end(struct trace_file *file)
{
	struct chrome_state *state = file->state;
	struct bytes *out = &file->bytes;

	if (state->descriptions.count) {
		size_t comma = !state->any_event;

		bytes__add(out, state->descriptions.data + comma,
			   state->descriptions.count - comma);
		state->any_event = true;
	}
	out->failed |= state->descriptions.failed;
	write_head(file, 'i', NULL, "Record Window End", &(struct trace_track){ 0 },
		   file->timeline->end_ns);
	bytes__text(out, ",\"s\":\"g\"}\n],\n\"stackFrames\": {");
	vector__each(node, &state->stack_frames.values) {
		const struct stack_frame_key *key = table__key(*node);
		uint32_t id = table__number(*node) + 1;

		write_number(out, id > 1 ? ",\n\"" : "\n\"", id);
		bytes__text(out, "\":{\"name\":");
		chrome__string(out, key->label);
		if (key->parent)
			write_number(out, ",\"parent\":\"", key->parent);
		bytes__text(out, key->parent ? "\"}" : "}");
	}
	bytes__text(out, "\n}\n}\n");
}

void chrome__clear(struct trace_file *file)
{
	struct chrome_state *state = file->state;

	table__clear(&state->stack_frames);
	table__clear(&state->stacks);
	bytes__clear(&state->descriptions);
}
