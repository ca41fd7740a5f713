#include "agent/shipping/crashes.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "common/segment.h"

#define FILE_NAME "running"

/* Makes the count `runs`, plus what it was if `adds`. Returns what it was. */
static uint64_t set_open_runs(const char *data_dir, off_t runs, bool adds)
{
	int dir_fd = segment__open_dir(data_dir);
	int fd = dir_fd < 0 ? dir_fd : segment__open_file(dir_fd, FILE_NAME, O_WRONLY | O_CREAT);
	off_t before = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);

	if (fd < 0 || before < 0 || ftruncate(fd, runs + (adds ? before : 0)))
		log_warn_limited("cannot keep count of crashes in %s/spool/" FILE_NAME ": %s",
				 data_dir, strerror(fd < 0 ? -fd : errno));
	if (fd >= 0)
		close(fd);
	if (dir_fd >= 0)
		close(dir_fd);
	return before > 0 ? (uint64_t)before : 0;
}

uint64_t crashes__begin_run(const char *data_dir)
{
	return set_open_runs(data_dir, 1, true);
}

void crashes__note_reported(const char *data_dir)
{
	set_open_runs(data_dir, 1, false);
}

void crashes__end_run(const char *data_dir)
{
	set_open_runs(data_dir, 0, false);
}
