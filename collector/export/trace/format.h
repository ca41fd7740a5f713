/* format.h - what a file format of traces is told, and the function that tells it. */
#ifndef LOCKSTEP_TRACE_FORMAT_H
#define LOCKSTEP_TRACE_FORMAT_H

#include <jansson.h>

#include "collector/analysis/timeline.h"
#include "collector/export/bytes.h"
#include "collector/import/slice.h"

#define TRACE_MAX_FLOWS 2

struct trace_track {
	uint32_t pid;    /* of a process or a device; unique in the trace */
	uint32_t tid;    /* unique in the process */
	uint32_t number; /* unique in the trace, from 1 */
	uint64_t order;
	char *name;
};

/* An event's end of an arrow. `phase` is 's' for the first, 't' for a middle and 'f' for a last. */
struct trace_flow {
	const char *category, *name;
	uint64_t id;
	char phase;
};

struct trace_event {
	char phase; /* Chrome's: 'X' for a slice, 'i' for an instant, 'C' for a counter */
	const char *category, *name;
	const struct trace_track *track; /* with a tid of 0, the process as a whole */
	uint64_t start_ns, end_ns;
	const struct stack *stack; /* NULL or not empty */
	uint32_t turn;             /* as in struct placement */
	uint64_t id;               /* pairs events of other phases, which only imports have */
	bool binds_enclosing;      /* of such an event with the phase 'f' */
	struct trace_flow flows[TRACE_MAX_FLOWS];
	size_t flow_count;
};

struct trace_value {
	enum {
		VALUE_UNSIGNED,
		VALUE_SIGNED,
		VALUE_REAL,
		VALUE_TEXT,
		VALUE_JSON
	} type;
	union {
		uint64_t natural;
		int64_t integer;
		double real;       /* finite */
		const char *text;  /* valid UTF-8 */
		struct slice json; /* one valid value */
	};
};

struct trace_file {
	const struct timeline *timeline;
	json_t *summary; /* from trace_summary__build() */
	bool one_rank;   /* it was asked for as the file of a rank */
	struct bytes bytes;
	void *state; /* the format's own, `state_bytes` of zeros at first */
};

/* Each appends to `file->bytes`, and sets its `failed` when out of memory. */
struct trace_format {
	const char *content_type;
	size_t state_bytes;
	void (*begin)(struct trace_file *file);
	/* Processes and tracks are described before their events. */
	void (*process)(struct trace_file *file, const struct trace_track *process,
			const char *label);
	void (*track)(struct trace_file *file, const struct trace_track *track);
	void (*open)(struct trace_file *file, const struct trace_event *event);
	void (*argument)(struct trace_file *file, const struct trace_event *event, const char *key,
			 struct trace_value value);
	void (*close)(struct trace_file *file, const struct trace_event *event);
	void (*settle)(struct trace_file *file); /* the tracks so far get no more; may be NULL */
	void (*end)(struct trace_file *file);    /* may be NULL */
	void (*clear)(struct trace_file *file);
};

extern const struct trace_format chrome_format, perfetto_format;

/*
 * Reads the chunks twice more, so the store must be in the transaction that loaded the timeline.
 * Returns 0 or -errno.
 */
int trace_format__write(const struct trace_format *format, struct store *store,
			struct timeline *timeline, json_t *summary, bool one_rank, FILE *out);

#endif
