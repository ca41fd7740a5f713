#include "collector/monitor/monitor.h"

#include <errno.h>
#include <string.h>

#include "common/worker.h"
#include "collector/store/lease.h"
#include "collector/store/sql.h"
#include "common/hash.h"
#include "common/log.h"

/* A job is watched for this long after its latest data. */
#define ACTIVE_NS (600 * NS_PER_S)
#define LEASE_NS (20 * NS_PER_S)
/* A window's messages come within moments, so after this many looks without news they slacken. */
#define EAGER_LOOKS 3
#define SLACK_FACTOR 5
/* A collector that never catches up looks all the same. */
#define MOST_BEHIND_NS (60 * NS_PER_S)
#define PRUNE_NS (600 * NS_PER_S)

_Static_assert(ACTIVE_NS < DOCKET_RELAPSE_NS, "an ended job's findings must not be made twice");

#define FIELD(name) offsetof(struct monitor_options, name)
const struct option_row monitor_option_rows[] = {
	{ "no-diagnosis", OPTION_FLAG, FIELD(off), .help = "Make no findings, and act on none" },
	{ "diagnose-every", OPTION_DURATION, FIELD(interval_ns), "TIME", "2s",
	  "How often to look at each active job", .min = NS_PER_S / 20, .max = 30 * NS_PER_S },
	{ "hang-after", OPTION_DURATION, FIELD(diagnosis.hang_after_ns), "TIME", "12s",
	  "The shortest standstill that is a hang", .min = NS_PER_S / 2, .max = 86400 * NS_PER_S },
	{ "close-after", OPTION_DURATION, FIELD(close_after_ns), "TIME", "30s",
	  "Close a finding that has not been seen for this long", .max = 86400 * NS_PER_S },
	{ "auto-captures", OPTION_INTEGER, FIELD(limits.per_hour), "N", "30",
	  "The most captures that findings may trigger in an hour; 0 for none", .max = 3600 },
	{ "auto-capture-gap", OPTION_DURATION, FIELD(limits.gap_ns), "TIME", "10m",
	  "The least time between two for one job and one kind of finding",
	  .max = 86400 * NS_PER_S },
	{ "webhook", OPTION_STRING, FIELD(webhook), "URL", .help = "Post findings here, as JSON" },
	{ 0 },
};

struct watch {
	struct diagnoser *diagnoser; /* NULL while there is nothing to look at */
	uint64_t end_ns;             /* of the job's data */
	uint64_t turns_without_news;
	uint64_t claim_ns; /* when to claim it again */
	bool listed, ours, ended;
	UT_hash_handle hh;
	char job[];
};

struct monitor {
	struct monitor_options options;
	struct docket_options docket;
	struct store *reader, *writer;
	struct webhook *webhook;
	struct worker *worker;
	struct watch *watches;
	uint64_t passed_ns, pruned_ns; /* monotonic */
	_Atomic uint64_t deadline_ns;  /* likewise; a pass ends at it */
	_Atomic bool caught_up;
	struct monitor_counters *counters;
};

static void rest_diagnoser(struct watch *watch)
{
	diagnoser__free(watch->diagnoser);
	watch->diagnoser = NULL;
}

static void free_watch(struct watch *watch)
{
	diagnoser__free(watch->diagnoser);
	free(watch);
}

static struct watch *watch_of(struct monitor *m, const char *job)
{
	size_t length = strlen(job);
	struct watch *watch;

	HASH_FIND(hh, m->watches, job, length, watch);
	if (watch)
		return watch;
	watch = calloc(1, sizeof(*watch) + length + 1);
	if (!watch)
		return NULL;
	memcpy(watch->job, job, length + 1);
	HASH_ADD_KEYPTR(hh, m->watches, watch->job, length, watch);
	if (watch->hh.tbl)
		return watch;
	free(watch);
	return NULL;
}

static int take_job(struct sql_row *row, void *context)
{
	struct watch *watch = watch_of(context, sql__text(row, 0) ?: "");
	uint64_t end_ns = sql__unsigned(row, 1);

	if (!watch)
		return -ENOMEM;
	watch->turns_without_news = end_ns == watch->end_ns ? watch->turns_without_news + 1 : 0;
	watch->end_ns = end_ns;
	watch->listed = true;
	return 0;
}

static int compare_names(const struct watch *a, const struct watch *b)
{
	return strcmp(a->job, b->job);
}

/* They end up in order, so that two collectors' claims cannot deadlock. */
static int list_jobs(struct monitor *m, uint64_t now_ns)
{
	struct watch *watch, *next;
	int err;

	for (watch = m->watches; watch; watch = watch->hh.next)
		watch->listed = false;
	err = sql__each(m->reader, take_job, m,
			"SELECT name, end_ns FROM jobs WHERE (end_ns > ? AND end_ns > imported_ns)"
			" OR name IN (SELECT job FROM findings WHERE state = 0)",
			"u", now_ns - ACTIVE_NS);
	HASH_SORT(m->watches, compare_names);
	HASH_ITER(hh, m->watches, watch, next) {
		if (err || watch->listed)
			continue;
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow uthash's lists */
		HASH_DEL(m->watches, watch);
		free_watch(watch);
	}
	return err;
}

static bool is_over(const struct watch *watch)
{
	return watch->ended && watch->turns_without_news >= EAGER_LOOKS;
}

/* Each collector takes an equal share, and lets go of what it has beyond that. */
static int claim_share(struct monitor *m, uint64_t now_ns, uint64_t next_ns)
{
	int64_t claimants = 1, room;
	int err = store__join_claimants(m->writer, now_ns, m->docket.lease_ns, &claimants);

	room = howmany((int64_t)HASH_COUNT(m->watches), MAX(claimants, 1));
	for (struct watch *watch = m->watches; watch; watch = watch->hh.next)
		room -= watch->ours && !is_over(watch);
	for (struct watch *watch = m->watches; watch && !err; watch = watch->hh.next) {
		if (is_over(watch))
			continue;
		room += watch->ours;
		if (room > 0)
			err = store__claim_job(m->writer, watch->job, now_ns, m->docket.lease_ns);
		else if (watch->ours)
			err = store__release_job(m->writer, watch->job);
		watch->ours = room > 0 && !err;
		watch->claim_ns = next_ns;
		room -= watch->ours;
		err = err == -EBUSY ? 0 : err;
	}
	return err;
}

/* One transaction renews them all, as soon as one is due. */
static int claim_jobs(struct monitor *m, uint64_t now_ns)
{
	uint64_t monotonic_ns = clock__monotonic_ns();
	struct watch *watch;
	bool due = false;

	for (watch = m->watches; watch; watch = watch->hh.next)
		due |= !is_over(watch) && watch->claim_ns <= monotonic_ns;
	if (!due)
		return 0;
	return store__end(m->writer,
			  store__begin(m->writer)
				  ?: claim_share(m, now_ns, monotonic_ns + LEASE_NS / 4));
}

static int look(struct monitor *m, struct watch *watch, uint64_t now_ns, struct diagnosis *out)
{
	int err;

	watch->diagnoser = watch->diagnoser ?: diagnoser__new(watch->job, m->options.diagnosis);
	if (!watch->diagnoser)
		return -ENOMEM;
	err = store__begin(m->reader) ?: diagnoser__look(watch->diagnoser, m->reader, now_ns, out);
	store__rollback(m->reader);
	return err;
}

static void examine(struct monitor *m, struct watch *watch)
{
	uint64_t now_ns = clock__unix_ns();
	bool active = watch->end_ns + ACTIVE_NS > now_ns;
	struct diagnosis diagnosis = { 0 };
	int result = active ? look(m, watch, now_ns, &diagnosis) : 0;

	if (!result)
		result = docket__apply(m->writer, &m->docket, watch->job,
				       active ? &diagnosis : NULL, now_ns);
	watch->ended = result >= 0 && diagnosis.ended;
	diagnosis__clear(&diagnosis);
	m->counters->looks++;
	if (result > 0)
		webhook__wake(m->webhook);
	if (result == -EBUSY) {
		watch->ours = false;
	} else if (result < 0) {
		m->counters->failed_looks++;
		log_warn_limited("cannot diagnose job %s: %s", watch->job, strerror(-result));
	}
}

static void pass(struct monitor *m, bool last)
{
	uint64_t now_ns = clock__unix_ns();
	int err = list_jobs(m, now_ns) ?: claim_jobs(m, now_ns);

	for (struct watch *watch = m->watches; watch && !err; watch = watch->hh.next) {
		if (clock__monotonic_ns() >= m->deadline_ns)
			return;
		if (!watch->ours || is_over(watch))
			rest_diagnoser(watch);
		else if (last || watch->turns_without_news < EAGER_LOOKS ||
			 watch->turns_without_news % SLACK_FACTOR == 0)
			examine(m, watch);
	}
	if (!err && m->pruned_ns + PRUNE_NS < clock__monotonic_ns()) {
		m->pruned_ns = clock__monotonic_ns();
		err = ledger__prune(m->writer, now_ns);
	}
	if (err) {
		m->counters->failed_looks++;
		log_warn_limited("cannot look for findings: %s", strerror(-err));
	}
}

/* It rests for at least as long as it worked, and so takes at most half a core. */
static uint64_t take_turn(void *context)
{
	struct monitor *m = context;
	uint64_t start_ns = clock__monotonic_ns(), took_ns;

	if (!m->caught_up && start_ns < m->passed_ns + MOST_BEHIND_NS)
		return m->options.interval_ns / 4;
	m->caught_up = false;
	pass(m, false);
	m->passed_ns = clock__monotonic_ns();
	took_ns = m->passed_ns - start_ns;
	return MAX(m->options.interval_ns, 2 * took_ns) - took_ns;
}

static void release(struct monitor *m)
{
	webhook__stop(m->webhook);
	if (m->writer)
		store__release_claims(m->writer);
	HASH_RELEASE_ALL(m->watches, free_watch);
	store__free(m->reader);
	store__free(m->writer);
	free(m);
}

int monitor__start(const struct monitor_options *options, const struct api_services *services,
		   struct monitor_counters *counters, struct monitor **out)
{
	bool alerts = options->webhook && *options->webhook;
	struct monitor *m;
	int err;

	*out = NULL;
	if (options->off) {
		if (alerts)
			log_warn("--webhook gets nothing, since --no-diagnosis makes no findings");
		return 0;
	}
	m = calloc(1, sizeof(*m));
	if (!m)
		return -ENOMEM;
	m->options = *options;
	m->counters = counters;
	m->docket =
		(struct docket_options){ services->data_dir, options->close_after_ns,
					 LEASE_NS + options->interval_ns, options->limits, alerts };
	m->passed_ns = m->pruned_ns = clock__monotonic_ns();
	m->deadline_ns = UINT64_MAX;
	err = store__connect(services->data_dir, services->database, STORE_WRITE, &m->writer);
	err = err ?: store__connect(services->data_dir, services->database, STORE_READ, &m->reader);
	if (!err && alerts)
		err = webhook__start(options->webhook, services, counters, &m->webhook);
	err = err ?: worker__start("monitor", take_turn, m, &m->worker);
	if (err) {
		release(m);
		return err;
	}
	*out = m;
	return 0;
}

void monitor__note_caught_up(struct monitor *m)
{
	if (m)
		m->caught_up = true;
}

void monitor__stop(struct monitor *m, bool complete)
{
	if (!m)
		return;
	m->deadline_ns = 0;
	worker__stop(m->worker);
	if (complete) {
		m->deadline_ns = clock__monotonic_ns() + MONITOR_LAST_PASS_S * NS_PER_S;
		m->docket.limits.per_hour = 0; /* nobody would store the capture */
		pass(m, true);
	}
	release(m);
}
