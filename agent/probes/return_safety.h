/* return_safety.h - whether a return probe can harm a process on this kernel. */
#ifndef LOCKSTEP_RETURN_SAFETY_H
#define LOCKSTEP_RETURN_SAFETY_H

#include <stdbool.h>

/*
 * From Linux 6.11 a probed function returns through a system call. Until that was exempted from
 * seccomp, a container's filter refused it and the process crashed. The first call forks a child.
 */
bool return_probes__are_safe(void);

#endif
