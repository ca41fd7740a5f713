#include "agent/stacks/root.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel gives up a confined lookup when any rename or mount races with a "..". */
#define LOOKUP_ATTEMPTS 8

struct root {
	int fd;
	unsigned int holders;
};

struct root *root__new(uint32_t id)
{
	struct root *root = malloc(sizeof(*root));
	char path[32] = "/";

	if (!root)
		return NULL;
	if (id)
		snprintf(path, sizeof(path), "/proc/%u/root", id);
	root->holders = 1;
	root->fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root->fd < 0) {
		free(root);
		return NULL;
	}
	return root;
}

struct root *root__hold(struct root *root)
{
	if (root)
		root->holders++;
	return root;
}

void root__drop(struct root *root)
{
	if (!root || --root->holders)
		return;
	close(root->fd);
	free(root);
}

int root__reopen(int handle, int access)
{
	struct stat status;
	char path[32];
	int fd = -ENOEXEC;

	if (handle < 0)
		return -errno;
	if (!fstat(handle, &status) && S_ISREG(status.st_mode) && status.st_size > 0) {
		snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
		/* O_NONBLOCK: the owner may hold a lease on it. */
		fd = open(path, access | O_NONBLOCK | O_CLOEXEC);
		if (fd < 0)
			fd = -errno;
	}
	close(handle);
	return fd;
}

int root__open(const struct root *root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int handle, attempts = LOOKUP_ATTEMPTS;

	if (!root)
		return -ESRCH;
	do
		handle = (int)syscall(SYS_openat2, root->fd, path, &how, sizeof(how));
	while (handle < 0 && errno == EAGAIN && --attempts);
	return root__reopen(handle, O_RDONLY);
}

int root__open_link(const char *link)
{
	return root__reopen(open(link, O_PATH | O_CLOEXEC), O_RDONLY);
}
