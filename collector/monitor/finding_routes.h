/* finding_routes.h - the route that lists the stored findings. */
#ifndef LOCKSTEP_MONITOR_FINDING_ROUTES_H
#define LOCKSTEP_MONITOR_FINDING_ROUTES_H

#include "collector/api/api.h"

int api__findings(struct api_call *call);

#endif
