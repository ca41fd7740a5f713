/*
 * kineto.h - reads one file of the PyTorch profiler, of any generation, as a stream of records.
 * It touches nothing but its stream and logs nothing, so fmemopen() is enough to fuzz it.
 */
#ifndef LOCKSTEP_IMPORT_KINETO_H
#define LOCKSTEP_IMPORT_KINETO_H

#include "collector/import/scanner.h"
#include "common/wire.pb-c.h"

#define KINETO_MAX_NAME_BYTES (64 << 10)
#define KINETO_MAX_DETAIL_BYTES (256 << 10)
#define KINETO_MAX_THREADS 100000

/* One event. It can be copied as bytes. Times are the file's own, without its base. */
struct kineto_record {
	int64_t start_ns;
	uint64_t duration_ns;
	int64_t number; /* of a step */
	uint64_t correlation, stream, bytes;
	Wire__Kind kind; /* every call of the runtime that does not synchronise is a KIND_LAUNCH */
	uint32_t pid, tid; /* of host events; one that is text gets a number */
	uint32_t device, context, grid[3], block[3], shared_bytes, registers, graph;
	uint32_t name_bytes, detail_bytes;
	uint32_t calls_at, calls_bytes; /* the value of "Call stack" within the detail */
	bool on_host, python;
};

/* Each returns 0, or -errno to stop. Strings are valid for the call, and end in a NUL. */
struct kineto_visitor {
	/* The detail is as wire.proto describes it for the kind. */
	int (*event)(void *context, const struct kineto_record *record, const char *name,
		     const char *detail);
	int (*thread_name)(void *context, uint32_t pid, uint32_t tid, const char *name);
	int (*process_name)(void *context, uint32_t pid, const char *name);
	/* A top-level member other than the events. */
	int (*member)(void *context, const char *key, const struct scan_value *value);
	void *context;
	struct input_watcher watcher;
};

struct kineto_outcome {
	bool is_trace;      /* it has an array of events */
	bool is_other_json; /* its first value is whole and no trace, whatever the result */
	uint64_t digest;
	uint64_t untimed;   /* events that were left out because they have no usable time */
	uint64_t shortened; /* events whose name was cut or whose args were left out */
	struct scan_fault fault;
};

/* Returns 0, -EBADMSG with out->fault, -ENOMEM, or the visitor's result. */
int kineto__read(FILE *file, const struct kineto_visitor *visitor, struct kineto_outcome *out);

#endif
