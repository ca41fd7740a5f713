#include "collector/store/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"

#define LOCK_RETRY_US 10000

static int fail(const char *verb, const char *path)
{
	int err = errno;

	log_error("cannot %s %s: %s; name a directory that you can write with --data", verb, path,
		  strerror(err));
	return -err;
}

int directory__create(const char *dir)
{
	char path[PATH_MAX];

	for (size_t length = 1; length < sizeof(path) && dir[length - 1]; length++) {
		if (dir[length] && dir[length] != '/')
			continue;
		snprintf(path, length + 1, "%s", dir);
		if (mkdir(path, 0777) && errno != EEXIST)
			return fail("create", path);
	}
	return 0;
}

int directory__lock(const char *dir, const char *name, uint64_t wait_ns)
{
	uint64_t deadline_ns = clock__monotonic_ns() + wait_ns;
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0)
		return fail("open", path);
	while (flock(fd, LOCK_EX | LOCK_NB)) {
		if (errno != EWOULDBLOCK || clock__monotonic_ns() >= deadline_ns) {
			int err = errno == EWOULDBLOCK ? -EBUSY : fail("lock", path);

			close(fd);
			return err;
		}
		usleep(LOCK_RETRY_US);
	}
	return fd;
}

int directory__is_locked(const char *dir, const char *name)
{
	char path[PATH_MAX];
	int fd, locked;

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
	locked = flock(fd, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
	close(fd);
	return locked;
}

int directory__publish_url(const char *dir, const char *url)
{
	char path[PATH_MAX], partial[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/collector.url", dir);
	if (!url)
		return unlink(path) && errno != ENOENT ? fail("remove", path) : 0;
	snprintf(partial, sizeof(partial), "%s.partial", path);
	unlink(partial);
	file = fopen(partial, "wxe");
	if (!file)
		return fail("write", partial);
	fprintf(file, "%s\n", url);
	return fclose(file) || rename(partial, path) ? fail("write", path) : 0;
}
