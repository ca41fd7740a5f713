#include "collector/cli/watch/file.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "common/log.h"
#include "common/text_file.h"

/* Hashes stand for the text and for the path with its links followed. */
struct version {
	uint64_t text, target, inode, modified_ns;
	int64_t err;
};

struct watch_file {
	const char *path;
	char *text;
	struct version seen, settled;
	struct version readable; /* the last settled one that could be read */
	uint64_t seen_since_ns;
};

int watch_file__read(const char *path, char **out)
{
	struct stat status;

	if (stat(path, &status))
		return -errno;
	return S_ISREG(status.st_mode) ? text_file__read(path, out) : -EINVAL;
}

const char *watch_file__explain(int err)
{
	return err == -EINVAL ? "it is not a regular file" : text_file__explain(err);
}

static struct version look(struct watch_file *file)
{
	char *target = realpath(file->path, NULL);
	struct version version = { .err = target ? 0 : -errno };
	struct stat status;

	free(file->text);
	file->text = NULL;
	if (!target)
		return version;
	/* The read comes first, because opening a file makes NFS refresh its attributes. */
	version.err = watch_file__read(target, &file->text);
	version.target = XXH64(target, strlen(target), 0);
	if (file->text)
		version.text = XXH64(file->text, strlen(file->text), 0);
	if (!stat(target, &status)) {
		version.inode = status.st_ino;
		version.modified_ns = (uint64_t)status.st_mtim.tv_sec * NS_PER_S +
				      (uint64_t)status.st_mtim.tv_nsec;
	}
	free(target);
	return version;
}

struct watch_file *watch_file__new(const char *path)
{
	struct watch_file *file = calloc(1, sizeof(*file));

	if (file) {
		file->path = path;
		file->seen = file->settled = file->readable = look(file);
	}
	return file;
}

void watch_file__free(struct watch_file *file)
{
	if (file)
		free(file->text);
	free(file);
}

static bool same(const struct version *a, const struct version *b)
{
	return !memcmp(a, b, sizeof(*a));
}

const char *watch_file__check(struct watch_file *file, uint64_t now_ns)
{
	struct version now = look(file), before = file->readable;

	if (!same(&now, &file->seen)) {
		file->seen = now;
		file->seen_since_ns = now_ns;
	}
	if (same(&now, &file->settled) || now_ns - file->seen_since_ns < WATCH_FILE_QUIET_NS)
		return NULL;
	file->settled = now;
	if (now.err) {
		log_warn("cannot read %s: %s; waiting for the next save", file->path,
			 watch_file__explain((int)now.err));
		return NULL;
	}
	file->readable = now;
	if (same(&now, &before)) /* it was out of reach for a while */
		return NULL;
	/* Kubernetes moves every file of a ConfigMap when any one of them changes. */
	if (now.target != before.target && now.text == before.text) {
		log_info("%s now links to another file with the same text; that starts nothing",
			 file->path);
		return NULL;
	}
	return file->text;
}
