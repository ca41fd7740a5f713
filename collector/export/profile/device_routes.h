/* device_routes.h - /api/v1/devices, with the table that the CLI shares. */
#ifndef LOCKSTEP_DEVICE_ROUTES_H
#define LOCKSTEP_DEVICE_ROUTES_H

#include "collector/api/api.h"

extern const struct option_row device_filter_rows[]; /* for a struct profile_filter */

int api__devices(struct api_call *call);

#endif
