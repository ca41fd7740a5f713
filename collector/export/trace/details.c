/*
 * details.c - operators and imported events, whose detail is JSON with their category and
 * arguments. A workload or a file wrote it, so nothing of it is pasted unchecked.
 */
#include <errno.h>
#include <xxhash.h>

#include "collector/analysis/flows.h"
#include "collector/export/trace/json_text.h"
#include "collector/export/trace/writer.h"
#include "collector/import/kineto_event.h"

#define LONGEST_WORD 256
/* Ids of a file's own arrows lie from here to twice this, where doubles are still exact. */
#define FIRST_FOREIGN_ID (1ULL << 52)

struct thread_key {
	const struct node_clock *file;
	uint32_t pid, tid;
};

static const char *decode(struct trace_writer *writer, struct bytes *into, struct slice value)
{
	size_t room = 3 * value.length + 8; /* a stray byte becomes U+FFFD */
	char *text;

	into->count = 0;
	text = bytes__room(into, room);
	if (!text) {
		writer->err = -ENOMEM;
		return "";
	}
	slice__decode(value, text, room);
	return text;
}

static bool is_integer(struct slice value, int64_t *out)
{
	for (size_t i = *value.at == '-'; i < value.length; i++)
		if (value.at[i] < '0' || value.at[i] > '9')
			return false;
	return slice__fixed(value, 0, out);
}

static void write_value(struct trace_writer *writer, const char *key, struct slice value)
{
	int64_t number;

	if (is_integer(value, &number))
		trace_writer__signed(writer, key, number);
	else if (*value.at != '"' && json_text__is_valid(value))
		trace_writer__json(writer, key, value);
	else
		trace_writer__value(
			writer, key,
			(struct trace_value){ VALUE_TEXT,
					      .text = decode(writer, &writer->text, value) });
}

static void write_arguments(struct trace_writer *writer, const struct trace_item *item,
			    struct slice arguments)
{
	uint64_t own = item->event->correlation;
	uint64_t shared = own ? timeline_process__flow(item->thread->process, own) : 0;
	struct json_member member;

	while (json_text__next(&arguments, &member)) {
		const char *key = decode(writer, &writer->key, member.key);

		if (shared != own && !strcmp(key, "correlation")) {
			trace_writer__unsigned(writer, key, shared);
			key = "cupti correlation";
		} else if (writer->event.phase == 'X' && !strcmp(key, "rank")) {
			key = "own rank";
		}
		write_value(writer, key, member.value);
	}
}

static const char *read_word(struct slice value, char word[static LONGEST_WORD],
			     const char *otherwise)
{
	if (!value.at)
		return otherwise;
	slice__decode(value, word, LONGEST_WORD);
	return word;
}

bool trace_writer__open_detailed(struct trace_writer *writer, const struct trace_item *item,
				 struct track *track)
{
	const struct slice detail = SLICE(item->detail);
	char word[LONGEST_WORD];
	struct trace_event event = {
		.phase = 'X',
		.category = read_word(json_text__find(detail, "cat"), word, "cpu_op"),
		.name = item->name,
		.start_ns = item->start_ns,
		.end_ns = item->end_ns,
		.stack = item->stack,
	};
	struct slice arguments;

	if (!strcmp(event.category, "cpu_instant_event"))
		event.phase = 'i';
	if (!trace_writer__open(writer, track, event))
		return false;
	writer->event.category = NULL; /* it has been written, and `word` ends here */
	arguments = json_text__find(detail, "args");
	if (event.phase == 'i')
		trace_writer__unsigned(writer, "thread", item->thread->tid);
	trace_writer__text(writer, "action", item->action);
	write_arguments(writer, item, arguments);
	if (!arguments.at && !json_text__is_valid(detail))
		trace_writer__text(writer, "detail", item->detail);
	return true;
}

static const struct timeline_thread *find_thread(struct trace_writer *writer, struct thread_key key)
{
	const struct timeline_thread **found;

	for (size_t i = writer->imported_threads.values.count ? SIZE_MAX : 0;
	     i < writer->timeline->threads.values.count; i++) {
		const struct timeline_thread *thread = writer->timeline->threads.values.items[i];
		struct thread_key own = { thread->process->clock, thread->process->pid,
					  thread->tid };

		found = table__get(&writer->imported_threads, &own, sizeof(own));
		if (found)
			*found = thread;
		else
			writer->err = -ENOMEM;
	}
	found = table__find(&writer->imported_threads, &key, sizeof(key));
	return found ? *found : NULL;
}

/* The thread or the stream that the file put the event on, or else a track named after its ids. */
static struct track *find_track(struct trace_writer *writer, const struct trace_item *item,
				struct slice pid, struct slice tid)
{
	const struct timeline_process *process = item->thread->process;
	char pid_word[LONGEST_WORD], tid_word[LONGEST_WORD], name[2 * LONGEST_WORD + 2];
	const struct timeline_device *device;
	const struct timeline_thread *thread;
	struct thread_key key = { .file = item->clock };
	bool pid_is_text, tid_is_text;

	key.pid = kineto_event__id(pid, &pid_is_text);
	key.tid = kineto_event__id(tid, &tid_is_text);
	thread = find_thread(writer, key);
	if (thread && key.tid)
		return trace_writer__track(writer, thread, TRACK_CALLS);
	device = timeline__device(writer->timeline, process, key.pid);
	if (device && !pid_is_text && !tid_is_text)
		return trace_writer__stream(writer, device, key.tid);
	snprintf(name, sizeof(name), "%s: %s", read_word(pid, pid_word, ""),
		 read_word(tid, tid_word, ""));
	return trace_writer__named_track(writer, process, strcmp(name, ": ") ? name : "notes");
}

void trace_writer__foreign(struct trace_writer *writer, const struct trace_item *item)
{
	const struct slice detail = SLICE(item->detail), id = json_text__find(detail, "id");
	char word[LONGEST_WORD], phase[LONGEST_WORD];
	struct trace_event event = {
		.phase = *read_word(json_text__find(detail, "ph"), phase, "X"),
		.category = read_word(json_text__find(detail, "cat"), word, NULL),
		.name = item->name,
		.start_ns = item->start_ns,
		.end_ns = item->end_ns,
		.binds_enclosing = json_text__find(detail, "bp").at,
	};
	struct track *track;

	/* The trace describes its own tracks. A beginning or an end without its partner is a
	 * moment. */
	if (event.phase == 'M')
		return;
	if (!event.phase || !strchr("XCstfben", event.phase))
		event.phase = 'i';
	if (event.phase == 'C')
		track = trace_writer__named_track(writer, item->thread->process, NULL);
	else
		track = find_track(writer, item, json_text__find(detail, "pid"),
				   json_text__find(detail, "tid"));
	if (strchr("stfben", event.phase)) {
		uint64_t seed = XXH3_64bits(word, event.category ? strlen(word) : 0);

		seed += table__number(item->clock);
		event.id = FIRST_FOREIGN_ID |
			   XXH3_64bits_withSeed(id.at, id.length, seed) % FIRST_FOREIGN_ID;
	}
	if (!trace_writer__open(writer, track, event))
		return;
	write_arguments(writer, item, json_text__find(detail, "args"));
	trace_writer__close(writer);
}
