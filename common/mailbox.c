#include "common/mailbox.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/request.h"

struct mailbox {
	int dir_fd, watch_fd;
};

/* Returns the folder's descriptor, making the folder if need be. */
static int open_folder(const char *data_dir, char path[PATH_MAX])
{
	int fd;

	if (snprintf(path, PATH_MAX, "%s/control", data_dir) >= PATH_MAX)
		return -ENAMETOOLONG;
	if (mkdir(path, 0700) && errno != EEXIST)
		return -errno;
	fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int mailbox__post(const char *data_dir, const void *text, size_t bytes)
{
	char path[PATH_MAX], draft[64], name[64];
	int dir_fd = open_folder(data_dir, path), fd, err = 0;

	if (dir_fd < 0)
		return dir_fd;
	snprintf(name, sizeof(name), "%020" PRIu64 "-%d.json", clock__unix_ns(), gettid());
	snprintf(draft, sizeof(draft), "%s.part", name);
	/* The folder keeps others out, and its owner must be able to read what root posts. */
	fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	errno = fd < 0 ? errno : ENOSPC; /* what a short write means */
	if (fd < 0 || write(fd, text, bytes) != (ssize_t)bytes ||
	    renameat(dir_fd, draft, dir_fd, name)) {
		err = -errno;
		unlinkat(dir_fd, draft, 0);
	}
	if (fd >= 0)
		close(fd);
	close(dir_fd);
	return err;
}

int mailbox__open(const char *data_dir, struct mailbox **out)
{
	struct mailbox *mailbox = malloc(sizeof(*mailbox));
	char path[PATH_MAX];
	int err;

	if (!mailbox)
		return -ENOMEM;
	mailbox->dir_fd = open_folder(data_dir, path);
	mailbox->watch_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (mailbox->dir_fd < 0 || mailbox->watch_fd < 0 ||
	    inotify_add_watch(mailbox->watch_fd, path, IN_MOVED_TO | IN_CLOSE_WRITE) < 0) {
		err = mailbox->dir_fd < 0 ? mailbox->dir_fd : -errno;
		mailbox__free(mailbox);
		return err;
	}
	*out = mailbox;
	return 0;
}

void mailbox__free(struct mailbox *mailbox)
{
	if (!mailbox)
		return;
	if (mailbox->dir_fd >= 0)
		close(mailbox->dir_fd);
	if (mailbox->watch_fd >= 0)
		close(mailbox->watch_fd);
	free(mailbox);
}

int mailbox__fd(const struct mailbox *mailbox)
{
	return mailbox->watch_fd;
}

static int is_request(const struct dirent *entry)
{
	return !fnmatch("*.json", entry->d_name, FNM_PERIOD);
}

static void take_one(int dir_fd, const char *name, request_receiver receive, void *context)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	/* One byte more than is allowed, so that the receiver sees that it is too long. */
	char *text = malloc(REQUEST_MAX_BYTES + 1);
	ssize_t bytes = -1;
	struct stat st;

	if (text && fd >= 0 && !fstat(fd, &st) && S_ISREG(st.st_mode))
		bytes = read(fd, text, REQUEST_MAX_BYTES + 1);
	if (fd >= 0)
		close(fd);
	/* An empty file is one that is about to be written. */
	if (bytes)
		unlinkat(dir_fd, name, 0);
	if (bytes > 0)
		receive(context, text, (size_t)bytes,
			(uint64_t)st.st_mtim.tv_sec * NS_PER_S + (uint64_t)st.st_mtim.tv_nsec);
	free(text);
}

void mailbox__take(struct mailbox *mailbox, request_receiver receive, void *context)
{
	char events[sizeof(struct inotify_event) + NAME_MAX + 1];
	struct dirent **entries;
	int count;

	while (read(mailbox->watch_fd, events, sizeof(events)) > 0)
		;
	count = scandirat(mailbox->dir_fd, ".", &entries, is_request, alphasort);
	for (int i = 0; i < count; i++) {
		take_one(mailbox->dir_fd, entries[i]->d_name, receive, context);
		free(entries[i]);
	}
	if (count >= 0)
		free(entries);
}
