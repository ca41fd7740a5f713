/*
 * watched_stream.h - shows progress for a reply that is slow to start or long to write: the seconds
 * waited, and then the bytes. Like progress.h, it is silent unless standard error is a terminal.
 */
#ifndef LOCKSTEP_WATCHED_STREAM_H
#define LOCKSTEP_WATCHED_STREAM_H

#include <stdio.h>

/*
 * A stream that writes to `out`, where its errors show, or NULL if no progress is to be shown.
 * Closing it erases the line and leaves `out` open.
 */
FILE *watched_stream__open(FILE *out);

#endif
