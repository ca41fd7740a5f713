/*
 * service.h - the agent or the collector of one `lockstep run`. It has a session of its own, so
 * the terminal's signals miss it, and it gets SIGTERM if we die.
 */
#ifndef LOCKSTEP_RUN_SERVICE_H
#define LOCKSTEP_RUN_SERVICE_H

#include <sys/types.h>

struct service {
	const char *name; /* of the program */
	pid_t pid;        /* 0 unless it runs */
};

/*
 * Starts it with `arguments`, which end in NULL, and waits until it is ready. It keeps `lock_fd`
 * open for as long as it lives. Returns 0, or -errno once the cause is on standard error.
 */
int service__start(struct service *service, const char *const *arguments, int lock_fd);
/* Lets it finish its work, and warns if it did not end well. Does nothing unless it was started. */
void service__stop(struct service *service);

#endif
