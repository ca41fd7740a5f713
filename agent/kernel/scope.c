#include "agent/kernel/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/log.h"
#include "common/units.h"

int scope__add_cgroup(struct scope *scope, const char *path)
{
	struct statfs filesystem;
	struct stat status;

	if (scope->cgroups.count == SCOPE_MAX_ROOTS) {
		log_error("more than %d --cgroup flags; name a common parent", SCOPE_MAX_ROOTS);
		return -EINVAL;
	}
	if (stat(path, &status) || statfs(path, &filesystem)) {
		int err = -errno;

		log_error("--cgroup %s: %s; give an existing folder of the cgroup v2 hierarchy",
			  path, strerror(-err));
		return err;
	}
	if (filesystem.f_type != CGROUP2_SUPER_MAGIC || !S_ISDIR(status.st_mode)) {
		log_error("--cgroup %s is not a cgroup v2 folder; `findmnt -t cgroup2` shows where "
			  "they are, and --pid works without them",
			  path);
		return -EINVAL;
	}
	return vector__push(&scope->cgroups, (struct scope_cgroup){ path, status.st_ino });
}

/* A cgroup's id is its folder's inode number, in every cgroup namespace. */
uint64_t scope__cgroup_id(const char *path)
{
	struct statfs filesystem;
	struct stat status;

	if (stat(path, &status) || statfs(path, &filesystem) ||
	    filesystem.f_type != CGROUP2_SUPER_MAGIC)
		return 0;
	return status.st_ino;
}

int scope__add_pid(struct scope *scope, const char *text)
{
	int64_t pid;
	int fd;

	if (units__parse_integer(text, &pid) || pid <= 0 || pid > INT32_MAX) {
		log_error("--pid takes a process id, not '%s'", text);
		return -EINVAL;
	}
	if (scope->pids.count == SCOPE_MAX_ROOTS) {
		log_error("more than %d --pid flags; name a common ancestor", SCOPE_MAX_ROOTS);
		return -EINVAL;
	}
	fd = pidfd_open((pid_t)pid, 0);
	if (fd >= 0) {
		close(fd);
	} else if (errno == ESRCH || errno == EINVAL || errno == ENOENT) {
		log_error("--pid %s: no such process; give the id of a running process, not of a "
			  "thread, as the agent's PID namespace sees it",
			  text);
		return -ESRCH;
	}
	return vector__push(&scope->pids, (uint32_t)pid);
}

bool scope__is_empty(const struct scope *scope)
{
	return !scope->all && !scope->cgroups.count && !scope->pids.count;
}

void scope__release(struct scope *scope)
{
	vector__free(&scope->cgroups);
	vector__free(&scope->pids);
}
