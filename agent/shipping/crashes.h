/*
 * crashes.h - tells a run of the agent how many before it died with a window open. The count is the
 * length of DATA/spool/running, a file with no content, so it also works on a full disk.
 */
#ifndef LOCKSTEP_CRASHES_H
#define LOCKSTEP_CRASHES_H

#include <stdint.h>

/* Notes that a run has begun, and returns the crashes that no run has reported yet. */
uint64_t crashes__begin_run(const char *data_dir);
void crashes__note_reported(const char *data_dir);
void crashes__end_run(const char *data_dir);

#endif
