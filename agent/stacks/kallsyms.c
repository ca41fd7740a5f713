#include "agent/stacks/kallsyms.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "agent/stacks/range.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/vector.h"

#define RECENT_BITS 11
#define RECENT_FRAMES (1 << RECENT_BITS)
#define MAX_FUNCTION_BYTES (64 * 1024) /* the list has no sizes */
#define MODULE_CHECK_NS (10 * NS_PER_S)
#define LINE_BYTES 1024
#define KERNEL "kernel"

struct entry {
	uint64_t address;
	uint32_t name, module; /* offsets in `names` */
};

struct kallsyms {
	struct pool *pool;
	const char *path;
	VECTOR(struct entry) entries;
	char *names;
	size_t name_bytes;
	struct range core; /* the part that no module can change */
	uint64_t modules_hash, checked_ns;
	struct {
		uint64_t address;
		const struct frame *frame; /* held */
	} recent[RECENT_FRAMES];
};

struct kallsyms *kallsyms__new(struct pool *pool, const char *path)
{
	struct kallsyms *kallsyms = calloc(1, sizeof(*kallsyms));

	if (kallsyms) {
		kallsyms->pool = pool;
		kallsyms->path = path;
	}
	return kallsyms;
}

static void unload(struct kallsyms *kallsyms)
{
	for (size_t i = 0; i < RECENT_FRAMES; i++)
		pool__drop(kallsyms->recent[i].frame);
	memset(kallsyms->recent, 0, sizeof(kallsyms->recent));
	vector__free(&kallsyms->entries);
	free(kallsyms->names);
	kallsyms->names = NULL;
}

void kallsyms__free(struct kallsyms *kallsyms)
{
	if (kallsyms)
		unload(kallsyms);
	free(kallsyms);
}

static uint32_t add_name(FILE *names, const char *name, uint32_t *bytes)
{
	uint32_t offset = *bytes;

	*bytes += fwrite(name, 1, strlen(name) + 1, names);
	return offset;
}

/* Each line is "ADDRESS TYPE NAME", and "\t[MODULE]" if it has one. */
static int parse(struct kallsyms *kallsyms, FILE *list, FILE *names)
{
	char line[LINE_BYTES], last_module[LINE_BYTES] = "";
	struct entry entry = { 0 };
	uint32_t bytes = 0;

	while (fgets(line, sizeof(line), list)) {
		const char *type, *name, *module;
		char *rest;

		entry.address = strtoull(line, &rest, 16);
		type = strtok_r(rest, " ", &rest);
		name = strtok_r(NULL, " \t\n", &rest);
		module = strtok_r(NULL, "[]\n", &rest) ?: KERNEL;
		if (!entry.address || !name || !strchr("tTwW", *type) ||
		    !strncmp(name, "__pfx_", 6))
			continue;
		if (!strcmp(name, "_stext"))
			kallsyms->core.start = entry.address;
		else if (!strcmp(name, "_etext"))
			kallsyms->core.end = entry.address;
		if (strcmp(module, last_module) != 0) {
			snprintf(last_module, sizeof(last_module), "%s", module);
			entry.module = add_name(names, module, &bytes);
		}
		entry.name = add_name(names, name, &bytes);
		if (ferror(names) || vector__push(&kallsyms->entries, entry))
			return -ENOMEM;
	}
	return 0;
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	/* Of the names of one address, the first in the list is the kernel's own choice. */
	return a->address != b->address ? COMPARE(a->address, b->address)
					: COMPARE(b->name, a->name);
}

static void load(struct kallsyms *kallsyms)
{
	FILE *list = fopen(kallsyms->path, "re"), *names;
	int err = -ENOMEM;

	unload(kallsyms);
	names = open_memstream(&kallsyms->names, &kallsyms->name_bytes);
	if (list && names)
		err = parse(kallsyms, list, names);
	if (list)
		fclose(list);
	if (names && fclose(names))
		err = -ENOMEM;
	if (err || !kallsyms->entries.count) {
		log_warn("stacks: kernel frames will have no names: %s gives no addresses; the "
			 "agent "
			 "needs CAP_SYSLOG, and kernel.kptr_restrict below 2",
			 kallsyms->path);
		unload(kallsyms);
		kallsyms->core = RANGE_ALL;
		return;
	}
	qsort(kallsyms->entries.items, kallsyms->entries.count, sizeof(struct entry),
	      compare_entries);
}

/* Covers each module's name and address, but not its changing count of users. */
static uint64_t hash_modules(void)
{
	FILE *modules = fopen("/proc/modules", "re");
	char line[LINE_BYTES];
	uint64_t hash = 1;

	while (modules && fgets(line, sizeof(line), modules)) {
		const char *address = strstr(line, " 0x");

		hash = XXH3_64bits_withSeed(line, strcspn(line, " "), hash);
		hash += address ? strtoull(address, NULL, 16) : 0;
	}
	if (modules)
		fclose(modules);
	return hash;
}

static void refresh(struct kallsyms *kallsyms)
{
	uint64_t now_ns = clock__monotonic_ns(), hash;

	if (kallsyms->checked_ns && now_ns - kallsyms->checked_ns < MODULE_CHECK_NS)
		return;
	kallsyms->checked_ns = now_ns;
	hash = hash_modules();
	if (hash != kallsyms->modules_hash)
		load(kallsyms);
	kallsyms->modules_hash = hash;
}

const struct frame *kallsyms__frame(struct kallsyms *kallsyms, uint64_t address)
{
	struct frame frame = { .kind = WIRE__FRAME_KIND__FRAME_KERNEL };
	const struct entry *entry;
	size_t next, slot = address * 0x9e3779b97f4a7c15ULL >> (64 - RECENT_BITS);

	if (!range__has(kallsyms->core, address))
		refresh(kallsyms);
	if (kallsyms->recent[slot].frame && kallsyms->recent[slot].address == address)
		return kallsyms->recent[slot].frame;
	next = FIRST_ABOVE(kallsyms->entries.items, kallsyms->entries.count, address, address);
	entry = next ? &kallsyms->entries.items[next - 1] : NULL;
	if (!entry || address - entry->address >= MAX_FUNCTION_BYTES) {
		frame.library = pool__string(kallsyms->pool, KERNEL);
		return pool__frame(kallsyms->pool, &frame);
	}

	frame.name = pool__string(kallsyms->pool, kallsyms->names + entry->name);
	frame.library = pool__string(kallsyms->pool, kallsyms->names + entry->module);
	pool__drop(kallsyms->recent[slot].frame);
	kallsyms->recent[slot].address = address;
	kallsyms->recent[slot].frame = pool__frame(kallsyms->pool, &frame);
	pool__hold(kallsyms->recent[slot].frame);
	return kallsyms->recent[slot].frame;
}
