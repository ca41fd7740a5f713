/*
 * requests.h - sends a request to the agents through a client, follows it and fetches its traces.
 * Functions log what they have to say and return an exit status. A `capture` is what
 * GET /api/v1/capture gives, which docs/formats.md describes; the caller releases it.
 */
#ifndef LOCKSTEP_CLI_REQUESTS_H
#define LOCKSTEP_CLI_REQUESTS_H

#include "collector/client/client.h"

/* Gives a request that has no target the one job that is running, or explains why it cannot. */
int requests__default_target(struct client *client, json_t *request);
/* Sends it. `version`, `id` and `sent` may be missing. *reply has `id` for a start. */
int requests__submit(struct client *client, const json_t *request, json_t **reply);

/* Asks once, and prints nothing unless that fails. For callers with a loop of their own. */
int requests__poll(struct client *client, const char *id, json_t **capture);
bool requests__is_over(const json_t *capture);
/* Logs each missed target and each warning. Fails if the capture did: it recorded nothing. */
int requests__report(const json_t *capture);

/* Waits for the nodes' first answers. True if they refused it because the job has no steps. */
bool requests__lacks_steps(struct client *client, const char *id);

enum request_wait {
	REQUEST_WAIT_ANSWERS,  /* until the nodes have accepted or refused it, or a few seconds */
	REQUEST_WAIT_QUIETLY,  /* until it is over */
	REQUEST_WAIT_PROGRESS, /* the same, with a line for each change */
};

/* Polls, then reports. *capture is NULL only if the collector could not be asked. */
int requests__wait(struct client *client, const char *id, enum request_wait how, json_t **capture);

/*
 * Writes the trace as `lockstep trace -o PATH [--per-rank]` does. A capture of several jobs gives
 * each its own files, with the job in their names.
 */
int requests__save(struct client *client, const json_t *capture, const char *path, bool per_rank);

#endif
