/* kernels.h - how long each kernel takes on each rank, from a GPU profile's histograms. */
#ifndef LOCKSTEP_KERNELS_H
#define LOCKSTEP_KERNELS_H

#include "collector/export/profile/text.h"

#define KERNELS_VERSION 1

/* The limit counts kernels, each with all its ranks. */
void kernels__write_text(const struct profile *profile, struct text_limit limit, FILE *out);
/* Every kernel, with its buckets. Returns 0 or -ENOMEM. */
int kernels__write_json(const struct profile *profile, FILE *out);

#endif
