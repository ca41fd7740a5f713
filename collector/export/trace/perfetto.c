/* perfetto.c - a capture as Perfetto's own protobuf trace (docs/reference/traces.md). */
#include <math.h>

#include "collector/export/trace/format.h"
#include "collector/export/trace/perfetto_wire.h"
#include "common/macros.h"

/* Beyond this, new texts are written out each time, so that memory stays bounded. */
#define INTERNED_BYTES (64 << 20)
#define BYTES_PER_ENTRY 128
/* Perfetto takes pid 0 for the idle task. No process or device of a timeline has this one. */
#define PID_FOR_ZERO 4999999
/* A track's uuid is its number. These lie above. */
#define PROCESS_UUIDS (1ULL << 32)
#define COUNTER_UUIDS (2ULL << 32)
#define SUMMARY_UUID (3ULL << 32)

enum text_kind {
	TEXT_CATEGORY,
	TEXT_NAME,
	TEXT_KEY,
	TEXT_VALUE,
	TEXT_KINDS
};

static const struct {
	uint32_t entry, by_id, in_place;
} text_fields[] = {
	[TEXT_CATEGORY] = { INTERNED_CATEGORY, EVENT_CATEGORY_ID, EVENT_CATEGORY },
	[TEXT_NAME] = { INTERNED_EVENT_NAME, EVENT_NAME_ID, EVENT_NAME },
	[TEXT_KEY] = { INTERNED_ARGUMENT_NAME, ARGUMENT_NAME_ID, ARGUMENT_NAME },
	[TEXT_VALUE] = { INTERNED_ARGUMENT_TEXT, ARGUMENT_TEXT_ID, ARGUMENT_TEXT },
};

/* A packet that waits for its turn. */
struct held {
	uint32_t turn;
	size_t offset, count;
};

struct perfetto_state {
	struct table texts[TEXT_KINDS];
	size_t interned_bytes;
	struct table stacks; /* from a stack to the id of its text, or 0 */
	struct table counters;
	struct bytes event, text, held_packets;
	VECTOR(struct held) held;
};

static size_t open_packet(struct bytes *out)
{
	size_t packet = protobuf__open(out, TRACE_PACKET);

	protobuf__number(out, PACKET_SEQUENCE, 1);
	return packet;
}

/* The text's id, after a packet that announces it. 0 if there is no more room. */
static uint64_t intern(struct trace_file *file, enum text_kind kind, const char *text,
		       size_t length)
{
	struct perfetto_state *state = file->state;
	const void *entry = table__find(&state->texts[kind], text, length);
	struct bytes *out = &file->bytes;
	size_t packet, interned, pair;

	if (entry)
		return table__number(entry) + 1;
	if (state->interned_bytes < INTERNED_BYTES)
		entry = table__get(&state->texts[kind], text, length);
	if (!entry)
		return 0;
	state->interned_bytes += length + BYTES_PER_ENTRY;
	packet = open_packet(out);
	interned = protobuf__open(out, PACKET_INTERNED);
	pair = protobuf__open(out, text_fields[kind].entry);
	protobuf__number(out, ENTRY_ID, table__number(entry) + 1);
	protobuf__bytes(out, ENTRY_TEXT, text, length);
	protobuf__close(out, pair);
	protobuf__close(out, interned);
	protobuf__close(out, packet);
	return table__number(entry) + 1;
}

/* Adds it to the open event, and returns its id or 0. */
static uint64_t write_text(struct trace_file *file, enum text_kind kind, struct slice text)
{
	struct perfetto_state *state = file->state;
	uint64_t id = intern(file, kind, text.at, text.length);

	if (id)
		protobuf__number(&state->event, text_fields[kind].by_id, id);
	else
		protobuf__bytes(&state->event, text_fields[kind].in_place, text.at, text.length);
	return id;
}

static uint64_t uuid_of(const struct trace_track *track)
{
	return track->tid ? track->number : PROCESS_UUIDS + track->pid;
}

static void describe_track(struct bytes *out, uint64_t uuid, uint64_t parent, const char *name,
			   bool is_counter)
{
	size_t packet = open_packet(out), track = protobuf__open(out, PACKET_TRACK);

	protobuf__number(out, TRACK_UUID, uuid);
	protobuf__text(out, TRACK_NAME, name);
	if (parent)
		protobuf__number(out, TRACK_PARENT, parent);
	if (is_counter)
		protobuf__text(out, TRACK_COUNTER, "");
	protobuf__close(out, track);
	protobuf__close(out, packet);
}

static void write_track(struct trace_file *file, const struct trace_track *track)
{
	describe_track(&file->bytes, uuid_of(track), PROCESS_UUIDS + track->pid, track->name,
		       false);
}

static void write_process(struct trace_file *file, const struct trace_track *process,
			  const char *label)
{
	struct bytes *out = &file->bytes;
	size_t packet = open_packet(out), track = protobuf__open(out, PACKET_TRACK), details;

	protobuf__number(out, TRACK_UUID, uuid_of(process));
	details = protobuf__open(out, TRACK_PROCESS);
	protobuf__number(out, PROCESS_PID, process->pid ?: PID_FOR_ZERO);
	protobuf__text(out, PROCESS_NAME, process->name);
	protobuf__text(out, PROCESS_LABEL, label);
	protobuf__close(out, details);
	protobuf__close(out, track);
	protobuf__close(out, packet);
}

static void start_event(struct perfetto_state *state, enum perfetto_event_type type, uint64_t uuid)
{
	state->event.count = 0;
	protobuf__number(&state->event, EVENT_TYPE, type);
	protobuf__number(&state->event, EVENT_TRACK, uuid);
}

static void send_event(struct trace_file *file, uint64_t time_ns, uint32_t turn)
{
	struct perfetto_state *state = file->state;
	struct bytes *out = turn ? &state->held_packets : &file->bytes;
	size_t offset = out->count, packet = open_packet(out);

	protobuf__number(out, PACKET_TIME, time_ns);
	if (!state->event.failed)
		protobuf__bytes(out, PACKET_EVENT, state->event.data, state->event.count);
	protobuf__close(out, packet);
	if (turn && vector__push(&state->held, (struct held){ turn, offset, out->count - offset }))
		out->failed = true;
	file->bytes.failed |= state->event.failed || state->text.failed || out->failed;
}

static bool has_end(const struct trace_event *event)
{
	return event->phase == 'X' && event->end_ns > event->start_ns;
}

static void open_event(struct trace_file *file, const struct trace_event *event)
{
	if (event->phase == 'C')
		return;
	start_event(file->state, has_end(event) ? TYPE_BEGIN : TYPE_INSTANT, uuid_of(event->track));
	if (event->category)
		write_text(file, TEXT_CATEGORY, SLICE(event->category));
	write_text(file, TEXT_NAME, SLICE(event->name));
}

/* NaN for what is no number. */
static double number_of(struct trace_value value)
{
	char text[64], *end;
	double number;

	if (value.type != VALUE_JSON)
		return value.type == VALUE_SIGNED     ? (double)value.integer
		       : value.type == VALUE_UNSIGNED ? (double)value.natural
		       : value.type == VALUE_REAL     ? value.real
						      : NAN;
	snprintf(text, sizeof(text), "%.*s", (int)MIN(value.json.length, sizeof(text)),
		 value.json.at);
	number = strtod(text, &end);
	return *end ? NAN : number;
}

/* Each argument of a counter event is a track, named as Perfetto names it in a Chrome trace. */
static void write_counter(struct trace_file *file, const struct trace_event *event, const char *key,
			  double value)
{
	struct perfetto_state *state = file->state;
	size_t known = state->counters.values.count;
	struct bytes *name = &state->text;
	const void *counter = NULL;

	name->count = 0;
	bytes__text(name, event->name);
	bytes__text(name, " ");
	bytes__add(name, key, strlen(key) + 1);
	bytes__add(name, &event->track->pid, sizeof(event->track->pid));
	if (!name->failed)
		counter = table__get(&state->counters, name->data, name->count);
	if (!counter) {
		file->bytes.failed = true;
		return;
	}
	if (state->counters.values.count > known)
		describe_track(&file->bytes, COUNTER_UUIDS + table__number(counter),
			       PROCESS_UUIDS + event->track->pid, name->data, true);
	start_event(state, TYPE_COUNTER, COUNTER_UUIDS + table__number(counter));
	protobuf__real(&state->event, EVENT_COUNTER_VALUE, value);
	send_event(file, event->start_ns, 0);
}

/* Perfetto aborts on JSON that is a bare null, so only arrays and objects go as JSON. */
static void write_json(struct trace_file *file, struct trace_value value)
{
	struct bytes *out = &((struct perfetto_state *)file->state)->event;
	char first = *value.json.at;

	if (first == '[' || first == '{')
		protobuf__bytes(out, ARGUMENT_JSON, value.json.at, value.json.length);
	else if (first == 't' || first == 'f')
		protobuf__number(out, ARGUMENT_BOOLEAN, first == 't');
	else if (isfinite(number_of(value)))
		protobuf__real(out, ARGUMENT_REAL, number_of(value));
	else
		write_text(file, TEXT_VALUE, value.json);
}

static void write_argument(struct trace_file *file, const struct trace_event *event,
			   const char *key, struct trace_value value)
{
	struct bytes *out = &((struct perfetto_state *)file->state)->event;
	size_t argument;

	if (event->phase == 'C') {
		if (isfinite(number_of(value)))
			write_counter(file, event, key, number_of(value));
		return;
	}
	if (value.type == VALUE_JSON && slice__is(value.json, "null"))
		return;
	argument = protobuf__open(out, EVENT_ARGUMENT);
	write_text(file, TEXT_KEY, SLICE(key));
	if (value.type == VALUE_TEXT)
		write_text(file, TEXT_VALUE, SLICE(value.text));
	else if (value.type == VALUE_JSON)
		write_json(file, value);
	else if (value.type == VALUE_REAL)
		protobuf__real(out, ARGUMENT_REAL, value.real);
	else
		protobuf__number(out,
				 value.type == VALUE_SIGNED ? ARGUMENT_SIGNED : ARGUMENT_UNSIGNED,
				 value.natural);
	protobuf__close(out, argument);
}

/* A stack's text is in the file once, so it can be whole. */
static void write_stack(struct trace_file *file, const struct stack *stack)
{
	struct perfetto_state *state = file->state;
	uintptr_t identity = (uintptr_t)stack;
	uint64_t *id = table__get(&state->stacks, &identity, sizeof(identity));
	size_t argument = protobuf__open(&state->event, EVENT_ARGUMENT);
	struct bytes *text = &state->text;

	write_text(file, TEXT_KEY, SLICE("stack"));
	text->count = 0;
	for (size_t i = 0; id && !*id && i < stack->depth; i++) {
		bytes__text(text, i ? ";" : "");
		bytes__text(text, stack->frames[i]->label);
	}
	if (!id || text->failed)
		file->bytes.failed = true;
	else if (*id)
		protobuf__number(&state->event, ARGUMENT_TEXT_ID, *id);
	else
		*id = write_text(file, TEXT_VALUE, (struct slice){ text->data, text->count });
	protobuf__close(&state->event, argument);
}

static void close_event(struct trace_file *file, const struct trace_event *event)
{
	struct perfetto_state *state = file->state;

	if (event->phase == 'C')
		return;
	if (event->stack)
		write_stack(file, event->stack);
	for (size_t i = 0; i < event->flow_count; i++)
		protobuf__fixed(&state->event, EVENT_FLOW, event->flows[i].id);
	if (event->id)
		protobuf__fixed(&state->event, EVENT_FLOW, event->id);
	send_event(file, event->start_ns, event->turn);
	if (has_end(event)) {
		start_event(state, TYPE_END, uuid_of(event->track));
		send_event(file, event->end_ns, 0);
	}
}

static int compare_turns(const void *left, const void *right)
{
	return COMPARE(((const struct held *)left)->turn, ((const struct held *)right)->turn);
}

/* Perfetto sorts packets by time, and leaves those of one time in the order of the file. */
static void release_held(struct trace_file *file)
{
	struct perfetto_state *state = file->state;

	if (!state->held.count || file->bytes.failed)
		return;
	qsort(state->held.items, state->held.count, sizeof(struct held), compare_turns);
	vector__each(held, &state->held)
		bytes__add(&file->bytes, state->held_packets.data + held->offset, held->count);
	state->held.count = state->held_packets.count = 0;
}

/* What a Chrome trace has as its `lockstep` member is here the argument of a first event. */
static void begin(struct trace_file *file)
{
	char *summary = json_dumps(file->summary, JSON_COMPACT | JSON_REAL_PRECISION(6));
	struct perfetto_state *state = file->state;
	const struct trace_event event = { .phase = 'i' };
	size_t packet = open_packet(&file->bytes);

	protobuf__number(&file->bytes, PACKET_FLAGS, FLAG_STATE_CLEARED);
	protobuf__close(&file->bytes, packet);
	state->stacks = TABLE(uint64_t);
	describe_track(&file->bytes, SUMMARY_UUID, 0, "lockstep", false);
	start_event(state, TYPE_INSTANT, SUMMARY_UUID);
	write_text(file, TEXT_CATEGORY, SLICE("lockstep"));
	write_text(file, TEXT_NAME, SLICE("about this trace"));
	if (summary)
		write_argument(file, &event, "lockstep",
			       (struct trace_value){ VALUE_JSON, .json = SLICE(summary) });
	send_event(file, file->timeline->start_ns, 0);
	file->bytes.failed |= !summary;
	free(summary);
}

static void clear(struct trace_file *file)
{
	struct perfetto_state *state = file->state;

	for (int kind = 0; kind < TEXT_KINDS; kind++)
		table__clear(&state->texts[kind]);
	table__clear(&state->stacks);
	table__clear(&state->counters);
	bytes__clear(&state->event);
	bytes__clear(&state->text);
	bytes__clear(&state->held_packets);
	vector__free(&state->held);
}

const struct trace_format perfetto_format = {
	.content_type = "application/x-protobuf",
	.state_bytes = sizeof(struct perfetto_state),
	.begin = begin,
	.process = write_process,
	.track = write_track,
	.open = open_event,
	.argument = write_argument,
	.close = close_event,
	.settle = release_held,
	.clear = clear,
};
