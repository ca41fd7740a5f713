/*
 * removal.h - deletes parts of a job, within a transaction. Where there is `bytes`, what is deleted
 * is subtracted from it, for removal__account(). Functions return 0 or -errno.
 */
#ifndef LOCKSTEP_REMOVAL_H
#define LOCKSTEP_REMOVAL_H

#include "collector/store/slots.h"

int removal__summary(struct store *store, const struct slot *slot, int64_t *bytes);
/* A long slot's windows, and the short slots within it. */
int removal__windows(struct store *store, const struct slot *slot, int64_t *bytes);
int removal__add_bytes(struct sql_row *row, void *bytes); /* a sql_visitor that adds column 0 */
int removal__account(struct store *store, int64_t job, int64_t bytes);

/* These do their own accounts, and delete the job with its last message. */
int removal__slot(struct store *store, const struct slot *slot);
int removal__capture(struct store *store, int64_t job, const char *capture);

#endif
