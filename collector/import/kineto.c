#include "collector/import/kineto.h"

#include <errno.h>

#include "collector/analysis/table.h"
#include "collector/import/kineto_event.h"

#define LONGEST_LABEL 256
/* Leaves room to add a base and a duration. In the year 2116. */
#define LATEST_NS (1LL << 62)
#define MAX_OPEN_BYTES (32 << 20)

/* A range that a "B" event began and that an "E" event will end. */
struct open_range {
	struct open_range *outer;
	struct kineto_record record;
	char text[]; /* its name, then its detail */
};

struct reader {
	struct scanner *scanner;
	const struct kineto_visitor *visitor;
	struct kineto_outcome *outcome;
	struct table open; /* from a pid and a tid to the innermost struct open_range * */
	size_t open_bytes;
	char name[KINETO_MAX_NAME_BYTES], detail[KINETO_MAX_DETAIL_BYTES];
};

static int read_label(struct reader *r, const struct kineto_event *event)
{
	const struct kineto_visitor *visitor = r->visitor;
	bool is_text;
	uint32_t pid = kineto_event__id(event->pid, &is_text);

	if (!event->label.at)
		return 0;
	slice__decode(event->label, r->name, LONGEST_LABEL);
	if (slice__is(event->name, "\"process_name\""))
		return visitor->process_name(visitor->context, pid, r->name);
	if (slice__is(event->name, "\"thread_name\""))
		return visitor->thread_name(visitor->context, pid,
					    kineto_event__id(event->tid, &is_text), r->name);
	return 0;
}

static int read_time(struct reader *r, struct slice value, const char *key, int64_t *out)
{
	if (!value.at)
		return scanner__reject(r->scanner, "this event has no \"%s\"", key);
	if (!slice__fixed(value, 3, out) || *out >= LATEST_NS || *out <= -LATEST_NS)
		return scanner__reject(r->scanner,
				       "this event's \"%s\" is %.*s, not a time in microseconds",
				       key, (int)MIN(value.length, 40), value.at);
	return 0;
}

static struct open_range **find_open(struct reader *r, const struct kineto_event *event)
{
	bool is_text;
	const uint32_t key[] = { kineto_event__id(event->pid, &is_text),
				 kineto_event__id(event->tid, &is_text) };

	return table__get(&r->open, key, sizeof(key));
}

static size_t range_bytes(const struct kineto_record *record)
{
	return sizeof(struct open_range) + record->name_bytes + record->detail_bytes + 2;
}

static int begin_range(struct reader *r, const struct kineto_event *event,
		       const struct kineto_record *record)
{
	struct open_range **top = find_open(r, event), *range;

	r->open_bytes += range_bytes(record);
	if (r->open_bytes > MAX_OPEN_BYTES || r->open.values.count > KINETO_MAX_THREADS)
		return scanner__reject(r->scanner, "too many ranges have begun and not ended");
	range = top ? malloc(range_bytes(record)) : NULL;
	if (!range)
		return -ENOMEM;
	range->outer = *top;
	range->record = *record;
	stpcpy(stpcpy(range->text, r->name) + 1, r->detail);
	*top = range;
	return 0;
}

static int end_range(struct reader *r, const struct kineto_event *event, int64_t end_ns)
{
	struct open_range **top = find_open(r, event), *range = top ? *top : NULL;
	int err = 0;

	if (r->open.values.count > KINETO_MAX_THREADS)
		return scanner__reject(r->scanner, "too many threads have ranges");
	if (!range) {
		r->outcome->untimed++;
		return top ? 0 : -ENOMEM;
	}
	*top = range->outer;
	r->open_bytes -= range_bytes(&range->record);
	range->record.duration_ns = (uint64_t)(end_ns - range->record.start_ns);
	if (range->record.duration_ns >= LATEST_NS)
		r->outcome->untimed++;
	else
		err = r->visitor->event(r->visitor->context, &range->record, range->text,
					range->text + range->record.name_bytes + 1);
	free(range);
	return err;
}

/* A thread whose id is text keeps that as its name. */
static int name_by_id(struct reader *r, const struct kineto_event *event,
		      const struct kineto_record *record)
{
	char label[LONGEST_LABEL];
	bool is_text = false;

	if (record->on_host && slice__starts(event->tid, "\""))
		kineto_event__id(event->tid, &is_text);
	if (!is_text)
		return 0;
	slice__decode(event->tid, label, sizeof(label));
	return r->visitor->thread_name(r->visitor->context, record->pid, record->tid, label);
}

static int read_event(struct reader *r, const struct scan_value *value)
{
	struct kineto_record record = { 0 };
	struct kineto_event event;
	int64_t duration_ns = 0;
	char phase;
	int err;

	if (!slice__starts(value->text, "{"))
		return scanner__reject(r->scanner, "an event must be an object");
	kineto_event__read(value, &event);
	phase = kineto_event__phase(&event);
	r->outcome->is_trace |= phase != '\0';
	if (phase == 'M')
		return read_label(r, &event);
	if (!value->member_count || kineto_event__is_launch_flow(&event))
		return 0;
	if (!phase)
		return scanner__reject(r->scanner, "this event has no \"ph\" of one letter");
	err = read_time(r, event.ts, "ts", &record.start_ns);
	if (!err && phase == 'X' && event.dur.at)
		err = read_time(r, event.dur, "dur", &duration_ns);
	if (err || phase == 'E')
		return err ?: end_range(r, &event, record.start_ns);
	kineto_event__describe(&event, phase == 'X' || phase == 'B', &record);
	/* CUPTI gives zero for both times of a record whose timing it lost. */
	if (phase == 'X' && (!event.dur.at || duration_ns < 0 ||
			     (!record.on_host && !record.start_ns && !duration_ns))) {
		r->outcome->untimed++;
		return 0;
	}
	record.duration_ns = (uint64_t)duration_ns;
	record.name_bytes = (uint32_t)slice__decode(event.name, r->name, sizeof(r->name));
	r->outcome->shortened += !kineto_event__write_detail(&event, &record, r->detail) ||
				 record.name_bytes + 4 >= sizeof(r->name);
	err = name_by_id(r, &event, &record);
	if (err || phase == 'B')
		return err ?: begin_range(r, &event, &record);
	return r->visitor->event(r->visitor->context, &record, r->name, r->detail);
}

/* After an array's first fault: whether the rest of it is whole, and has no event either. */
static bool rest_is_no_trace(struct reader *r)
{
	const struct scan_fault fault = r->outcome->fault;
	struct kineto_event event;
	struct scan_value value;
	bool other = true;

	while (other && scanner__accept(r->scanner, ',')) {
		other = !scanner__value(r->scanner, &value);
		if (other && slice__starts(value.text, "{")) {
			kineto_event__read(&value, &event);
			other = !kineto_event__phase(&event);
		}
	}
	r->outcome->fault = fault;
	return other && scanner__accept(r->scanner, ']');
}

/* After the '['. Old profilers leave a comma after the last event. */
static int read_events(struct reader *r)
{
	while (!scanner__accept(r->scanner, ']')) {
		struct scan_value value;
		int err = scanner__value(r->scanner, &value);

		if (err)
			return err;
		err = read_event(r, &value);
		if (err) {
			r->outcome->is_other_json = !r->outcome->is_trace && rest_is_no_trace(r);
			return err;
		}
		if (!scanner__accept(r->scanner, ',') && scanner__peek(r->scanner) != ']')
			return scanner__unexpected(r->scanner, "',' or ']'");
	}
	return 0;
}

static int read_member(struct reader *r)
{
	char key[LONGEST_LABEL];
	struct scan_value value;
	int err;

	if (scanner__peek(r->scanner) != '"')
		return scanner__unexpected(r->scanner, "a name in quotes");
	err = scanner__value(r->scanner, &value);
	if (err)
		return err;
	slice__decode(value.text, key, sizeof(key));
	if (!scanner__accept(r->scanner, ':'))
		return scanner__unexpected(r->scanner, "':'");
	if (strcmp(key, "traceEvents") != 0)
		return scanner__value(r->scanner, &value)
			       ?: r->visitor->member(r->visitor->context, key, &value);
	r->outcome->is_trace = true;
	if (!scanner__accept(r->scanner, '['))
		return scanner__unexpected(r->scanner, "the '[' of traceEvents");
	return read_events(r);
}

static int read_file(struct reader *r)
{
	if (scanner__accept(r->scanner, '['))
		return read_events(r);
	if (!scanner__accept(r->scanner, '{'))
		return scanner__unexpected(r->scanner, "the '{' or '[' of a JSON trace");
	if (scanner__accept(r->scanner, '}'))
		return 0;
	do {
		int err = read_member(r);

		if (err)
			return err;
	} while (scanner__accept(r->scanner, ','));
	return scanner__accept(r->scanner, '}') ? 0 : scanner__unexpected(r->scanner, "',' or '}'");
}

int kineto__read(FILE *file, const struct kineto_visitor *visitor, struct kineto_outcome *out)
{
	struct input *input = input__open(file, visitor->watcher);
	struct scanner *scanner = input ? scanner__open(input, &out->fault) : NULL;
	struct reader *r = scanner ? calloc(1, sizeof(*r)) : NULL;
	int err = -ENOMEM;

	*out = (struct kineto_outcome){ 0 };
	if (!r)
		goto out;
	r->scanner = scanner;
	r->visitor = visitor;
	r->outcome = out;
	r->open = TABLE(struct open_range *);
	err = read_file(r);
	if (!err) {
		out->is_other_json = !out->is_trace;
		err = scanner__end(scanner);
	}
	out->digest = input__digest(input);
	table__each(struct open_range *, top, &r->open) {
		for (struct open_range *range = *top, *outer; range; range = outer) {
			outer = range->outer;
			out->untimed++;
			free(range);
		}
	}
	table__clear(&r->open);
out:
	free(r);
	scanner__free(scanner);
	input__free(input);
	return err;
}
