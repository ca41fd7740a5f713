/*
 * rank_stream.h - the files of many ranks as one reply, so that their clocks are solved once and no
 * file has to be held to learn its size. After the line "lockstep-ranks 1", each file is a line
 * "rank N", any number of lines "data BYTES" each followed by that many bytes, and a line "end 0".
 */
#ifndef LOCKSTEP_RANK_STREAM_H
#define LOCKSTEP_RANK_STREAM_H

#include <stdint.h>
#include <stdio.h>

void rank_stream__begin(FILE *out);
/* One rank's file. fclose() ends it and leaves `out` open. NULL when out of memory. */
FILE *rank_stream__open_file(FILE *out, int32_t rank);

/* Each returns 0 or -errno. */
struct rank_stream_sink {
	int (*open)(int32_t rank, void *context);
	int (*write)(const char *data, size_t count, void *context);
	int (*close)(void *context);
	void *context;
};

/*
 * A stream that splits what is written to it. Writing fails with the sink's error, or with EBADMSG,
 * as does fclose() in the middle of a file. NULL when out of memory.
 */
FILE *rank_stream__split(struct rank_stream_sink sink);

#endif
