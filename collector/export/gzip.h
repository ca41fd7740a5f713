/* gzip.h - a stream that compresses what is written to it. */
#ifndef LOCKSTEP_GZIP_H
#define LOCKSTEP_GZIP_H

#include <stdio.h>

/* fclose() ends the gzip member and leaves `out` open. NULL when out of memory. */
FILE *gzip__open(FILE *out);

#endif
