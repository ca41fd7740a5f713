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

/* The last id on the NSpid line is the one in the process's own namespace. */
static void parse_status(char *text, struct process_facts *out)
{
	char *line = strstr(text, "\nNSpid:"), *last;

	if (!line)
		return;
	*strchrnul(line + 1, '\n') = '\0';
	last = strrchr(line, '\t');
	if (last)
		out->namespace_pid = (uint32_t)strtoul(last, NULL, 10);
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
	out->namespace_pid = pid;
	if (!err && !procfs__read(pid, "status", MAX_FILE_BYTES, &text, &bytes)) {
		parse_status(text, out);
		free(text);
	}
	return err;
}

int procfs__read_cgroup_name(uint32_t id, char *name, size_t capacity)
{
	char *text, *rest;
	size_t bytes;
	int err = procfs__read(id, "cgroup", MAX_FILE_BYTES, &text, &bytes);

	if (err)
		return err;
	err = -ENOENT;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		const char *slash = strrchr(line, '/');

		/* ".." is an ancestor of the agent's own cgroup namespace. */
		if (strncmp(line, "0::", 3) != 0 || !slash || !slash[1] || !strcmp(slash, "/.."))
			continue;
		snprintf(name, capacity, "%s", slash + 1);
		err = 0;
	}
	free(text);
	return err;
}

int procfs__read_container(uint32_t id, struct container *out)
{
	size_t bytes;
	char *text;
	int err = procfs__read(id, "cgroup", MAX_FILE_BYTES, &text, &bytes);

	if (err)
		return err;
	/* A dead process may show the root instead of where it ran. */
	if (bytes && strstr(text, "pod"))
		*out = container__find(text);
	free(text);
	return 0;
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
