/*
 * witness.h - tells a signal for our process group from one for us alone. The command is in our
 * group, so it has the first kind already, and a second Ctrl-C often means "do not clean up".
 * The kernel does not say which kind a signal is. So an idle process waits in the group, and we ask
 * whether it got the signal too. If we are killed, it ends the command and its descendants.
 */
#ifndef LOCKSTEP_RUN_WITNESS_H
#define LOCKSTEP_RUN_WITNESS_H

#include <stdbool.h>
#include <sys/types.h>

struct witness {
	pid_t pid; /* 0 unless it runs */
	int fd;
};

/* The signals of interest must be blocked. Returns 0 or -errno. */
int witness__start(struct witness *witness, pid_t command);
void witness__stop(struct witness *witness);
/* Whether it has had this signal since the last question about it. */
bool witness__saw(struct witness *witness, int signal_number);

#endif
