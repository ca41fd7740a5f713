/* mode_answers.h - what each node has said to a `mode` request. */
#ifndef LOCKSTEP_MODE_ANSWERS_H
#define LOCKSTEP_MODE_ANSWERS_H

#include "collector/api/api.h"

/* Keeps a status of type `mode` for an hour. Returns 0 or -errno. */
int mode_answers__take(struct store *store, const json_t *status, uint64_t now_ns);
/* GET /api/v1/mode?id=ID: the answers so far, by node. */
int api__mode(struct api_call *call);

#endif
