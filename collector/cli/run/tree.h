/* tree.h - ends a process together with its descendants. */
#ifndef LOCKSTEP_RUN_TREE_H
#define LOCKSTEP_RUN_TREE_H

#include <sys/types.h>

/* Sends each SIGKILL. A process that has been orphaned is no longer a descendant. */
void tree__kill(pid_t root);

#endif
