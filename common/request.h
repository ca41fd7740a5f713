/* request.h - a capture request, as docs/reference/requests.md describes it. Safe on any thread. */
#ifndef LOCKSTEP_REQUEST_H
#define LOCKSTEP_REQUEST_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/clock.h"

#define REQUEST_VERSION 1
#define REQUEST_MAX_BYTES ((size_t)256 * 1024)
#define REQUEST_MAX_ID_BYTES 96
#define REQUEST_MAX_NAME_BYTES 4096 /* of a string, and of a label with its value */
#define REQUEST_ERROR_BYTES 256
/* How far back `ago` can reach, and the most that `max_duration` and `max_size` may allow. */
#define REQUEST_MAX_AGO_NS (60 * NS_PER_S)
#define REQUEST_MAX_DURATION_NS (3600 * NS_PER_S)
#define REQUEST_MAX_SIZE_BYTES (4ULL << 30)
/* How long after `wait` an agent goes on waiting for the collector's `assign`. */
#define REQUEST_ASSIGN_NS (20 * NS_PER_S)

enum request_type {
	REQUEST_START,
	REQUEST_STOP,
	REQUEST_PAUSE,
	REQUEST_RESUME,
	REQUEST_STACKS,
	REQUEST_ASSIGN, /* the collector's choice of `nodes` or `start_step` for a start */
	REQUEST_MODE,
};

/* Strings and arrays point into `json`, and are NULL when absent. Times are Unix nanoseconds. */
struct request {
	json_t *json; /* as sent, with `sent` filled in */
	enum request_type type;
	const char *id;
	uint64_t sent_ns, expires_ns;
	bool preempt;
	const char *mode; /* "sampled", "on-demand", "off" or "default" */

	const char *job, *process, *command;
	const char *pod_namespace;
	const json_t *ranks, *nodes, *pids, *labels;
	int64_t gpu_nodes, cpu_nodes;
	uint64_t wait_ns;

	uint64_t start_ns, warmup_ns, ago_ns;
	int64_t start_step; /* -1 when absent */
	int64_t warmup_steps, round_up;

	uint64_t duration_ns; /* 0 with `steps` or `until_stopped` */
	int64_t steps;
	bool until_stopped;
	uint64_t max_duration_ns, max_size_bytes;

	int64_t hz; /* 0 for the agent's own rate */
	bool cpu, offcpu, launches, device;
	bool with_stack, record_shapes, profile_memory, with_flops, with_modules;
	const json_t *metadata;
};

/* Why a request was not understood. `id` is its id if that much could be read, or "". */
struct request_error {
	char text[REQUEST_ERROR_BYTES];
	char id[REQUEST_MAX_ID_BYTES + 1];
};

/*
 * Both check everything and fill in the defaults. sent_ns stands in for a missing `sent`. They
 * return a request that the caller frees, or NULL with *error set. `json` stays the caller's.
 */
struct request *request__parse(const void *text, size_t bytes, uint64_t sent_ns,
			       struct request_error *error);
struct request *request__from_json(const json_t *json, uint64_t sent_ns,
				   struct request_error *error);
void request__free(struct request *request); /* accepts NULL */

bool request__is_valid_id(const char *id);
bool request__is_mode(const char *name);
/* Whether it starts at a step boundary. */
bool request__uses_steps(const struct request *request);
/* Whether it asks for what only the Python package can record. */
bool request__wants_operators(const struct request *request);
/* How long past its end an agent may keep the capture open for events that are on their way. */
uint64_t request__settle_ns(const struct request *request);
bool request__samples_nodes(const struct request *request);
/* Whether `nodes` is absent or has this node. */
bool request__names_node(const struct request *request, const char *node);
/* Whether `ranks` or `pids` is absent or has this number. */
bool request__names_number(const json_t *list, int64_t number);
/* Whether `labels` is absent or each of them is in "\nKEY=VALUE\n...", which may be NULL. */
bool request__names_labels(const struct request *request, const char *labels);
/* Whether it picks processes by something other than their job, rank and node. */
bool request__picks_processes(const struct request *request);
/* The first step to record, for a job whose most advanced rank is now in current_step. */
int64_t request__first_step(const struct request *request, int64_t current_step);

/* A time as requests and statuses write it: RFC 3339 in UTC, to the nanosecond. */
json_t *request__time(uint64_t unix_ns);

#endif
