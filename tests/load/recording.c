#include "tests/load/recording.h"

#include <errno.h>

#include "collector/store/sql.h"
#include "collector/upkeep/merger.h"
#include "common/log.h"
#include "common/macros.h"
#include "common/message.h"

#define SAMPLES_PER_WINDOW 190
#define MAX_JOBS 4
#define MAX_WINDOWS 64
#define RANK_STRIDE 7 /* between the recorded windows of neighbouring ranks */

struct recorded_job {
	Wire__Batch *windows[MAX_WINDOWS];
	size_t count;
	uint32_t ranks;
};

struct recording {
	struct recorded_job jobs[MAX_JOBS];
	size_t job_count;
	struct merger *made[MAX_WINDOWS];
	json_t *heartbeat;
};

static int take_window(struct sql_row *row, void *context)
{
	struct recorded_job *job = context;
	size_t bytes;
	const void *data = sql__blob(row, 0, &bytes);
	const char *reason;

	return message__decode(data, bytes, &job->windows[job->count++], &reason);
}

static int take_heartbeat(struct sql_row *row, void *context)
{
	((struct recording *)context)->heartbeat = sql__json(row, 0);
	return 0;
}

static bool is_of_rank(const Wire__Batch *batch, uint32_t thread, int32_t rank)
{
	return batch->processes[batch->threads[thread]->process]->rank == rank;
}

static bool is_of_the_host(Wire__Kind kind)
{
	return kind == WIRE__KIND__KIND_SAMPLE || kind == WIRE__KIND__KIND_BLOCKED ||
	       kind == WIRE__KIND__KIND_RUNNABLE || kind == WIRE__KIND__KIND_STEP ||
	       kind == WIRE__KIND__KIND_OBSERVED || kind == WIRE__KIND__KIND_COLLECTIVE;
}

/* Keeps evenly spaced samples of each rank. Those that are left stand for the same time. */
static void thin(Wire__Batch *window, int32_t rank)
{
	uint64_t samples = 0, passed = 0, kept = 0;
	Wire__Profile *profile = window->profile;
	size_t used = 0;

	for (size_t i = 0; i < profile->n_totals; i++)
		if (profile->totals[i]->kind == WIRE__KIND__KIND_SAMPLE &&
		    is_of_rank(window, profile->totals[i]->thread, rank))
			samples += profile->totals[i]->count;
	if (samples <= SAMPLES_PER_WINDOW)
		return;
	for (size_t i = 0; i < profile->n_totals; i++) {
		Wire__Total *total = profile->totals[i];

		if (total->kind == WIRE__KIND__KIND_SAMPLE && total->count &&
		    is_of_rank(window, total->thread, rank)) {
			double period_ns = total->duration_ns / (double)total->count *
					   (double)samples / SAMPLES_PER_WINDOW;

			passed += total->count;
			total->count = passed * SAMPLES_PER_WINDOW / samples - kept;
			total->weight = (double)total->count;
			total->duration_ns = total->weight * period_ns;
			kept += total->count;
		}
		if (total->count || total->kind != WIRE__KIND__KIND_SAMPLE)
			profile->totals[used++] = total;
	}
	profile->n_totals = used;
}

struct loading {
	struct store *store;
	struct recording *recording;
};

/* The agent's first and last windows are cut short, so they are left out. */
static int take_job(struct sql_row *row, void *context)
{
	struct loading *l = context;
	struct recorded_job *job = &l->recording->jobs[l->recording->job_count++];
	int err = sql__each(
		l->store, take_window, job,
		"SELECT data FROM batches WHERE job = ?1 AND capture IS NULL"
		" AND end_ns - start_ns > 0.99 * (SELECT max(end_ns - start_ns)"
		"  FROM batches WHERE job = ?1 AND capture IS NULL) ORDER BY start_ns LIMIT ?2",
		"ii", sql__signed(row, 0), (int64_t)MAX_WINDOWS);

	job->ranks = (uint32_t)sql__unsigned(row, 1);
	for (size_t i = 0; !err && i < job->count * job->ranks; i++)
		thin(job->windows[i / job->ranks], (int32_t)(i % job->ranks));
	return err ?: job->count ? 0 : -ENODATA;
}

int recording__load(const char *dir, struct recording **out)
{
	struct loading l = { NULL, calloc(1, sizeof(*l.recording)) };
	int err = l.recording ? store__open(dir, STORE_READ, &l.store) : -ENOMEM;

	if (!err)
		err = sql__each(l.store, take_job, &l,
				"SELECT id, world_size FROM jobs WHERE world_size > 0 ORDER BY "
				"name LIMIT ?",
				"i", (int64_t)MAX_JOBS);
	if (!err)
		err = sql__each(l.store, take_heartbeat, l.recording,
				"SELECT heartbeat FROM nodes LIMIT 1", "");
	if (!err && (!l.recording->job_count || !l.recording->heartbeat)) {
		log_error("%s holds no job with ranks, or no heartbeat", dir);
		err = -ENODATA;
	}
	store__free(l.store);
	if (err)
		recording__free(l.recording);
	else
		*out = l.recording;
	return err;
}

void recording__free(struct recording *r)
{
	if (!r)
		return;
	for (size_t i = 0; i < MAX_WINDOWS; i++) {
		merger__free(r->made[i]);
		for (size_t job = 0; job < r->job_count; job++)
			message__free(r->jobs[job].windows[i]);
	}
	json_decref(r->heartbeat);
	free(r);
}

/* Adds what one recorded rank did, as the node's rank `local`. */
static int add_rank(struct merger *merger, const Wire__Batch *from, int32_t rank, uint32_t local,
		    bool leads)
{
	Wire__Process processes[from->n_processes], *process_list[from->n_processes];
	Wire__Thread threads[from->n_threads], *thread_list[from->n_threads];
	Wire__Total *totals[from->profile->n_totals];
	Wire__Vitals *vitals[from->profile->n_vitals + 1];
	Wire__Profile profile = { .totals = totals, .vitals = vitals };
	Wire__Batch view = *from;

	for (size_t i = 0; i < from->n_processes; i++) {
		processes[i] = *from->processes[i];
		processes[i].pid = FIRST_PID + local;
		processes[i].start_ns = 1;
		process_list[i] = &processes[i];
	}
	for (size_t i = 0; i < from->n_threads; i++) {
		threads[i] = *from->threads[i];
		thread_list[i] = &threads[i];
		if (threads[i].tid) /* the main thread's is still the pid */
			threads[i].tid +=
				FIRST_PID + local - from->processes[threads[i].process]->pid;
	}
	for (size_t i = 0; i < from->profile->n_totals; i++) {
		Wire__Total *total = from->profile->totals[i];

		if (is_of_rank(from, total->thread, rank) &&
		    (leads || !is_of_the_host(total->kind)))
			totals[profile.n_totals++] = total;
	}
	for (size_t i = 0; leads && i < from->profile->n_vitals; i++)
		if (is_of_rank(from, from->profile->vitals[i]->thread, rank))
			vitals[profile.n_vitals++] = from->profile->vitals[i];
	for (size_t i = 0; i < from->n_processes; i++)
		processes[i].rank = (int32_t)local;
	view.processes = process_list;
	view.threads = thread_list;
	view.profile = &profile;
	return merger__add(merger, &view);
}

static int make_window(const struct recording *r, struct merger *merger, uint64_t number)
{
	int err = 0;

	for (uint32_t local = 0; local < RANKS_PER_NODE; local++) {
		for (const struct recorded_job *job = r->jobs; job < r->jobs + r->job_count && !err;
		     job++) {
			uint64_t turn = number + (uint64_t)local * RANK_STRIDE;

			err = add_rank(merger, job->windows[turn % job->count],
				       (int32_t)(turn / job->count % job->ranks), local,
				       job == r->jobs);
		}
	}
	return err;
}

Wire__Batch *recording__window(struct recording *r, uint64_t number)
{
	Wire__Batch *window;

	number %= MIN(r->jobs[0].count * r->jobs[0].ranks, MAX_WINDOWS);
	if (!r->made[number]) {
		r->made[number] = merger__new(MERGER_ALL);
		if (!r->made[number] || make_window(r, r->made[number], number))
			return NULL;
	}
	window = merger__sum(r->made[number]);
	if (window)
		window->profile->merged_windows = 0;
	return window;
}

json_t *recording__heartbeat(struct recording *r)
{
	return r->heartbeat;
}
