/* jobs.h - the routes that say what the store holds. */
#ifndef LOCKSTEP_API_JOBS_H
#define LOCKSTEP_API_JOBS_H

#include "collector/api/api.h"

int api__jobs(struct api_call *call);
int api__job(struct api_call *call);
int api__health(struct api_call *call);

/* The `losses` of a job, for other routes. NULL when out of memory. */
json_t *api__describe_losses(const struct store_losses *losses);

#endif
