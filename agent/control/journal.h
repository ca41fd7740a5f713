/* journal.h - DIR/captures.json: the captures that have begun here, so that none runs twice. */
#ifndef LOCKSTEP_JOURNAL_H
#define LOCKSTEP_JOURNAL_H

#include <jansson.h>

/* Returns what was last saved, which the caller owns, or NULL. Both warn when they fail. */
json_t *journal__load(const char *data_dir);
void journal__save(const char *data_dir, const json_t *captures);

#endif
