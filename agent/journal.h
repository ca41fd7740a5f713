/* journal.h - what a restarted agent must know, each part as DIR/NAME.json. */
#ifndef LOCKSTEP_JOURNAL_H
#define LOCKSTEP_JOURNAL_H

#include <jansson.h>

/* The caller releases the result, which is NULL if there is none. Both log their failures. */
json_t *journal__load(const char *data_dir, const char *name);
void journal__save(const char *data_dir, const char *name, const json_t *content);

#endif
