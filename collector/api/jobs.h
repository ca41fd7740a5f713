/* jobs.h - the routes that say what the store holds. */
#ifndef LOCKSTEP_API_JOBS_H
#define LOCKSTEP_API_JOBS_H

#include "collector/api/api.h"

int api__jobs(struct api_call *call);
int api__job(struct api_call *call);
int api__health(struct api_call *call);

#endif
