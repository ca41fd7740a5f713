#include "collector/cli/run/tree.h"

#include <glob.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "common/clock.h"
#include "common/vector.h"

#define STOP_PATIENCE_MS 1000 /* a process that waits for a device may not stop at all */

struct tree {
	VECTOR(pid_t) pids;
};

static bool is_at_rest(pid_t pid)
{
	char path[32], text[512] = "";
	const char *name_end;
	FILE *stat;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	stat = fopen(path, "re");
	if (!stat)
		return true;
	text[fread(text, 1, sizeof(text) - 1, stat)] = '\0';
	fclose(stat);
	name_end = strrchr(text, ')');
	return !name_end || strchr("TtZX", name_end[2]);
}

/* Once stopped, it neither starts children nor frees their ids for strangers to take. */
static void stop(pid_t pid)
{
	kill(pid, SIGSTOP);
	for (int ms = 0; ms < STOP_PATIENCE_MS && !is_at_rest(pid); ms++)
		nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
}

static void add_children(struct tree *tree, pid_t pid)
{
	char pattern[48], word[16];
	glob_t lists;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/children", pid);
	if (glob(pattern, GLOB_NOSORT, NULL, &lists))
		return;
	for (size_t i = 0; i < lists.gl_pathc; i++) {
		FILE *list = fopen(lists.gl_pathv[i], "re");

		if (!list)
			continue;
		while (fscanf(list, "%15s", word) == 1) {
			pid_t child = (pid_t)strtol(word, NULL, 10);

			if (child > 0 && vector__push(&tree->pids, child))
				kill(child, SIGKILL);
		}
		fclose(list);
	}
	globfree(&lists);
}

void tree__kill(pid_t root)
{
	struct tree tree = { 0 };

	stop(root);
	add_children(&tree, root);
	for (size_t i = 0; i < tree.pids.count; i++) {
		stop(tree.pids.items[i]);
		add_children(&tree, tree.pids.items[i]);
	}
	while (tree.pids.count)
		kill(tree.pids.items[--tree.pids.count], SIGKILL);
	kill(root, SIGKILL);
	vector__free(&tree.pids);
}
