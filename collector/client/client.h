/*
 * client.h - how a command reaches the API: in this process for a data directory, or over HTTP.
 * One thread per handle. Every function logs its own failure and the reply's notes, and returns
 * the command's exit status: 0, EXIT_FAILURE or EXIT_USAGE.
 */
#ifndef LOCKSTEP_CLIENT_H
#define LOCKSTEP_CLIENT_H

#include "collector/api/api.h"
#include "common/options.h"

struct client;

struct client_options {
	const char *data;
	const char *collector;
	const char *token_file;
	const char *ca_file;
};

/* --data, --collector, --token-file and --ca-file, for a zeroed struct client_options. */
extern const struct option_row client_option_rows[];

/* `given`, or else $LOCKSTEP_DATA, or else "lockstep-data". */
const char *client__data_dir(const char *given);

int client__open(const struct client_options *options, struct client **out);
void client__free(struct client *client); /* accepts NULL */

/* False only for a data directory in which no collector is running. Logs nothing. */
bool client__has_collector(const struct client *client);
/* Comes before a request for the agents, which needs a collector and the right to write. */
int client__require_collector(const struct client *client);
/* Whether a GET succeeds. Drops the reply and its error. */
bool client__finds(struct client *client, const struct api_request *request);

/* Until it is called with NULL, notes that are keys of `shown` are skipped, and others added. */
void client__skip_notes(struct client *client, json_t *shown);

/* Streams the reply's body to `out`. */
int client__call(struct client *client, const struct api_request *request, FILE *out);
/*
 * Streams it to a file, or to standard output for NULL or "-". A regular file appears only when
 * it is whole, so a failure leaves what was there before.
 */
int client__save(struct client *client, const struct api_request *request, const char *path);
/* Parses it. The caller releases *out. */
int client__json(struct client *client, const struct api_request *request, json_t **out);

#endif
