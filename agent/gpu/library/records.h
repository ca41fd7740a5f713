/*
 * records.h - turns the untrusted records of one process's GPU ring into events, and keeps account
 * of its session. Private to library.c.
 */
#ifndef LOCKSTEP_GPU_RECORDS_H
#define LOCKSTEP_GPU_RECORDS_H

#include "agent/gpu/library/device_facts.h"
#include "agent/gpu/library/join.h"
#include "agent/gpu/library/library.h"

/* Set the first three fields and zero the rest. */
struct gpu_records {
	struct library_options options;
	struct workload_names names;
	struct join *join;

	uint64_t now_ns;          /* of the drain in progress */
	enum gpu_purpose purpose; /* of the latest start */
	struct library_session session;
	struct context_devices contexts;
};

/* A ring_handler, whose context is the struct gpu_records. */
void gpu_records__take(void *context, const struct ring_record *record);
void gpu_records__lose(const struct gpu_records *reader, enum loss loss, uint64_t count);

#endif
