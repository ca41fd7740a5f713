/*
 * workload.h - the command of `lockstep run`. It shares our process group, terminal and
 * descriptors, so a shell's job control treats the two as one. If we are killed, so are it and its
 * descendants.
 */
#ifndef LOCKSTEP_RUN_WORKLOAD_H
#define LOCKSTEP_RUN_WORKLOAD_H

#include <stdbool.h>
#include <sys/types.h>

struct workload {
	pid_t pid;
	int gate_fd;
};

/* Forks a process that waits just before exec, so that the agent can watch it from there. */
int workload__prepare(struct workload *workload, char **argv, bool ignore_sigchld);
/* Ends a prepared process without running the command. */
void workload__cancel(struct workload *workload);
/*
 * Lets it go, and passes signals on until it ends. Returns its wait status. Signals stay blocked
 * afterwards, so that an impatient Ctrl-C cannot lose the profile.
 */
int workload__run(struct workload *workload);

/* Explains -errno from a search or an exec, and returns a shell's status for it: 126 or 127. */
int workload__explain(const char *name, int err);
/* Returns the exit status in a wait status, or ends this process by the same signal. */
int workload__mirror(int wait_status);

#endif
