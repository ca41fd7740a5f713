/* directory.h - the files in a data directory that say who is using it. */
#ifndef LOCKSTEP_DIRECTORY_H
#define LOCKSTEP_DIRECTORY_H

#include <stdint.h>

/* Creates the directory and its parents. Returns 0, or -errno after logging the cause. */
int directory__create(const char *dir);

/*
 * Takes the lock DIR/NAME, waiting up to wait_ns for its holder. Returns a close-on-exec
 * descriptor, and the lock lasts until every copy of it is closed. Or returns -EBUSY, or another
 * -errno after logging the cause.
 */
int directory__lock(const char *dir, const char *name, uint64_t wait_ns);

/* Returns 1 if some process holds that lock, 0 if none does, or -errno. Logs nothing. */
int directory__is_locked(const char *dir, const char *name);

/* Makes DIR/collector.url appear whole, or removes it for NULL. Returns 0 or -errno, logged. */
int directory__publish_url(const char *dir, const char *url);

#endif
