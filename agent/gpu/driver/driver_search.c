#include "agent/gpu/driver/driver_search.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/gpu/driver/probe_table.h"
#include "agent/stacks/root.h"
#include "common/macros.h"

#define DRIVER_NAME "libcuda.so.1"
#define SYSTEM_FOLDERS "/usr/lib64:/usr/lib:/lib64:/lib"
#define MAX_LIST_BYTES (1 << 20)
#define MAX_CANDIDATES 64
#define MAX_DYNAMIC_ENTRIES 1024
#define PAGE_BYTES 4096

/* Returns an fd or -errno. */
static int open_in_root(uint32_t pid, const char *path)
{
	struct root *root = root__new(pid);
	int fd = root__open(root, path);

	root__drop(root);
	return fd;
}

/* Shares the object with processes that map the file later. The caller drops *out. */
static int open_object(const struct driver_search *search, const char *path, struct object **out)
{
	struct mapping wanted = { .start = PAGE_BYTES, .path = path };
	const struct mapping *mapping;
	struct address_space *space;
	struct stat status = {};
	int fd = open_in_root(search->pid, path);

	if (fd < 0)
		return fd;
	if (fstat(fd, &status))
		status.st_size = 0;
	close(fd);
	wanted.end = wanted.start + status.st_size;
	wanted.device = status.st_dev;
	wanted.inode = status.st_ino;
	space = address_space__new(search->stacks, search->pid);
	mapping = space ? address_space__add(space, &wanted) : NULL;
	*out = mapping ? mapping->object : NULL;
	if (*out)
		object__hold(*out);
	address_space__free(space);
	return *out ? 0 : -ENOEXEC;
}

static void try_path(const struct driver_search *search, const char *path)
{
	struct object *object = NULL;

	if (open_object(search, path, &object))
		return;
	search->found(search->context, object);
	object__drop(object);
}

/* Cuts `list` up. `origin` is what $ORIGIN stands for. */
static void try_folders(const struct driver_search *search, char *list, const char *origin)
{
	char path[PATH_MAX], working[PATH_MAX] = "";

	snprintf(path, sizeof(path), "/proc/%u/cwd", search->pid);
	if (readlink(path, working, sizeof(working) - 1) < 0)
		working[0] = '\0';
	for (int i = 0; list && i < MAX_CANDIDATES; i++) {
		const char *folder = strsep(&list, ":");
		const char *base = folder[0] == '/' ? "" : working;

		if (!strncmp(folder, "$ORIGIN", strlen("$ORIGIN")) ||
		    !strncmp(folder, "${ORIGIN}", strlen("${ORIGIN}"))) {
			folder = strchrnul(folder, '/');
			base = origin;
		}
		snprintf(path, sizeof(path), "%s%s%s/" DRIVER_NAME, base,
			 folder[0] == '/' ? "" : "/", folder);
		try_path(search, path);
	}
}

/* Calls `visit` for each string of a file in which NULs end them. Closes fd, if it is one. */
static void each_string(const struct driver_search *search, int fd,
			bool (*visit)(const struct driver_search *search, char *string))
{
	char *text = fd < 0 ? NULL : malloc(MAX_LIST_BYTES + 1);
	ssize_t bytes = text ? read(fd, text, MAX_LIST_BYTES) : 0;
	int tried = 0;

	if (bytes > 0)
		text[bytes] = '\0';
	for (ssize_t at = 0; at < bytes && tried < MAX_CANDIDATES;) {
		char *string = text + at;

		at += (ssize_t)strlen(string) + 1;
		tried += visit(search, string);
	}
	free(text);
	if (fd >= 0)
		close(fd);
}

static bool visit_variable(const struct driver_search *search, char *variable)
{
	static const char name[] = "LD_LIBRARY_PATH=";

	if (strncmp(variable, name, strlen(name)) != 0)
		return false;
	try_folders(search, variable + strlen(name), "");
	return true;
}

/* Every version of the cache's format keeps whole paths as C strings. */
static bool visit_cached_path(const struct driver_search *search, char *path)
{
	if (path[0] != '/' || strcmp(strrchr(path, '/'), "/" DRIVER_NAME) != 0)
		return false;
	try_path(search, path);
	return true;
}

void driver_search__loader_paths(const struct driver_search *search)
{
	char path[32], folders[] = SYSTEM_FOLDERS;

	snprintf(path, sizeof(path), "/proc/%u/environ", search->pid);
	each_string(search, open(path, O_RDONLY | O_CLOEXEC), visit_variable);
	each_string(search, open_in_root(search->pid, "/etc/ld.so.cache"), visit_cached_path);
	try_folders(search, folders, "");
}

static void try_runpath(const struct driver_search *search, struct object *object,
			const char *origin)
{
	struct symbol dynamic, strings;
	Elf64_Dyn entry;

	if (object__find_section(object, ".dynamic", &dynamic) ||
	    object__find_section(object, ".dynstr", &strings))
		return;
	for (size_t i = 0; i < MIN(dynamic.size / sizeof(entry), MAX_DYNAMIC_ENTRIES); i++) {
		char list[PATH_MAX] = "";

		if (object__read(object, dynamic.address + i * sizeof(entry), &entry,
				 sizeof(entry)))
			return;
		if ((entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH) &&
		    entry.d_un.d_val < strings.size &&
		    !object__read(object, strings.address + entry.d_un.d_val, list,
				  MIN(strings.size - entry.d_un.d_val, sizeof(list) - 1)))
			try_folders(search, list, origin);
	}
}

int driver_search__file(const struct driver_search *search, const char *path)
{
	struct object *object = NULL;
	char real_path[PATH_MAX];
	int err;

	if (!realpath(path, real_path))
		return -errno;
	err = open_object(search, real_path, &object);
	if (err)
		return err;
	if (probe_table__library(object__name(object)) == PROBE_DRIVER)
		search->found(search->context, object);
	else
		try_runpath(search, object, dirname(real_path));
	object__drop(object);
	return 0;
}
