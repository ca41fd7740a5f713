/* capture_routes.h - the routes that send requests and say what became of them. */
#ifndef LOCKSTEP_CAPTURE_ROUTES_H
#define LOCKSTEP_CAPTURE_ROUTES_H

#include "collector/api/api.h"

int api__submit(struct api_call *call);
int api__capture(struct api_call *call);
int api__captures(struct api_call *call);
int api__nodes(struct api_call *call);
/* The trace, with the capture's request, warnings and missed targets in its metadata. */
int api__coordinated_trace(struct api_call *call);
int api__coordinated_rank_traces(struct api_call *call);

#endif
