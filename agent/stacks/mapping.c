/* Finds the very file behind a mapping, whatever has become of its path. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/stacks/internal.h"
#include "common/log.h"

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* Passes fd on if it has the mapping's inode, and where asked, its device. */
static int keep_if_same(int fd, const struct mapping *mapping, bool same_device)
{
	struct stat status;

	if (fd < 0 || (!fstat(fd, &status) && status.st_ino == mapping->inode &&
		       (!same_device || status.st_dev == mapping->device)))
		return fd;
	close(fd);
	return -ESTALE;
}

/* The range may hold another file by now. Overlayfs renumbers inodes, so the path may vouch too. */
static int open_range(const struct address_space *space, const struct mapping *mapping,
		      uint64_t end)
{
	char link[96], target[PATH_MAX];
	ssize_t length;
	int fd;

	snprintf(link, sizeof(link), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, space->live_tid,
		 mapping->start, end);
	fd = keep_if_same(root__open_link(link), mapping, false);
	if (fd != -ESTALE)
		return fd;
	length = readlink(link, target, sizeof(target) - 1);
	target[MAX(length, 0)] = '\0';
	if (!starts_with(target, mapping->path) ||
	    (target[strlen(mapping->path)] && target[strlen(mapping->path)] != ' '))
		return -ESTALE;
	return root__open_link(link);
}

/* The loader may have split the mapping since the kernel reported it. */
static int open_resized_range(const struct address_space *space, const struct mapping *mapping)
{
	const struct dirent *entry;
	int fd = -ENOENT;
	char path[48], *end;
	DIR *directory;

	snprintf(path, sizeof(path), "/proc/%u/map_files", space->live_tid);
	directory = opendir(path);
	if (!directory)
		return -errno;
	while (fd < 0 && (entry = readdir(directory)))
		if (strtoull(entry->d_name, &end, 16) == mapping->start && *end == '-')
			fd = open_range(space, mapping, strtoull(end + 1, NULL, 16));
	closedir(directory);
	return fd;
}

static int open_file(struct address_space *space, const struct mapping *mapping)
{
	int fd = open_range(space, mapping, mapping->end);
	struct root *ours;

	if (fd >= 0 || fd == -ENOEXEC)
		return fd;
	fd = keep_if_same(root__open(space->root, mapping->path), mapping, false);
	if (fd < 0 && address_space__find_thread(space))
		fd = open_resized_range(space, mapping);
	if (fd >= 0)
		return fd;

	/* The process may have gone before we saw its root. */
	ours = root__new(0);
	fd = keep_if_same(root__open(ours, mapping->path), mapping, true);
	root__drop(ours);
	return fd;
}

static bool has_bias(const struct address_space *space, const struct object *object, uint64_t bias)
{
	vector__each(other, &space->mappings)
		if (other->object == object && other->bias == bias)
			return true;
	return false;
}

/*
 * A page of the file can belong to two segments with different addresses. The executable one
 * counts; of two such, the one that agrees with the file's other mappings, or else the first.
 */
static bool find_bias(struct mapping *mapping, const struct address_space *space)
{
	const struct elf_file *file = mapping->object->file;
	bool found = false;

	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];
		uint64_t bias =
			mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
		    segment->p_offset + segment->p_filesz <= mapping->offset ||
		    segment->p_offset >= mapping->offset + (mapping->end - mapping->start))
			continue;
		if (!found || has_bias(space, mapping->object, bias))
			mapping->bias = bias;
		found = true;
	}
	return found;
}

/* Shared memory has a path, but no file that anyone compiled. */
static bool is_memory(const char *path)
{
	return starts_with(path, "/memfd:") || starts_with(path, "/dev/zero") ||
	       starts_with(path, "/SYSV") || starts_with(path, "/anon_hugepage");
}

static enum mapping_kind attach_file(struct mapping *mapping, struct address_space *space)
{
	int err = open_file(space, mapping);

	if (err >= 0)
		err = object__open(space->stacks, err, mapping, space->root, &mapping->object);
	else
		mapping->object = object__recall(space->stacks, mapping);
	if (mapping->object)
		return MAPPING_FILE;
	if (is_memory(mapping->path) || (err == -ENOEXEC && !strstr(mapping->path, ".so")))
		return MAPPING_GENERATED;
	if (err == -EMFILE)
		log_warn_limited("stacks: cannot open %s: too many open files; raise the agent's "
				 "limit (ulimit -n)",
				 mapping->path);
	else
		log_debug("stacks: cannot read %s of process %u: %s", mapping->path, space->pid,
			  strerror(-err));
	return MAPPING_UNREADABLE;
}

void mapping__attach(struct mapping *mapping, struct address_space *space)
{
	const char *path = mapping->path;

	mapping->object = NULL;
	mapping->bias = 0;
	if (!strcmp(path, "[vdso]")) {
		mapping->offset = 0;
		mapping->object = object__vdso(space->stacks);
		mapping->kind = mapping->object ? MAPPING_FILE : MAPPING_KERNEL;
	} else if (starts_with(path, "[uprobes") || !strcmp(path, "[vsyscall]")) {
		mapping->kind = MAPPING_KERNEL;
	} else if (path[0] != '/' || starts_with(path, "//anon")) {
		mapping->kind = MAPPING_GENERATED;
	} else {
		mapping->kind = attach_file(mapping, space);
	}
	if (mapping->object && !find_bias(mapping, space)) {
		object__drop(mapping->object);
		mapping->object = NULL;
		mapping->kind = MAPPING_GENERATED;
	}
}
