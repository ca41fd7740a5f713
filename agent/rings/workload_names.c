#include "agent/rings/workload_names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/processes/procfs.h"
#include "agent/stacks/demangle.h"
#include "common/clock.h"
#include "common/hash.h"

#define MAX_TEXT_BYTES (8 << 20)
#define MAX_THREADS 256
#define THREAD_CACHE_NS NS_PER_S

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

static uint32_t find_tid(struct workload_names *names, uint32_t own_tid)
{
	const struct process *process = names->process;

	if (!own_tid || process->namespace_pid == process->pid)
		return own_tid;
	if (own_tid == process->namespace_pid)
		return process->pid;
	return thread_ids__find(&names->ids, process->pid, own_tid);
}

static const struct thread *describe_thread(const struct workload_names *names, uint32_t tid)
{
	const struct subject *subject = names->process->subject;
	const struct thread *thread;
	char path[32], *comm = NULL;
	size_t length = 0;

	snprintf(path, sizeof(path), "task/%u/comm", tid);
	if (tid && !procfs__read(subject->pid, path, COMM_BYTES, &comm, &length) && length)
		comm[length - 1] = '\0'; /* the newline */
	thread = pool__thread(names->pool, subject, tid, length ? comm : subject->name);
	free(comm);
	return thread;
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
	thread = describe_thread(names, find_tid(names, own_tid));
	if (thread)
		remember(&names->threads, own_tid, thread);
	return thread;
}

void workload_names__forget_threads(struct workload_names *names)
{
	HASH_RELEASE_ALL(names->threads, release_entry);
	names->ids.listed = 0;
}

void workload_names__refresh(struct workload_names *names, uint64_t now_ns)
{
	if (names->process->exited || now_ns < names->threads_cached_ns + THREAD_CACHE_NS)
		return;
	workload_names__forget_threads(names);
	names->threads_cached_ns = now_ns;
}

void workload_names__release(struct workload_names *names)
{
	HASH_RELEASE_ALL(names->texts, release_entry);
	workload_names__forget_threads(names);
	vector__free(&names->ids.pairs);
}
