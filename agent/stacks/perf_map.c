#include "agent/stacks/perf_map.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "agent/stacks/demangle.h"
#include "common/vector.h"

#define MAX_ENTRIES (1 << 17) /* past this, the older half goes */
#define MAX_UNSORTED 128
#define MAX_OVERLAPS 32
#define MAX_NAME_BYTES 1024
#define MAX_BYTES_PER_ROUND (4 << 20)
#define MAX_FILE_BYTES (1 << 30)
#define CHUNK_BYTES 16384
#define START_SLACK_S 2
#define STAT_START_FIELD 22

struct entry {
	uint64_t start;
	uint32_t size;
	uint32_t name; /* an offset in the file, so also the entry's age */
};

struct perf_map {
	struct pool *pool;
	uint32_t inner_pid; /* as the process knows itself */
	uid_t owner;
	time_t started;
	int fd;
	ino_t inode;
	off_t consumed;
	bool mid_line; /* in a line too long to be one of a map */
	uint64_t round;
	VECTOR(struct entry) entries;
	size_t sorted;
};

static void read_identity(struct perf_map *map, uint32_t pid)
{
	char path[32], *line = NULL;
	size_t capacity = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%u/status", pid);
	file = fopen(path, "re");
	if (!file)
		return;
	while (getline(&line, &capacity, file) > 0) {
		const char *last = strrchr(line, '\t');

		if (last && !strncmp(line, "NSpid:", 6))
			map->inner_pid = strtoul(last, NULL, 10);
		else if (last && !strncmp(line, "Uid:", 4))
			map->owner = strtoul(last, NULL, 10);
	}
	free(line);
	fclose(file);
}

static time_t read_start_time(uint32_t pid)
{
	char path[32], text[1024] = "";
	struct timespec uptime;
	const char *field;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%u/stat", pid);
	file = fopen(path, "re");
	if (!file)
		return 0;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	field = strrchr(text, ')');
	for (int i = 2; field && i < STAT_START_FIELD; i++)
		field = strchr(field + 1, ' ');
	if (!field || clock_gettime(CLOCK_BOOTTIME, &uptime))
		return 0;
	return time(NULL) - uptime.tv_sec + strtol(field, NULL, 10) / sysconf(_SC_CLK_TCK);
}

struct perf_map *perf_map__new(struct pool *pool, uint32_t pid)
{
	struct perf_map *map = malloc(sizeof(*map));

	if (!map)
		return NULL;
	*map = (struct perf_map){
		.pool = pool, .inner_pid = pid, .fd = -1, .started = read_start_time(pid)
	};
	read_identity(map, pid);
	return map;
}

void perf_map__free(struct perf_map *map)
{
	if (!map)
		return;
	if (map->fd >= 0)
		close(map->fd);
	vector__free(&map->entries);
	free(map);
}

static int compare_starts(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->name, b->name);
}

static int compare_newest_first(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)b)->name, ((const struct entry *)a)->name);
}

/* A line is "START SIZE NAME", with the numbers in hex. */
static void add_line(struct perf_map *map, const char *line, off_t offset)
{
	char *size_text, *name;
	uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);

	if (!size || size > UINT32_MAX || *name != ' ')
		return;
	if (map->entries.count == MAX_ENTRIES) {
		qsort(map->entries.items, MAX_ENTRIES, sizeof(struct entry), compare_newest_first);
		map->entries.count /= 2;
		map->sorted = 0;
	}
	(void)vector__push(&map->entries, (struct entry){ start, size, offset + name + 1 - line });
}

/* Leaves a last line that has no end yet. Returns whether it got anywhere. */
static bool read_lines(struct perf_map *map)
{
	char chunk[CHUNK_BYTES], *line = chunk, *end;
	ssize_t bytes = pread(map->fd, chunk, sizeof(chunk), map->consumed);

	if (bytes <= 0)
		return false;
	for (; (end = memchr(line, '\n', chunk + bytes - line)); line = end + 1) {
		*end = '\0';
		if (!map->mid_line)
			add_line(map, line, map->consumed + (line - chunk));
		map->mid_line = false;
	}
	if (line == chunk && bytes == sizeof(chunk)) {
		map->mid_line = true;
		line += bytes;
	}
	map->consumed += line - chunk;
	return line > chunk;
}

static void refresh(struct perf_map *map, const struct root *root)
{
	struct stat status;
	char path[32];
	off_t limit;
	int fd;

	snprintf(path, sizeof(path), "/tmp/perf-%u.map", map->inner_pid);
	fd = root__open(root, path);
	if (fd < 0)
		return;
	/* In a shared /tmp it may be another user's, or left by an earlier process with this id. */
	if (fstat(fd, &status) || (status.st_uid && status.st_uid != map->owner) ||
	    status.st_mtime < map->started - START_SLACK_S) {
		close(fd);
		return;
	}
	if (map->fd >= 0)
		close(map->fd);
	map->fd = fd;
	if (status.st_ino != map->inode || status.st_size < map->consumed) {
		map->inode = status.st_ino;
		map->entries.count = map->sorted = 0;
		map->consumed = 0;
		map->mid_line = false;
	}

	limit = MIN(MIN(status.st_size, MAX_FILE_BYTES), map->consumed + MAX_BYTES_PER_ROUND);
	while (map->consumed < limit && read_lines(map))
		;
	if (map->entries.count - map->sorted > MAX_UNSORTED) {
		qsort(map->entries.items, map->entries.count, sizeof(struct entry), compare_starts);
		map->sorted = map->entries.count;
	}
}

static const struct entry *newest_in(const struct perf_map *map, size_t first, size_t end,
				     uint64_t address)
{
	const struct entry *newest = NULL;

	for (size_t i = first; i < end; i++) {
		const struct entry *entry = &map->entries.items[i];

		if (address - entry->start < entry->size && (!newest || entry->name > newest->name))
			newest = entry;
	}
	return newest;
}

const char *perf_map__name(struct perf_map *map, const struct root *root, uint64_t round,
			   uint64_t address, struct range *function)
{
	char name[MAX_NAME_BYTES];
	const struct entry *entry;
	ssize_t length;
	size_t next;

	if (map->round != round)
		refresh(map, root);
	map->round = round;

	next = FIRST_ABOVE(map->entries.items, map->sorted, start, address);
	entry = newest_in(map, map->sorted, map->entries.count, address);
	if (!entry)
		entry = newest_in(map, next - MIN(next, MAX_OVERLAPS), next, address);
	length = entry ? pread(map->fd, name, sizeof(name) - 1, entry->name) : 0;
	if (length <= 0)
		return NULL;
	name[length] = '\0';
	name[strcspn(name, "\r\n")] = '\0';
	*function = (struct range){ entry->start, entry->start + entry->size };
	return demangle(map->pool, name);
}
