#include "agent/rings/workload_names.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/stacks/demangle.h"
#include "common/hash.h"

#define MAX_TEXT_BYTES (8 << 20)
#define MAX_THREADS 256

struct cached_name {
	uint32_t key;
	const void *value; /* held */
	UT_hash_handle hh;
};

static void remember(struct cached_name **table, uint32_t key, const void *value)
{
	struct cached_name *entry = calloc(1, sizeof(*entry));

	if (!entry)
		return;
	entry->key = key;
	entry->value = value;
	HASH_ADD(hh, *table, key, sizeof(key), entry);
	if (entry->hh.tbl)
		pool__hold(value);
	else
		free(entry);
}

static void release_entry(struct cached_name *entry)
{
	pool__drop(entry->value);
	free(entry);
}

const char *workload_names__text(struct workload_names *names, uint32_t offset)
{
	char raw[RING_MAX_NAME_BYTES];
	struct cached_name *entry;
	const char *text;

	HASH_FIND(hh, names->texts, &offset, sizeof(offset), entry);
	if (entry)
		return entry->value;
	if (!ring_reader__name(names->ring, offset, raw))
		return NULL;
	text = demangle(names->pool, raw);
	if (!text)
		return NULL;
	if (names->text_bytes > MAX_TEXT_BYTES) {
		HASH_RELEASE_ALL(names->texts, release_entry);
		names->text_bytes = 0;
	}
	names->text_bytes += sizeof(*entry) + strlen(text);
	remember(&names->texts, offset, text);
	return text;
}

static FILE *open_task_file(uint32_t pid, uint32_t tid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/task/%u/%s", pid, tid, name);
	return fopen(path, "re");
}

/* The last id on the NSpid line is the one in the thread's own namespace. */
static uint32_t read_own_tid(uint32_t pid, uint32_t tid)
{
	FILE *status = open_task_file(pid, tid, "status");
	uint32_t own_tid = 0;
	char line[512];

	if (!status)
		return 0;
	while (!own_tid && fgets(line, sizeof(line), status)) {
		if (!strncmp(line, "NSpid:\t", strlen("NSpid:\t")))
			own_tid = strtoul(strrchr(line, '\t'), NULL, 10);
	}
	fclose(status);
	return own_tid;
}

static uint32_t find_tid(const struct process *process, uint32_t own_tid)
{
	const struct dirent *entry;
	uint32_t found = 0;
	char path[32];
	DIR *tasks;

	if (!own_tid || process->namespace_pid == process->pid)
		return own_tid;
	if (own_tid == process->namespace_pid)
		return process->pid;
	snprintf(path, sizeof(path), "/proc/%u/task", process->pid);
	tasks = opendir(path);
	if (!tasks)
		return 0;
	while (!found && (entry = readdir(tasks))) {
		uint32_t tid = strtoul(entry->d_name, NULL, 10);

		if (tid && read_own_tid(process->pid, tid) == own_tid)
			found = tid;
	}
	closedir(tasks);
	return found;
}

static const struct thread *describe_thread(const struct workload_names *names, uint32_t tid)
{
	const struct subject *subject = names->process->subject;
	FILE *file = tid ? open_task_file(subject->pid, tid, "comm") : NULL;
	char comm[COMM_BYTES + 1];
	size_t length = 0;

	if (file) {
		length = fread(comm, 1, COMM_BYTES, file);
		fclose(file);
	}
	if (length)
		comm[length - 1] = '\0'; /* the newline */
	return pool__thread(names->pool, subject, tid, length ? comm : subject->name);
}

const struct thread *workload_names__thread(struct workload_names *names, uint32_t own_tid)
{
	const struct thread *thread;
	struct cached_name *entry;

	HASH_FIND(hh, names->threads, &own_tid, sizeof(own_tid), entry);
	if (entry)
		return entry->value;
	if (HASH_COUNT(names->threads) >= MAX_THREADS)
		return describe_thread(names, 0);
	thread = describe_thread(names, find_tid(names->process, own_tid));
	if (thread)
		remember(&names->threads, own_tid, thread);
	return thread;
}

void workload_names__forget_threads(struct workload_names *names)
{
	HASH_RELEASE_ALL(names->threads, release_entry);
}

void workload_names__release(struct workload_names *names)
{
	HASH_RELEASE_ALL(names->texts, release_entry);
	workload_names__forget_threads(names);
}
