#include "agent/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "common/segment.h"

#define JOURNAL_VERSION 1

/* The agent is root, and the folder may be a user's, so no link is followed and no FIFO blocks. */
static FILE *open_file(const char *path, int flags)
{
	int fd = segment__open_file(AT_FDCWD, path, flags);
	FILE *file = fd < 0 ? NULL : fdopen(fd, flags == O_RDONLY ? "r" : "w");

	if (fd < 0)
		errno = -fd;
	else if (!file)
		close(fd);
	return file;
}

json_t *journal__load(const char *data_dir, const char *name)
{
	json_t *journal = NULL, *content = NULL;
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s.json", data_dir, name);
	file = open_file(path, O_RDONLY);
	if (!file && errno == ENOENT)
		return NULL;
	if (file) {
		journal = json_loadf(file, 0, NULL);
		fclose(file);
	}
	if (json_integer_value(json_object_get(journal, "version")) == JOURNAL_VERSION)
		content = json_incref(json_object_get(journal, name));
	if (!content)
		log_warn("%s is damaged or from a newer release; earlier %s are forgotten", path,
			 name);
	json_decref(journal);
	return content;
}

void journal__save(const char *data_dir, const char *name, const json_t *content)
{
	json_t *journal = json_pack("{s:i, s:O}", "version", JOURNAL_VERSION, name, content);
	char path[PATH_MAX], draft[PATH_MAX];
	bool written;
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s.json", data_dir, name);
	snprintf(draft, sizeof(draft), "%s.part", path);
	unlink(draft);
	file = open_file(draft, O_WRONLY | O_CREAT | O_EXCL);
	written = file && !json_dumpf(journal, file, JSON_COMPACT);
	if ((file && fclose(file)) || !written || rename(draft, path))
		log_warn_limited("cannot write %s: %s", path, strerror(errno));
	json_decref(journal);
}
