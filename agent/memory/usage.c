#include "agent/memory/usage.h"

#include <dirent.h>
#include <limits.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/macros.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define UNLIMITED (1ULL << 62) /* version 1 writes a larger number for "max" */

uint64_t usage__private_bytes(int statm_fd)
{
	char text[128] = "", *rest;
	uint64_t resident, shared;

	if (pread(statm_fd, text, sizeof(text) - 1, 0) <= 0)
		return 0;
	resident = strtoull(text + strcspn(text, " "), &rest, 10);
	shared = strtoull(rest, NULL, 10);
	return (resident - MIN(resident, shared)) * (uint64_t)getpagesize();
}

/* Reads the start of a small file, or leaves the text empty. */
static void read_text(const char *folder, const char *name, char *text, size_t bytes)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = fopen(path, "re");
	text[file ? fread(text, 1, bytes - 1, file) : 0] = '\0';
	if (file)
		fclose(file);
}

static uint64_t number_after(const char *text, const char *label)
{
	const char *found = strstr(text, label);

	return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

uint64_t usage__map_bytes(void)
{
	static const char folder[] = "/proc/self/fdinfo";
	DIR *listing = opendir(folder);
	uint64_t total = 0;
	char text[512];

	if (!listing)
		return 0;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		uint64_t type;

		read_text(folder, entry->d_name, text, sizeof(text));
		type = number_after(text, "map_type:");
		/* Kernels before 6.4 give a ring no memlock. */
		if (type)
			total += number_after(text, type == BPF_MAP_TYPE_RINGBUF ? "max_entries:"
										 : "memlock:");
	}
	closedir(listing);
	return total;
}

static uint64_t lowest_limit(const char *mount, const char *cgroup, const char *name)
{
	char folder[PATH_MAX], text[32];
	uint64_t lowest = UNLIMITED;

	snprintf(folder, sizeof(folder), "%s%s", mount, cgroup);
	while (strlen(folder) >= strlen(mount)) {
		read_text(folder, name, text, sizeof(text));
		lowest = MIN(lowest, strtoull(text, NULL, 10) ?: UNLIMITED);
		*strrchr(folder, '/') = '\0';
	}
	return lowest;
}

uint64_t usage__cgroup_limit_bytes(void)
{
	static const struct {
		const char *label, *mount, *name;
	} limits[] = {
		{ "\n0::", CGROUP_ROOT, "memory.max" },
		{ "\n0::", CGROUP_ROOT, "memory.high" },
		{ ":memory:", CGROUP_ROOT "/memory", "memory.limit_in_bytes" },
	};
	char text[2 * PATH_MAX] = "\n", cgroup[PATH_MAX];
	uint64_t lowest = UNLIMITED;

	read_text("/proc/self", "cgroup", text + 1, sizeof(text) - 1);
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		const char *path = strstr(text, limits[i].label);
		uint64_t limit;

		if (!path)
			continue;
		path += strlen(limits[i].label);
		snprintf(cgroup, sizeof(cgroup), "%.*s", (int)strcspn(path, "\n"), path);
		limit = lowest_limit(limits[i].mount, cgroup, limits[i].name);
		lowest = MIN(lowest, limit);
	}
	return lowest < UNLIMITED ? lowest : 0;
}
