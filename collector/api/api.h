/*
 * api.h - the collector's routes. The HTTP server and the CLI's `--data` mode both call them here,
 * so the two give the same answers. Handlers run on many threads at once and keep no state.
 */
#ifndef LOCKSTEP_API_H
#define LOCKSTEP_API_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "collector/store/store.h"
#include "common/macros.h"
#include "common/options.h"

#define API_MAX_BODY_BYTES (1 << 20)
/* Over HTTP each note is one of these headers, percent-encoded. */
#define API_NOTE_HEADER "Lockstep-Note"

enum api_status {
	API_OK = 200,
	API_BAD_REQUEST = 400, /* the CLI exits with 2; with 1 for the other failures */
	API_UNAUTHORIZED = 401,
	API_FORBIDDEN = 403,
	API_NOT_FOUND = 404,
	API_WRONG_METHOD = 405,
	API_CONFLICT = 409,
	API_TOO_LARGE = 413,
	API_WRONG_TYPE = 415,
	API_FAILED = 500,
	API_UNAVAILABLE = 503,
};

enum api_right {
	API_RIGHT_NONE = 0, /* a fixed file: it needs no token, and its handler gets no store */
	API_RIGHT_READ = 1,
	API_RIGHT_CAPTURE = 2,
};

struct api_parameter {
	const char *name;  /* NULL ends a list */
	const char *value; /* NULL counts as absent */
};

struct api_request {
	const char *path;                       /* "/api/v1/jobs" */
	const struct api_parameter *parameters; /* may be NULL */
	const char *body;                       /* JSON for a POST, NULL for a GET */
	size_t body_bytes;
};

/* What handlers may use besides the store. */
struct api_services {
	const char *data_dir;
	const char *reply_dir; /* where the server builds replies; NULL for `data_dir` */
	const char *database;  /* for store__connect() */
};

/* One request while it is answered. */
struct api_call {
	const struct api_request *request;
	const struct api_services *services;
	struct store *store; /* the call's own; writable in a POST */
	FILE *out;           /* the reply's body; not always seekable; the caller checks ferror() */

	const char *content_type; /* static; "application/json" until the handler sets it */
	enum api_status status;
	char *error;          /* set by api__fail() */
	VECTOR(char *) notes; /* set by api__note() */
};

/*
 * Returns 0, what api__fail() returned, or any other -errno, which becomes a 500. It checks its
 * parameters before it writes, because a local caller's `out` may be the terminal.
 */
typedef int (*api_handler)(struct api_call *call);

struct api_route {
	const char *method; /* "GET" or "POST" */
	const char *path;
	enum api_right right;
	api_handler handler;
};

/* The table is in routes.c. Returns NULL after api__fail() for an unknown path or method. */
const struct api_route *api__route(struct api_call *call, const char *method);

/*
 * Given `request`, `services` and `out`, opens the store and runs the handler. Sets `status`. A
 * failure without an `error` has been logged.
 */
void api__dispatch(struct api_call *call, const struct api_route *route);
void api_call__clear(struct api_call *call); /* frees the error and the notes */

/* For handlers. Those that return an int have called api__fail() when it is not 0. */

/* Sets the status and a one-line message with the cause and the remedy. Returns -ECANCELED. */
int api__fail(struct api_call *call, enum api_status status, const char *format, ...) PRINTF(3);
/* A one-line remark that is no part of the body. The CLI prints it on standard error. */
void api__note(struct api_call *call, const char *format, ...) PRINTF(2);

const char *api__parameter(const struct api_call *call, const char *name); /* or NULL */
/*
 * Fills fields from the parameters by the same tables that parse a command line; a flag is "true"
 * or "false". Refuses unknown parameters and bad values. Strings live as long as the request.
 */
int api__parse(struct api_call *call, const struct option_group *groups);
/* Like store__job(). For a NULL or unknown name, the message lists the jobs that there are. */
int api__find_job(struct api_call *call, const char *name, struct store_job *out);
/* One note for each loss counter and each gap of the selection, and for messages set aside. */
int api__note_losses(struct api_call *call, const struct store_selection *selection);
/* A part of those: that some of the selection was rolled up or deleted. */
int api__note_upkeep(struct api_call *call, const struct store_selection *selection);
int api__note_rejections(struct api_call *call); /* only the last of those */
/* Writes the value as the body and releases it. NULL stands for a failed allocation. */
int api__reply_json(struct api_call *call, json_t *value);

#endif
