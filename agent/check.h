/* check.h - what this machine supports. It attaches to nothing and changes nothing. */
#ifndef LOCKSTEP_CHECK_H
#define LOCKSTEP_CHECK_H

#include <stdbool.h>
#include <stdio.h>

/* Both return 0, or -ENOTSUP if the agent cannot run here. */

/* Prints a line for each feature, with the remedy for each that is missing. */
int check__report(FILE *out);
/* Logs the first thing that the agent needs and lacks, with the remedy. */
int check__require(void);

/* Whether a kernel, by its `uname -r` and `-v`, has the hardened-usercopy deadlock. */
bool check__may_deadlock(const char *release, const char *version);

#endif
