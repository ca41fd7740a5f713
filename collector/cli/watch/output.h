/* output.h - the directory of one capture of `lockstep watch`. Functions log failures. */
#ifndef LOCKSTEP_WATCH_OUTPUT_H
#define LOCKSTEP_WATCH_OUTPUT_H

#include "collector/cli/watch/profiler_config.h"
#include "collector/client/client.h"

/* Where `prof_dir` is, seen from the watched directory. Returns 0 or -ENAMETOOLONG. */
int watch_output__resolve(const char *watched_dir, const char *prof_dir, char out[PATH_MAX]);
/* Like mkdir -p. Returns 0 or -errno. */
int watch_output__make_parents(const char *path);
/* Makes a new directory in `parent`, whose name also suits a capture's id. 0 or -errno. */
int watch_output__create(const char *parent, char out[PATH_MAX]);

/* Writes what `config` asks for of a finished capture, as much as it can. Returns an exit status.
 */
int watch_output__write(struct client *client, const json_t *capture, const char *job,
			const struct profiler_config *config, const char *dir);

#endif
