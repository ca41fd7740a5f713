#include "agent/python/forecast.h"

#include <elf.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/stacks/object.h"
#include "common/macros.h"

#define PAGE_BYTES 4096ULL
#define MAPPING_DISTANCE (1ULL << 40)
#define MAX_DYNAMIC_ENTRIES 1024
#define SYSTEM_FOLDERS "/usr/local/lib:/usr/lib64:/usr/lib"

/* `origin` is what $ORIGIN stands for. `folders` may be NULL. */
static bool search(const char *folders, const char *origin, const char *name, char path[PATH_MAX])
{
	while (folders && *folders) {
		int length = (int)strcspn(folders, ":");
		int skip = *folders == '$' ? (int)strcspn(folders, "/:") : 0;

		if (snprintf(path, PATH_MAX, "%s%.*s/%s", skip ? origin : "", length - skip,
			     folders + skip, name) < PATH_MAX &&
		    !access(path, R_OK))
			return true;
		folders += length + (folders[length] == ':');
	}
	return false;
}

/* Replaces the path of a script with its interpreter's. */
static void follow_script(char path[PATH_MAX])
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char line[256] = "", *rest, *word;

	if (fd < 0)
		return;
	if (read(fd, line, sizeof(line) - 1) < 2 || strncmp(line, "#!", 2) != 0)
		line[2] = '\0';
	close(fd);
	*strchrnul(line, '\n') = '\0';
	word = strtok_r(line + 2, " \t", &rest);
	if (!word)
		return;
	snprintf(path, PATH_MAX, "%s", word);
	if (strcmp(word, "/usr/bin/env") != 0)
		return;
	while ((word = strtok_r(NULL, " \t", &rest)) && *word == '-')
		;
	if (word)
		search(getenv("PATH"), "", word, path);
}

static bool find_code_segment(int fd, Elf64_Phdr *segment)
{
	Elf64_Ehdr header;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	for (size_t i = 0; i < header.e_phnum; i++) {
		off_t offset = (off_t)(header.e_phoff + i * sizeof(*segment));

		if (pread(fd, segment, sizeof(*segment), offset) != sizeof(*segment))
			return false;
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
			return true;
	}
	return false;
}

/* Makes `path` free of links. The space owns the result, which may be NULL. */
static struct object *map_code(struct address_space *space, char path[PATH_MAX])
{
	const struct mapping *mapping = NULL;
	char real_path[PATH_MAX];
	Elf64_Phdr segment;
	struct stat file;
	int fd =
		realpath(path, real_path) ? open(real_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

	if (fd < 0)
		return NULL;
	memcpy(path, real_path, sizeof(real_path));
	if (!fstat(fd, &file) && find_code_segment(fd, &segment)) {
		uint64_t start = (address_space__count(space) + 1) * MAPPING_DISTANCE;
		struct mapping wanted = {
			.start = start,
			.end = start + segment.p_offset % PAGE_BYTES + segment.p_filesz,
			.offset = segment.p_offset - segment.p_offset % PAGE_BYTES,
			.device = file.st_dev,
			.inode = file.st_ino,
			.path = path,
		};

		mapping = address_space__add(space, &wanted);
	}
	close(fd);
	return mapping ? mapping->object : NULL;
}

/* The first string in the dynamic section with this tag that starts with `prefix`, or "". */
static const char *dynamic_string(struct object *object, int64_t tag, const char *prefix,
				  char text[PATH_MAX])
{
	struct symbol dynamic, strings;
	Elf64_Dyn entry;

	if (object__find_section(object, ".dynamic", &dynamic) ||
	    object__find_section(object, ".dynstr", &strings))
		return "";
	for (size_t i = 0; i < MIN(dynamic.size / sizeof(entry), MAX_DYNAMIC_ENTRIES); i++) {
		size_t bytes;

		if (object__read(object, dynamic.address + i * sizeof(entry), &entry,
				 sizeof(entry)) ||
		    entry.d_tag != tag || entry.d_un.d_val >= strings.size)
			continue;
		bytes = MIN(strings.size - entry.d_un.d_val, PATH_MAX - 1);
		text[bytes] = '\0';
		if (!object__read(object, strings.address + entry.d_un.d_val, text, bytes) &&
		    !strncmp(text, prefix, strlen(prefix)))
			return text;
	}
	return "";
}

void forecast__map(struct address_space *space, const char *program)
{
	char path[PATH_MAX], library[PATH_MAX], name[PATH_MAX], folders[PATH_MAX];
	struct object *object;
	const char *origin;

	snprintf(path, sizeof(path), "%s", program);
	follow_script(path);
	object = map_code(space, path);
	if (!object || !*dynamic_string(object, DT_NEEDED, "libpython", name))
		return;
	origin = dirname(path);
	if (search(dynamic_string(object, DT_RPATH, "", folders), origin, name, library) ||
	    search(getenv("LD_LIBRARY_PATH"), origin, name, library) ||
	    search(dynamic_string(object, DT_RUNPATH, "", folders), origin, name, library) ||
	    search(SYSTEM_FOLDERS, origin, name, library))
		map_code(space, library);
}
