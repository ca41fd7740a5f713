#include "tests/load/recording.h"

#include <errno.h>
#include <math.h>

#include "collector/store/sql.h"
#include "common/log.h"
#include "common/macros.h"
#include "common/message.h"

/* Of a rank: a busy core at 19 Hz, and its share of a node's 100 stacks of waits a second. */
#define SAMPLES_PER_WINDOW 190
#define WAITS_PER_WINDOW 125
#define LONGEST_INTERVAL_NS 1e10
#define MAX_JOBS 4
#define MAX_WINDOWS 64 /* of a recorded job */
#define HANDS 40       /* that the events of one recorded window are dealt out to */

struct recorded_job {
	Wire__Batch *windows[MAX_WINDOWS];
	size_t count;
	uint32_t ranks;
};

struct recording {
	struct recorded_job jobs[MAX_JOBS];
	size_t job_count;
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

/* One recorded rank's part in a played window. */
struct part {
	const Wire__Batch *batch;
	int32_t rank;
	uint64_t hand;
	uint32_t local; /* the rank of the node that it plays */
	bool leads;     /* it gives the samples, waits and steps */
};

enum deck {
	DECK_SAMPLES,
	DECK_WAITS,
	DECK_NONE, /* totals that are played as they are */
};

/* Like the agent, it takes one event for each interval of the time that they stand for. */
struct dealer {
	double interval_ns, passed_ns;
};

static enum deck deck_of(const Wire__Total *total)
{
	if (total->kind == WIRE__KIND__KIND_SAMPLE)
		return DECK_SAMPLES;
	return total->kind == WIRE__KIND__KIND_BLOCKED || total->kind == WIRE__KIND__KIND_RUNNABLE
		       ? DECK_WAITS
		       : DECK_NONE;
}

static struct dealer dealer_of(const struct part *part, double interval_ns)
{
	return (struct dealer){ interval_ns, interval_ns * (double)part->hand / HANDS };
}

/* Returns how many of its events are in the hand. Those then stand for the others too. */
static uint64_t deal(struct dealer *dealer, Wire__Total *total)
{
	double hits = -floor(dealer->passed_ns / dealer->interval_ns);

	dealer->passed_ns += total->duration_ns;
	hits += floor(dealer->passed_ns / dealer->interval_ns);
	if (hits >= (double)total->count && total->kind != WIRE__KIND__KIND_SAMPLE)
		return total->count;
	total->weight = total->kind == WIRE__KIND__KIND_SAMPLE
				? hits
				: (float)(total->weight * hits * dealer->interval_ns /
					  fmax(total->duration_ns, 1));
	total->duration_ns = hits * dealer->interval_ns;
	return total->count = (uint64_t)hits;
}

/* The shortest interval that gives the hand no more than `most` of the deck's events. */
static double find_interval(const struct part *part, enum deck deck, uint64_t most)
{
	const Wire__Profile *profile = part->batch->profile;
	double low_ns = 1, high_ns = LONGEST_INTERVAL_NS;

	while (high_ns > 1.001 * low_ns) {
		struct dealer dealer = dealer_of(part, sqrt(low_ns * high_ns));
		uint64_t events = 0;

		for (size_t i = 0; i < profile->n_totals; i++) {
			Wire__Total total = *profile->totals[i];

			if (deck_of(&total) == deck &&
			    is_of_rank(part->batch, total.thread, part->rank))
				events += deal(&dealer, &total);
		}
		*(events > most ? &low_ns : &high_ns) = dealer.interval_ns;
	}
	return ceil(high_ns);
}

static void choose_totals(const struct part *part, Wire__Total *copies, Wire__Profile *out)
{
	const Wire__Profile *profile = part->batch->profile;
	struct dealer dealers[] = {
		[DECK_SAMPLES] =
			dealer_of(part, find_interval(part, DECK_SAMPLES, SAMPLES_PER_WINDOW)),
		[DECK_WAITS] = dealer_of(part, find_interval(part, DECK_WAITS, WAITS_PER_WINDOW)),
	};

	for (size_t i = 0; i < profile->n_totals; i++) {
		Wire__Total *total = &copies[out->n_totals];
		enum deck deck = deck_of(profile->totals[i]);

		*total = *profile->totals[i];
		if (is_of_rank(part->batch, total->thread, part->rank) &&
		    (part->leads || !is_of_the_host(total->kind)) &&
		    (deck == DECK_NONE || deal(&dealers[deck], total)))
			out->totals[out->n_totals++] = total;
	}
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
	for (size_t job = 0; job < r->job_count; job++)
		for (size_t i = 0; i < r->jobs[job].count; i++)
			message__free(r->jobs[job].windows[i]);
	json_decref(r->heartbeat);
	free(r);
}

static int add_part(struct merger *merger, const struct part *part)
{
	const Wire__Batch *from = part->batch;
	Wire__Process processes[from->n_processes], *process_list[from->n_processes];
	Wire__Thread threads[from->n_threads], *thread_list[from->n_threads];
	Wire__Total *copies = calloc(from->profile->n_totals, sizeof(*copies));
	Wire__Total *totals[from->profile->n_totals];
	Wire__Vitals *vitals[from->profile->n_vitals + 1];
	Wire__Profile profile = { .totals = totals, .vitals = vitals };
	uint32_t pid = FIRST_PID + part->local;
	Wire__Batch view = *from;
	int err;

	if (!copies)
		return -ENOMEM;
	for (size_t i = 0; i < from->n_processes; i++) {
		processes[i] = *from->processes[i];
		processes[i].pid = pid;
		processes[i].start_ns = 1;
		processes[i].rank = (int32_t)part->local;
		process_list[i] = &processes[i];
	}
	for (size_t i = 0; i < from->n_threads; i++) {
		threads[i] = *from->threads[i];
		thread_list[i] = &threads[i];
		if (threads[i].tid) /* the main thread's is still the pid */
			threads[i].tid += pid - from->processes[threads[i].process]->pid;
	}
	choose_totals(part, copies, &profile);
	for (size_t i = 0; part->leads && i < from->profile->n_vitals; i++)
		if (is_of_rank(from, from->profile->vitals[i]->thread, part->rank))
			vitals[profile.n_vitals++] = from->profile->vitals[i];
	view.processes = process_list;
	view.threads = thread_list;
	view.profile = &profile;
	err = merger__add(merger, &view);
	free(copies);
	return err;
}

int recording__play(const struct recording *r, uint64_t number, struct merger *merger)
{
	int err = 0;

	for (uint32_t local = 0; local < RANKS_PER_NODE; local++) {
		uint64_t turn = number + (uint64_t)local * (RECORDING_WINDOWS + 1);

		for (size_t i = 0; i < r->job_count && !err; i++) {
			const struct recorded_job *job = &r->jobs[i];
			const struct part part = { job->windows[turn % job->count],
						   (int32_t)(turn / job->count % job->ranks),
						   turn / job->count / job->ranks % HANDS, local,
						   i == 0 };

			err = add_part(merger, &part);
		}
	}
	return err;
}

json_t *recording__heartbeat(struct recording *r)
{
	return r->heartbeat;
}
