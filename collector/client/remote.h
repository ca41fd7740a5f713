/* remote.h - a collector that is reached over HTTP. One thread per handle. */
#ifndef LOCKSTEP_REMOTE_H
#define LOCKSTEP_REMOTE_H

#include "collector/client/client.h"

struct remote;

/* Returns 0, -EINVAL for wrong usage, or another -errno. Logs its own failure. */
int remote__open(const char *url, const struct client_options *options, struct remote **out);
void remote__free(struct remote *remote); /* accepts NULL */

/* Like api__dispatch(), given `request` and `out`. Only a successful reply reaches `out`. */
void remote__call(struct remote *remote, struct api_call *call);

#endif
