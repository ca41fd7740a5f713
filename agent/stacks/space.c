#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/stacks/internal.h"
#include "agent/stacks/perf_map.h"

#define DELETED " (deleted)"
#define MAX_MAPPINGS 65536 /* the kernel's default limit; unmapping is never reported to us */

static void hold_mapping(const struct mapping *mapping)
{
	pool__hold(mapping->path[0] ? mapping->path : NULL);
	if (mapping->object)
		object__hold(mapping->object);
}

static void drop_mapping(const struct mapping *mapping)
{
	pool__drop(mapping->path[0] ? mapping->path : NULL);
	object__drop(mapping->object);
}

static bool has_memory(uint32_t tid)
{
	char path[32], target;

	snprintf(path, sizeof(path), "/proc/%u/exe", tid);
	return readlink(path, &target, 1) > 0;
}

bool address_space__find_thread(struct address_space *space)
{
	const struct dirent *entry;
	bool found = false;
	DIR *directory;
	char path[32];

	space->live_tid = space->pid;
	if (has_memory(space->pid))
		return true;
	snprintf(path, sizeof(path), "/proc/%u/task", space->pid);
	directory = opendir(path);
	if (!directory)
		return false;
	while (!found && (entry = readdir(directory))) {
		uint32_t tid = strtoul(entry->d_name, NULL, 10);

		found = tid && has_memory(tid);
		if (found)
			space->live_tid = tid;
	}
	closedir(directory);
	return found;
}

/* A process that has exited keeps the root that it had, or its parent's. */
static void update_root(struct address_space *space)
{
	struct root *root = root__new(space->live_tid);

	if (!root && address_space__find_thread(space))
		root = root__new(space->live_tid);
	if (root) {
		root__drop(space->root);
		space->root = root;
	}
}

struct address_space *address_space__new(struct stacks *stacks, uint32_t pid)
{
	struct address_space *space = calloc(1, sizeof(*space));

	if (!space)
		return NULL;
	space->stacks = stacks;
	space->layout = ++stacks->layouts;
	space->pid = space->live_tid = pid;
	update_root(space);
	return space;
}

struct address_space *address_space__clone(const struct address_space *parent, uint32_t pid)
{
	struct address_space *space = address_space__new(parent->stacks, pid);

	if (!space)
		return NULL;
	if (!space->root)
		space->root = root__hold(parent->root);
	vector__each(mapping, &parent->mappings) {
		if (vector__push(&space->mappings, *mapping)) {
			address_space__free(space);
			return NULL;
		}
		hold_mapping(mapping);
	}
	return space;
}

static void forget_mappings(struct address_space *space)
{
	vector__each(mapping, &space->mappings)
		drop_mapping(mapping);
	vector__free(&space->mappings);
	sites__clear(&space->derived);
	space->layout = ++space->stacks->layouts;
}

void address_space__clear(struct address_space *space)
{
	forget_mappings(space);
	perf_map__free(space->perf_map);
	space->perf_map = NULL;
	space->live_tid = space->pid;
	update_root(space); /* a container's first process changes root just before it execs */
}

void address_space__free(struct address_space *space)
{
	if (!space)
		return;
	forget_mappings(space);
	perf_map__free(space->perf_map);
	root__drop(space->root);
	free(space);
}

/* Puts a held mapping in its place, and keeps what sticks out of those that it overlaps. */
static const struct mapping *insert(struct address_space *space, const struct mapping *mapping)
{
	size_t count = space->mappings.count, pieces = 0, place, first, last;
	struct mapping replacement[3], *items;

	/* At worst it splits one mapping in two. */
	if (vector__push(&space->mappings, *mapping) || vector__push(&space->mappings, *mapping)) {
		space->mappings.count = count;
		return NULL;
	}
	items = space->mappings.items;
	first = FIRST_ABOVE(items, count, end, mapping->start);
	last = FIRST_ABOVE(items, count, start, mapping->end - 1);

	if (first < last && items[first].start < mapping->start) {
		replacement[pieces] = items[first];
		replacement[pieces++].end = mapping->start;
	}
	place = first + pieces;
	replacement[pieces++] = *mapping;
	if (first < last && items[last - 1].end > mapping->end) {
		replacement[pieces] = items[last - 1];
		replacement[pieces].offset += mapping->end - items[last - 1].start;
		replacement[pieces++].start = mapping->end;
	}
	for (size_t i = 0; i < pieces; i++)
		hold_mapping(&replacement[i]);
	for (size_t i = first; i < last; i++)
		drop_mapping(&items[i]);
	memmove(items + first + pieces, items + last, (count - last) * sizeof(*items));
	memcpy(items + first, replacement, pieces * sizeof(*items));
	space->mappings.count = count - (last - first) + pieces;

	if (first < last)
		sites__clear(&space->derived);
	space->layout = ++space->stacks->layouts;
	return &items[place];
}

/* Generated code comes and goes without notice; a reload brings back what is still there. */
static void forget_generated(struct address_space *space)
{
	size_t kept = 0;

	vector__each(mapping, &space->mappings) {
		if (mapping->object)
			space->mappings.items[kept++] = *mapping;
		else
			drop_mapping(mapping);
	}
	space->mappings.count = kept;
}

const struct mapping *address_space__add(struct address_space *space, const struct mapping *mapping)
{
	size_t length = mapping->path ? strnlen(mapping->path, PATH_MAX - 1) : 0;
	struct mapping copy = *mapping;
	const struct mapping *stored;
	char path[PATH_MAX];

	if (space->mappings.count >= MAX_MAPPINGS)
		forget_generated(space);
	if (mapping->start >= mapping->end || space->mappings.count >= MAX_MAPPINGS)
		return NULL;
	if (length > strlen(DELETED) && !strcmp(mapping->path + length - strlen(DELETED), DELETED))
		length -= strlen(DELETED);
	snprintf(path, sizeof(path), "%.*s", (int)length, length ? mapping->path : "");

	/* The file is opened by the exact bytes of its path; the pool keeps only valid UTF-8. */
	copy.path = path;
	mapping__attach(&copy, space);
	copy.path = pool__string(space->stacks->pool, path) ?: "";
	if (copy.kind == MAPPING_GENERATED && !space->perf_map)
		space->perf_map = perf_map__new(space->stacks->pool, space->pid);
	stored = insert(space, &copy);
	object__drop(copy.object);
	return stored;
}

/* Parses "START-END r-xp OFFSET MAJOR:MINOR INODE PATH"; false unless it is executable. */
static bool parse_line(char *line, struct mapping *out)
{
	unsigned long major;
	char *at;

	out->start = strtoull(line, &at, 16);
	if (*at != '-')
		return false;
	out->end = strtoull(at + 1, &at, 16);
	if (strnlen(at, 6) < 6 || at[3] != 'x')
		return false;
	out->offset = strtoull(at + 5, &at, 16);
	major = strtoul(at, &at, 16);
	if (*at != ':')
		return false;
	out->device = makedev(major, strtoul(at + 1, &at, 16));
	out->inode = strtoull(at, &at, 10);
	*strchrnul(at, '\n') = '\0';
	out->path = at + strspn(at, " ");
	return true;
}

static bool is_known(const struct address_space *space, const struct mapping *mapping)
{
	const struct mapping *old = address_space__find(space, mapping->start);

	return old && old->end >= mapping->end && old->inode == mapping->inode &&
	       (!mapping->inode || (old->device == mapping->device &&
				    old->start - old->offset == mapping->start - mapping->offset));
}

int address_space__reload(struct address_space *space, mapping_observer added, void *context)
{
	char path[32], *line = NULL;
	size_t capacity = 0;
	int err = 0;
	FILE *maps;

	address_space__find_thread(space);
	update_root(space);
	snprintf(path, sizeof(path), "/proc/%u/maps", space->live_tid);
	maps = fopen(path, "re");
	if (!maps)
		return errno == ENOENT ? -ESRCH : -errno;
	while (!err && getline(&line, &capacity, maps) > 0) {
		struct mapping mapping = { 0 };
		const struct mapping *stored;

		if (!parse_line(line, &mapping) || is_known(space, &mapping))
			continue;
		stored = address_space__add(space, &mapping);
		if (!stored)
			err = -ENOMEM;
		else if (added)
			added(context, stored);
	}
	if (ftell(maps) <= 0)
		err = -ESRCH;
	free(line);
	fclose(maps);
	return err;
}

size_t address_space__count(const struct address_space *space)
{
	return space->mappings.count;
}

const struct mapping *address_space__at(const struct address_space *space, size_t index)
{
	return index < space->mappings.count ? &space->mappings.items[index] : NULL;
}

const struct mapping *address_space__find(const struct address_space *space, uint64_t address)
{
	const struct mapping *items = space->mappings.items;
	size_t next = FIRST_ABOVE(items, space->mappings.count, start, address);

	return next && address < items[next - 1].end ? &items[next - 1] : NULL;
}

int address_space__read(struct address_space *space, uint64_t address, void *buffer, size_t bytes)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	struct iovec local = { buffer, bytes }, remote = { (void *)address, bytes };
	ssize_t got;

	/* Another thread's id may have gone to a stranger, whose memory we must not read. */
	if (space->live_tid != space->pid && tgkill((pid_t)space->pid, (pid_t)space->live_tid, 0) &&
	    errno == ESRCH)
		space->live_tid = space->pid;
	got = process_vm_readv((pid_t)space->live_tid, &local, 1, &remote, 1, 0);
	if (got < 0 && errno == ESRCH) {
		if (!address_space__find_thread(space))
			return -ESRCH;
		got = process_vm_readv((pid_t)space->live_tid, &local, 1, &remote, 1, 0);
	}
	if (got < 0)
		return -errno;
	return (size_t)got == bytes ? 0 : -EFAULT;
}
