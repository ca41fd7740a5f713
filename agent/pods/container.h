/* container.h - finds the pod and the container in a process's cgroup paths. No I/O. */
#ifndef LOCKSTEP_CONTAINER_H
#define LOCKSTEP_CONTAINER_H

#define POD_UID_LENGTH 36
#define CONTAINER_ID_LENGTH 64

struct container {
	char pod_uid[POD_UID_LENGTH + 1]; /* "" outside a pod */
	char id[CONTAINER_ID_LENGTH + 1]; /* "" if the path has none */
};

/*
 * Takes the text of /proc/PID/cgroup, and changes it. It knows the cgroupfs and systemd drivers,
 * cgroup v1 and v2, and the relative paths that a cgroup namespace shows.
 */
struct container container__find(char *cgroups);

#endif
