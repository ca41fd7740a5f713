/* told.h - collects what a parser says about a file named "f", and checks its request. */
#ifndef LOCKSTEP_TESTS_TOLD_H
#define LOCKSTEP_TESTS_TOLD_H

#include <jansson.h>

#include "collector/cli/complaints.h"

/* One line for each complaint since told__start(). It begins with "warn " or "error ". */
extern char told[];

const struct complaints *told__start(void);
/* That it equals this JSON, written with ' for ", and that an agent would accept it. */
void assert_request(const json_t *request, const char *expected);
json_t *quoted_json(const char *text);

#endif
