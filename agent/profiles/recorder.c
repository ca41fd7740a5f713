#include "agent/profiles/recorder.h"

#include "common/clock.h"
#include "common/hash.h"
#include "common/macros.h"
#include "common/vector.h"

/* A window with more distinct totals than this is sent early, which bounds its memory. */
#define MAX_TOTALS 50000

struct sum {
	struct total total;
	UT_hash_handle hh;
};

struct job {
	const char *name;
	struct sum *sums;
	struct tally losses;
	UT_hash_handle hh;
};

struct recorder {
	struct pool *pool;
	struct outbox *outbox;
	uint64_t start_ns;
	struct job *jobs;
	size_t total_count;
	struct tally node_losses;
	VECTOR(struct recorder_listener) listeners;
	action_finder find_action;
	void *finder_context;
	kernel_watcher watch_kernel;
	void *watcher_context;
	struct batch_annex annex;
};

struct recorder *recorder__new(struct pool *pool, struct outbox *outbox, uint64_t now_ns)
{
	struct recorder *recorder = calloc(1, sizeof(*recorder));

	if (recorder)
		*recorder = (struct recorder){ .pool = pool, .outbox = outbox, .start_ns = now_ns };
	return recorder;
}

static void visit_key(const struct total_key *key, void (*visit)(const void *value))
{
	visit(key->thread);
	visit(key->stack);
	visit(key->name);
	visit(key->action);
	visit(key->detail);
}

static void free_sum(struct sum *sum)
{
	visit_key(&sum->total.key, pool__drop);
	vector__free(&sum->total.durations);
	free(sum);
}

static void free_job(struct job *job)
{
	HASH_RELEASE_ALL(job->sums, free_sum);
	pool__drop(job->name);
	free(job);
}

void recorder__free(struct recorder *recorder)
{
	if (!recorder)
		return;
	HASH_RELEASE_ALL(recorder->jobs, free_job);
	vector__free(&recorder->listeners);
	free(recorder);
}

int recorder__listen(struct recorder *recorder, const struct recorder_listener *listener)
{
	return vector__push(&recorder->listeners, *listener);
}

void recorder__tag_actions(struct recorder *recorder, action_finder find, void *context)
{
	recorder->find_action = find;
	recorder->finder_context = context;
}

const char *recorder__action_at(const struct recorder *recorder, const struct thread *thread,
				uint64_t time_ns)
{
	if (!recorder->find_action)
		return NULL;
	return recorder->find_action(recorder->finder_context, thread, time_ns);
}

void recorder__watch_kernels(struct recorder *recorder, kernel_watcher watch, void *context)
{
	recorder->watch_kernel = watch;
	recorder->watcher_context = context;
}

void recorder__preview(const struct recorder *recorder, const struct event *event,
		       uint64_t launch_ns)
{
	if (recorder->watch_kernel && event->kind == WIRE__KIND__KIND_KERNEL)
		recorder->watch_kernel(recorder->watcher_context, event, launch_ns);
}

static struct job *job_named(struct recorder *recorder, const char *name)
{
	struct job *job;

	HASH_FIND_PTR(recorder->jobs, &name, job);
	if (job)
		return job;
	job = calloc(1, sizeof(*job));
	if (!job)
		return NULL;
	job->name = name;
	HASH_ADD_PTR(recorder->jobs, name, job);
	if (!job->hh.tbl) {
		free(job);
		return NULL;
	}
	pool__hold(name);
	return job;
}

void recorder__annex(struct recorder *recorder, const struct batch_annex *annex)
{
	recorder->annex = *annex;
}

void recorder__mention(struct recorder *recorder, const struct subject *subject)
{
	if (!job_named(recorder, subject->job))
		recorder__lose(recorder, NULL, LOSS_EVENTS_DROPPED, 1);
}

static bool is_summed_by_detail(Wire__Kind kind)
{
	return kind == WIRE__KIND__KIND_GAUGE || kind == WIRE__KIND__KIND_XID ||
	       kind == WIRE__KIND__KIND_COLLECTIVE || kind == WIRE__KIND__KIND_TRANSFER;
}

static struct total *total_for(struct recorder *recorder, const struct event *event)
{
	struct total_key key = {
		event->thread, event->stack, event->name,
		event->action, event->kind,  is_summed_by_detail(event->kind) ? event->detail : NULL
	};
	struct job *job = job_named(recorder, event->thread->subject->job);
	struct sum *sum;

	if (!job)
		return NULL;
	HASH_FIND(hh, job->sums, &key, sizeof(key), sum);
	if (sum)
		return &sum->total;
	sum = calloc(1, sizeof(*sum));
	if (!sum)
		return NULL;
	sum->total.key = key;
	HASH_ADD(hh, job->sums, total.key, sizeof(key), sum);
	if (!sum->hh.tbl) {
		free(sum);
		return NULL;
	}
	visit_key(&key, pool__hold);
	recorder->total_count++;
	return &sum->total;
}

static void widen(struct total *total, int64_t value)
{
	Wire__Range *range = &total->range;

	if (!total->count) {
		wire__range__init(range);
		range->least = range->most = value;
	}
	range->sum += (double)value;
	range->least = MIN(range->least, value);
	range->most = MAX(range->most, value);
}

static void add_up(struct recorder *recorder, const struct event *event)
{
	struct total *total = total_for(recorder, event);
	double weight = event->weight > 0 ? event->weight : 1;

	if (!total) {
		recorder__lose(recorder, event->thread->subject, LOSS_EVENTS_DROPPED, 1);
		return;
	}
	if (event->kind == WIRE__KIND__KIND_GAUGE)
		widen(total, event->number);
	total->count++;
	total->weight += weight;
	total->duration_ns += weight * (double)event->duration_ns;
	total->seen_ns += event->duration_ns;
	total->bytes += event->bytes;
	if (recorder->total_count >= MAX_TOTALS)
		recorder__send_early(recorder);
}

/* Each kernel that was seen comes here once; its scaled copy is for profiles only. */
static void add_duration(struct recorder *recorder, const struct event *kernel)
{
	struct event key = { .kind = WIRE__KIND__KIND_KERNEL_DURATIONS,
			     .thread = kernel->thread,
			     .name = kernel->name,
			     .action = kernel->action };
	struct total *total = total_for(recorder, &key);

	if (!total ||
	    durations__add(&total->durations, durations__bucket(kernel->duration_ns), 1)) {
		recorder__lose(recorder, kernel->thread->subject, LOSS_EVENTS_DROPPED, 1);
		return;
	}
	total->count++;
	total->seen_ns += kernel->duration_ns;
	total->longest_ns = MAX(total->longest_ns, kernel->duration_ns);
	if (recorder->total_count >= MAX_TOTALS)
		recorder__send_early(recorder);
}

static bool is_summed(Wire__Kind kind)
{
	return kind < WIRE__KIND__KIND_OPERATOR || kind > WIRE__KIND__KIND_WARNING;
}

static bool runs_on_its_thread(Wire__Kind kind)
{
	return kind <= WIRE__KIND__KIND_LAUNCH || kind == WIRE__KIND__KIND_SYNC;
}

void recorder__add(struct recorder *recorder, const struct event *event)
{
	struct event tagged;

	if (!event->thread) {
		recorder__lose(recorder, NULL, LOSS_EVENTS_DROPPED, 1);
		return;
	}
	if (event->thread->subject->hidden) {
		recorder__lose(recorder, NULL, LOSS_PODS_UNKNOWN,
			       event->thread->subject->hidden == HIDDEN_POD_UNKNOWN);
		return;
	}
	if (recorder->find_action && !event->action && runs_on_its_thread(event->kind)) {
		tagged = *event;
		tagged.action = recorder__action_at(recorder, event->thread, event->start_ns);
		event = &tagged;
	}
	if (!(event->flags & EVENT_TIMELINE_ONLY) && is_summed(event->kind))
		add_up(recorder, event);
	if (event->flags & EVENT_PROFILE_ONLY)
		return;
	if (event->kind == WIRE__KIND__KIND_KERNEL)
		add_duration(recorder, event);
	vector__each(listener, &recorder->listeners)
		listener->on_event(listener->context, event);
}

void recorder__lose(struct recorder *recorder, const struct subject *subject, enum loss loss,
		    uint64_t count)
{
	struct job *job;

	if (!count || (subject && subject->hidden))
		return;
	job = subject ? job_named(recorder, subject->job) : NULL;
	tally__add(job ? &job->losses : &recorder->node_losses, loss, count);
	vector__each(listener, &recorder->listeners)
		if (listener->on_loss)
			listener->on_loss(listener->context, job ? job->name : NULL, loss, count);
}

/* Totals that are alike compress better side by side. */
static int compare_sums(const struct sum *a, const struct sum *b)
{
	const struct total_key *left = &a->total.key, *right = &b->total.key;

	return COMPARE(left->kind, right->kind) ?: COMPARE(left->thread->tid, right->thread->tid);
}

static void send_job(struct recorder *recorder, struct job *job, struct batch batch)
{
	const struct total **totals = calloc(HASH_COUNT(job->sums) + 1, sizeof(struct total *));

	HASH_SORT(job->sums, compare_sums);
	for (struct sum *sum = job->sums; sum; sum = sum->hh.next) {
		if (totals)
			totals[batch.count++] = &sum->total;
		else
			tally__add(&job->losses, LOSS_EVENTS_DROPPED, sum->total.count);
	}
	batch.job = job->name;
	batch.losses = &job->losses;
	batch.totals = totals;
	batch__send(&batch);
	free(totals);
	HASH_RELEASE_ALL(job->sums, free_sum);
	/* A job stays only to report, with the next window, what could not be sent. */
	if (tally__is_empty(&job->losses)) {
		HASH_DEL(recorder->jobs, job);
		free_job(job);
	}
}

static void send_window(struct recorder *recorder, uint64_t now_ns, struct batch_annex annex)
{
	struct batch batch = { .pool = recorder->pool,
			       .outbox = recorder->outbox,
			       .start_ns = recorder->start_ns,
			       .end_ns = now_ns,
			       .annex = annex,
			       .losses = &recorder->node_losses };
	struct job *job, *next;

	if (!recorder->jobs && !tally__is_empty(&recorder->node_losses)) {
		batch__send(&batch);
	} else {
		HASH_ITER(hh, recorder->jobs, job, next) {
			tally__merge(&job->losses, &recorder->node_losses);
			send_job(recorder, job, batch);
		}
		recorder->node_losses = (struct tally){ 0 };
	}
	recorder->total_count = 0;
	recorder->start_ns = now_ns;
}

void recorder__send_early(struct recorder *recorder)
{
	send_window(recorder, clock__monotonic_ns(), (struct batch_annex){ 0 });
}

void recorder__flush(struct recorder *recorder, uint64_t now_ns)
{
	send_window(recorder, now_ns, recorder->annex);
}
