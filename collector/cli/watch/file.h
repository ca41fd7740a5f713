/*
 * file.h - tells when a file has been saved. It looks at the path again and again, instead
 * of asking inotify, which sees no write from another machine on a shared file system. That also
 * makes a rename, a write in place and a swapped link the same thing.
 */
#ifndef LOCKSTEP_WATCH_FILE_H
#define LOCKSTEP_WATCH_FILE_H

#include "common/clock.h"

/* A save is over when the file has not changed for this long. */
#define WATCH_FILE_QUIET_NS (250 * NS_PER_MS)

struct watch_file;

/* What is there now is not a save. Keeps `path`. Returns NULL without memory. */
struct watch_file *watch_file__new(const char *path);
void watch_file__free(struct watch_file *file); /* accepts NULL */

/*
 * Looks once. Returns the text after each save, and otherwise NULL; it lasts until the next call.
 * Logs it once if the file goes away or cannot be read.
 */
const char *watch_file__check(struct watch_file *file, uint64_t now_ns);

/* Like text_file__read(), but fails with -EINVAL, and never blocks, unless the file is regular. */
int watch_file__read(const char *path, char **out);
const char *watch_file__explain(int err);

#endif
