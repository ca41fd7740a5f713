/* spool_source.h - messages from the spool of an agent that shares the data directory. */
#ifndef LOCKSTEP_SPOOL_SOURCE_H
#define LOCKSTEP_SPOOL_SOURCE_H

#include "collector/ingest/ingest.h"

/* `ingest` must outlive the source. Returns 0, or -errno after logging the cause. */
int spool_source__open(const char *data_dir, const struct ingest *ingest, struct source **out);

#endif
