#include "agent/pods/container.h"

#include <stdbool.h>
#include <string.h>

#define HEX "0123456789abcdef"
#define STATIC_POD_UID_LENGTH 32 /* a hash of its file */

static bool ends_in(const char *rest, const char *suffix)
{
	return !*rest || !strcmp(rest, suffix);
}

/* "podUID", or "kubepods-burstable-podUID.slice" with '_' for each '-' of the uid. */
static bool read_pod(const char *part, char *uid)
{
	const char *dash = strrchr(part, '-');
	size_t length;

	if (strstr(part, "kubepods") && dash)
		part = dash + 1;
	if (strncmp(part, "pod", strlen("pod")) != 0)
		return false;
	part += strlen("pod");
	length = strspn(part, HEX "-_");
	if ((length != POD_UID_LENGTH && length != STATIC_POD_UID_LENGTH) ||
	    !ends_in(part + length, ".slice"))
		return false;
	for (size_t i = 0; i < length; i++)
		uid[i] = (char)(part[i] == '_' ? '-' : part[i]);
	return true;
}

/* "ID", or "RUNTIME-ID.scope". CRI-O's monitor is beside the container, not in it. */
static void read_id(const char *part, char *id)
{
	const char *dash = strrchr(part, '-'), *start = dash ? dash + 1 : part;

	if (strspn(start, HEX) == CONTAINER_ID_LENGTH && !strstr(part, "conmon") &&
	    ends_in(start + CONTAINER_ID_LENGTH, ".scope"))
		memcpy(id, start, CONTAINER_ID_LENGTH);
}

/* The outermost pod counts, since a container may be allowed to name the cgroups below its own. */
static bool read_path(char *path, struct container *out)
{
	for (const char *part; (part = strsep(&path, "/"));) {
		if (read_pod(part, out->pod_uid)) {
			read_id(strsep(&path, "/") ?: "", out->id);
			return true;
		}
	}
	return false;
}

struct container container__find(char *cgroups)
{
	struct container found = { 0 };

	while (cgroups && !read_path(strsep(&cgroups, "\n"), &found))
		continue;
	return found;
}
