/* programs.h - finds programs and the library. Each returns 0 or -errno. */
#ifndef LOCKSTEP_PROGRAMS_H
#define LOCKSTEP_PROGRAMS_H

#include <limits.h>

/* As a shell would: -ENOENT if there is none, -EACCES if it cannot be run. */
int programs__find(const char *name, char path[PATH_MAX]);
/* One of our own: beside this program, or else on PATH. Logs its failure. */
int programs__find_ours(const char *name, char path[PATH_MAX]);
/* liblockstep.so, as an absolute path: near this program or the agent. */
int programs__find_library(char path[PATH_MAX]);

#endif
