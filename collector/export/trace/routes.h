/* routes.h - the routes that read one capture, with the table that the CLI shares. */
#ifndef LOCKSTEP_TRACE_ROUTES_H
#define LOCKSTEP_TRACE_ROUTES_H

#include "collector/analysis/catalog.h"
#include "collector/api/api.h"

enum trace_file_format {
	TRACE_CHROME,
	TRACE_PERFETTO
};

struct trace_query {
	const char *job;
	const char *capture; /* NULL for the latest */
	int64_t rank;
	int format; /* negative if not given */
	struct stack_view view;
	bool gzip, own_clocks;
};

#define TRACE_QUERY_INIT                                                                           \
	{                                                                                          \
		.rank = -1, .format = -1                                                           \
	}

/* For a struct trace_query: --capture and --rank, and a trace's --format and --own-clocks. */
extern const struct option_row capture_query_rows[], trace_format_rows[];

/*
 * Fills an object that has only an empty `warnings` with what to add to a trace's "lockstep"
 * member: members of its own, `partial`, or sentences in `warnings`. Returns like a handler.
 */
typedef int (*trace_annotator)(struct api_call *call, const struct store_selection *capture,
			       json_t *additions);

/* The trace, with a hook for a handler that knows more about captures than their chunks say. */
int api__annotated_trace(struct api_call *call, trace_annotator annotate);
/* Likewise, a file for each rank, as in rank_stream.h. Chrome traces are gzipped. */
int api__annotated_rank_traces(struct api_call *call, trace_annotator annotate);
/* Only the "lockstep" member, which names the capture and lists its processes. */
int api__trace_summary(struct api_call *call);
/* The capture's thread dump. Takes `format` (text or json), capture_query_rows and a stack view. */
int api__stacks(struct api_call *call);

/* The capture that is named, or else the job's latest timeline or dump. *out points to both. */
int api__find_capture(struct api_call *call, const struct store_job *job, const char *wanted,
		      bool dump, struct store_selection *out);

#endif
