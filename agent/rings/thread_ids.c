#include "agent/rings/thread_ids.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/processes/procfs.h"
#include "common/macros.h"

static int by_tid(const void *left, const void *right)
{
	const struct thread_id_pair *a = left, *b = right;

	return COMPARE(a->tid, b->tid);
}

static uint32_t own_tid_of(const struct thread_ids *ids, uint32_t pid, uint32_t tid)
{
	const struct thread_id_pair wanted = { .tid = tid }, *known = NULL;

	if (ids->pairs.count)
		known = bsearch(&wanted, ids->pairs.items, ids->pairs.count, sizeof(wanted),
				by_tid);
	return known && known->own_tid ? known->own_tid : procfs__read_own_id(pid, tid);
}

static void list_threads(struct thread_ids *ids, uint32_t pid)
{
	struct thread_ids fresh = { .listed = ids->listed };
	const struct dirent *entry;
	char path[32];
	DIR *tasks;

	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	tasks = opendir(path);
	if (!tasks)
		return;
	while (fresh.pairs.count < THREAD_IDS_MAX_LISTED && (entry = readdir(tasks))) {
		uint32_t tid = (uint32_t)strtoul(entry->d_name, NULL, 10);
		struct thread_id_pair pair = { tid, tid ? own_tid_of(ids, pid, tid) : 0 };

		if (pair.own_tid && vector__push(&fresh.pairs, pair))
			break;
	}
	closedir(tasks);
	if (fresh.pairs.count)
		qsort(fresh.pairs.items, fresh.pairs.count, sizeof(*fresh.pairs.items), by_tid);
	fresh.listed += fresh.pairs.count;
	vector__free(&ids->pairs);
	*ids = fresh;
}

static struct thread_id_pair *find_pair(const struct thread_ids *ids, uint32_t own_tid)
{
	vector__each(pair, &ids->pairs)
		if (pair->own_tid == own_tid)
			return pair;
	return NULL;
}

uint32_t thread_ids__find(struct thread_ids *ids, uint32_t pid, uint32_t own_tid)
{
	struct thread_id_pair *pair = find_pair(ids, own_tid);

	/* Either id may have gone to another thread since. */
	if (pair)
		pair->own_tid = procfs__read_own_id(pid, pair->tid);
	if (pair && pair->own_tid == own_tid)
		return pair->tid;
	if (ids->listed < THREAD_IDS_MAX_LISTED)
		list_threads(ids, pid);
	pair = find_pair(ids, own_tid);
	return pair ? pair->tid : 0;
}
