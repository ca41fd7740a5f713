/* collapsed.h - one line per stack, "thread;root;...;leaf COUNT", sorted. */
#ifndef LOCKSTEP_COLLAPSED_H
#define LOCKSTEP_COLLAPSED_H

#include "collector/analysis/profile.h"

/* With a `base`, each line has its count there and then in `profile`. Returns 0 or -ENOMEM. */
int collapsed__write(const struct profile *profile, const struct profile *base, FILE *out);

#endif
