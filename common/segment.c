#include "common/segment.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/log.h"

#define NUMBER_DIGITS 16

/* The agent is root, while the collector that deletes its segments may be the folder's owner. */
static void inherit_owner(int fd, int parent_fd)
{
	struct stat parent;

	if (geteuid() == 0 && !fstat(parent_fd, &parent) &&
	    fchown(fd, parent.st_uid, parent.st_gid))
		log_debug("spool: cannot set a file's owner: %s", strerror(errno));
}

static int make_dirs(const char *dir)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/", dir) >= (int)sizeof(path))
		return -ENAMETOOLONG;
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdir(path, 0755) && errno != EEXIST)
			return -errno;
		*slash = '/';
	}
	return 0;
}

static int open_spool_dir(const char *data_dir)
{
	int err = make_dirs(data_dir), parent_fd, fd;
	bool created;

	if (err)
		return err;
	parent_fd = open(data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (parent_fd < 0)
		return -errno;
	created = !mkdirat(parent_fd, "spool", 0700);
	if (created || errno == EEXIST)
		fd = openat(parent_fd, "spool", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	else
		fd = -1;
	if (fd < 0)
		fd = -errno;
	else if (created)
		inherit_owner(fd, parent_fd);
	close(parent_fd);
	return fd;
}

int segment__open_dir(const char *data_dir)
{
	int fd = open_spool_dir(data_dir);

	if (fd < 0)
		log_error("cannot use %s/spool: %s; give a writable folder with --data", data_dir,
			  strerror(-fd));
	return fd;
}

int segment__open_file(int dir_fd, const char *name, int flags)
{
	int fd = openat(dir_fd, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	struct stat file;

	if (fd < 0)
		return -errno;
	if (fstat(fd, &file) || !S_ISREG(file.st_mode) ||
	    ((flags & O_CREAT) && file.st_nlink > 1)) {
		close(fd);
		return -EINVAL;
	}
	if (flags & O_CREAT)
		inherit_owner(fd, dir_fd);
	return fd;
}

const char *segment__name(uint64_t number, char name[SEGMENT_NAME_BYTES])
{
	snprintf(name, SEGMENT_NAME_BYTES, "%0*" PRIx64 ".seg", NUMBER_DIGITS, number);
	return name;
}

static int by_number(const void *a, const void *b)
{
	return COMPARE(((const struct segment *)a)->number, ((const struct segment *)b)->number);
}

static int add_segment(int dir_fd, const char *name, struct segment_list *list)
{
	struct stat file;

	if (strspn(name, "0123456789abcdef") != NUMBER_DIGITS ||
	    strcmp(name + NUMBER_DIGITS, ".seg") != 0)
		return 0;
	if (fstatat(dir_fd, name, &file, AT_SYMLINK_NOFOLLOW) || !S_ISREG(file.st_mode))
		return 0;
	return vector__push(list, (struct segment){ strtoull(name, NULL, 16), file.st_size });
}

int segment__list(int dir_fd, struct segment_list *list)
{
	struct dirent **names;
	int count = scandirat(dir_fd, ".", &names, NULL, NULL), err = 0;

	if (count < 0)
		return -errno;
	list->count = 0;
	for (int i = 0; i < count; i++) {
		if (!err)
			err = add_segment(dir_fd, names[i]->d_name, list);
		free(names[i]);
	}
	free(names);
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), by_number);
	return err;
}

bool segment__has_our_header(int fd)
{
	struct segment_header header;

	return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
	       !memcmp(header.magic, SEGMENT_MAGIC, sizeof(header.magic)) &&
	       header.version == SEGMENT_VERSION;
}

uint32_t segment__header_check(const struct entry_header *header, struct spool_position start)
{
	return XXH3_64bits_withSeed(header, offsetof(struct entry_header, header_check),
				    start.segment ^ start.offset);
}

uint64_t segment__body_check(const char *key, size_t key_bytes, const void *data, size_t bytes)
{
	return XXH3_64bits_withSeed(data, bytes, XXH3_64bits(key, key_bytes));
}
