#include "collector/cli/programs.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"

#define SELF "/proc/self/exe"

static int check_runnable(const char *path)
{
	struct stat info;

	if (stat(path, &info))
		return -ENOENT;
	return S_ISREG(info.st_mode) && !eaccess(path, X_OK) ? 0 : -EACCES;
}

int programs__find(const char *name, char path[PATH_MAX])
{
	const char *dir = getenv("PATH") ?: "/bin:/usr/bin";
	int result = -ENOENT;

	if (!*name || strchr(name, '/')) {
		snprintf(path, PATH_MAX, "%s", name);
		return check_runnable(path);
	}
	for (;; dir++) {
		int length = (int)strcspn(dir, ":"), err;

		snprintf(path, PATH_MAX, "%.*s%s/%s", length, dir, length ? "" : ".", name);
		err = check_runnable(path);
		if (err != -ENOENT)
			result = err;
		dir += length;
		if (!err || !*dir)
			return result;
	}
}

static int find_beside(const char *program, const char *name, char path[PATH_MAX])
{
	char real[PATH_MAX], guess[PATH_MAX];

	if (!realpath(program, real))
		return -ENOENT;
	snprintf(guess, sizeof(guess), "%s/%s", dirname(real), name);
	return realpath(guess, path) ? 0 : -ENOENT;
}

int programs__find_ours(const char *name, char path[PATH_MAX])
{
	if ((!find_beside(SELF, name, path) && !check_runnable(path)) ||
	    !programs__find(name, path))
		return 0;
	log_error("cannot find %s beside lockstep or on PATH; install the programs together", name);
	return -ENOENT;
}

int programs__find_library(char path[PATH_MAX])
{
	static const char *const places[] = { "../lib/liblockstep.so",
					      "../lib/lockstep/liblockstep.so", "liblockstep.so" };
	char agent[PATH_MAX];
	int no_agent = programs__find("lockstep-agent", agent);

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (!find_beside(SELF, places[i], path))
			return 0;
	for (size_t i = 0; i < ARRAY_SIZE(places) && !no_agent; i++)
		if (!find_beside(agent, places[i], path))
			return 0;
	return -ENOENT;
}
