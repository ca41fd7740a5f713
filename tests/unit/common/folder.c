#include "tests/unit/common/folder.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/macros.h"

char *folder__new(void)
{
	const char *parent = getenv("TMPDIR");
	char *path;

	if (asprintf(&path, "%s/lockstep-unit-XXXXXX", parent ? parent : "/tmp") < 0 ||
	    !mkdtemp(path))
		abort();
	return path;
}

static int remove_one(const char *path, const struct stat *file UNUSED, int type UNUSED,
		      struct FTW *walk UNUSED)
{
	return remove(path);
}

void folder__free(char *path)
{
	nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS);
	free(path);
}
