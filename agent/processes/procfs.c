#include "agent/processes/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"

#define MAX_FILE_BYTES (16 * 1024)
#define STAT_PARENT_FIELD 4
#define STAT_START_FIELD 22

int procfs__read(uint32_t id, const char *name, size_t max_bytes, char **out, size_t *out_bytes)
{
	size_t bytes = 0;
	char path[64], *data;
	ssize_t got;
	int fd;

	snprintf(path, sizeof(path), "/proc/%u/%s", id, name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -ESRCH;
	data = malloc(max_bytes + 1);
	if (!data) {
		close(fd);
		return -ENOMEM;
	}
	while (bytes < max_bytes && (got = read(fd, data + bytes, max_bytes - bytes)) > 0)
		bytes += (size_t)got;
	close(fd);
	data[bytes] = '\0';
	*out = data;
	*out_bytes = bytes;
	return 0;
}

/* "PID (NAME) STATE PARENT ...", where NAME may hold anything. */
static int parse_stat(char *text, struct process_facts *out)
{
	char *name = strchr(text, '('), *name_end = strrchr(text, ')'), *rest;
	int index = 3;

	if (!name || !name_end || name_end < name)
		return -ESRCH;
	snprintf(out->name, sizeof(out->name), "%.*s", (int)(name_end - name - 1), name + 1);
	for (char *field = strtok_r(name_end + 1, " ", &rest); field;
	     field = strtok_r(NULL, " ", &rest), index++) {
		if (index == STAT_PARENT_FIELD)
			out->parent_pid = (uint32_t)strtoul(field, NULL, 10);
		if (index == STAT_START_FIELD)
			out->start_boottime_ns =
				strtoull(field, NULL, 10) * (NS_PER_S / sysconf(_SC_CLK_TCK));
	}
	return 0;
}

/* The last id on the NSpid line is the one in the thread's own namespace. */
uint32_t procfs__read_own_id(uint32_t pid, uint32_t tid)
{
	char name[32], *text, *line, *last = NULL;
	uint32_t own_id;
	size_t bytes;

	snprintf(name, sizeof(name), "task/%u/status", tid);
	if (procfs__read(pid, name, MAX_FILE_BYTES, &text, &bytes))
		return 0;
	line = strstr(text, "\nNSpid:");
	if (line) {
		*strchrnul(line + 1, '\n') = '\0';
		last = strrchr(line, '\t');
	}
	own_id = last ? (uint32_t)strtoul(last, NULL, 10) : 0;
	free(text);
	return own_id;
}

int procfs__read_facts(uint32_t pid, struct process_facts *out)
{
	size_t bytes;
	char *text;
	int err = procfs__read(pid, "stat", MAX_FILE_BYTES, &text, &bytes);

	if (err)
		return err;
	err = parse_stat(text, out);
	free(text);
	out->namespace_pid = procfs__read_own_id(pid, pid) ?: pid;
	return err;
}

static void find_cgroup_name(const char *text, char name[static NAME_MAX + 1])
{
	const char *line = strncmp(text, "0::", 3) ? strstr(text, "\n0::") : text;
	const char *end = line ? strchrnul(line + 1, '\n') : NULL;
	const char *slash = line ? memrchr(line, '/', (size_t)(end - line)) : NULL;

	if (slash)
		snprintf(name, NAME_MAX + 1, "%.*s", (int)(end - slash - 1), slash + 1);
	if (!strcmp(name, "..")) /* an ancestor of the agent's own cgroup namespace */
		name[0] = '\0';
}

struct process_cgroups procfs__read_cgroups(uint32_t id)
{
	struct process_cgroups found = { 0 };
	size_t bytes;
	char *text;

	if (procfs__read(id, "cgroup", MAX_FILE_BYTES, &text, &bytes))
		return found;
	find_cgroup_name(text, found.name);
	found.container = container__find(text);
	free(text);
	return found;
}

static bool has_memory(uint32_t pid, uint32_t tid)
{
	char path[64], target;

	snprintf(path, sizeof(path), "/proc/%u/task/%u/exe", pid, tid);
	return readlink(path, &target, 1) > 0;
}

int procfs__find_live_thread(uint32_t pid, uint32_t *id)
{
	const struct dirent *entry;
	int err = -ESRCH;
	char path[64];
	DIR *threads;

	if (has_memory(pid, *id))
		return 0;
	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	threads = opendir(path);
	if (!threads)
		return -ESRCH;
	while (err && (entry = readdir(threads))) {
		uint32_t tid = (uint32_t)strtoul(entry->d_name, NULL, 10);

		if (tid && has_memory(pid, tid)) {
			*id = tid;
			err = 0;
		}
	}
	closedir(threads);
	return err;
}
