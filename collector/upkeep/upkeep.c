#include "collector/upkeep/upkeep.h"

#include <errno.h>
#include <string.h>

#include "collector/store/lease.h"
#include "collector/store/slots.h"
#include "collector/upkeep/summaries.h"
#include "common/clock.h"
#include "common/heap.h"
#include "common/log.h"
#include "common/macros.h"
#include "common/worker.h"

#define FLEET_ROLL_UP_NS (12 * 3600 * NS_PER_S)
#define LEAST_BYTES (1 << 20)
#define IDLE_NS NS_PER_S
#define RETRY_NS (5 * NS_PER_S)
#define RETENTION_EVERY_NS (10 * NS_PER_S)
#define HEAP_EVERY_NS (10 * NS_PER_S)
#define DUTY_NS (60 * NS_PER_S)

struct upkeep {
	struct upkeep_options options;
	struct store *store;
	struct worker *worker;
	uint64_t retention_ns; /* when it is next due, on the monotonic clock */
	uint64_t heap_ns;      /* likewise */
};

#define FIELD(name) offsetof(struct upkeep_options, name)
const struct option_row upkeep_option_rows[] = {
	{ "retain-for", OPTION_DURATION, FIELD(retention.age_ns), "TIME",
	  .help = "Delete data that is older, such as 30d (default 0: never)" },
	{ "retain-size", OPTION_SIZE, FIELD(retention.bytes), "BYTES",
	  .help = "Delete the oldest data when there is more, such as 100GB (default 0: never)" },
	{ "roll-up-after", OPTION_DURATION, FIELD(roll_up_after_ns), "TIME",
	  .help = "Merge older windows into ones of 10 minutes (default 12h with --brokers, or "
		  "else 0: never)" },
	{ 0 },
};

static bool is_too_brief(const char *option, uint64_t time_ns)
{
	if (!time_ns || time_ns >= SLOT_LONG_NS)
		return false;
	log_error("%s takes at least 10m, or 0 for never; give a unit, as in 12h or 30d", option);
	return true;
}

int upkeep_options__settle(struct upkeep_options *options, bool serves_a_fleet)
{
	if (is_too_brief("--retain-for", options->retention.age_ns) ||
	    is_too_brief("--roll-up-after", options->roll_up_after_ns))
		return -EINVAL;
	if (options->retention.bytes && options->retention.bytes < LEAST_BYTES) {
		log_error("--retain-size takes at least 1MB, or 0 for no limit; give a unit, as in "
			  "100GB");
		return -EINVAL;
	}
	if (options->roll_up_after_ns == UPKEEP_UNSET)
		options->roll_up_after_ns = serves_a_fleet ? FLEET_ROLL_UP_NS : 0;
	options->summarises = serves_a_fleet || options->roll_up_after_ns;
	return 0;
}

static int delete_old(struct upkeep *u, uint64_t now_ns)
{
	const struct retention *limits = &u->options.retention;
	int result;

	if ((!limits->age_ns && !limits->bytes) || clock__monotonic_ns() < u->retention_ns)
		return 0;
	/* Two collectors would each delete the excess. */
	result = store__claim_duty(u->store, "retention", now_ns, DUTY_NS);
	result = result ?: retention__enforce(limits, u->store, now_ns);
	result = result ?: store__trim(u->store);
	if (result <= 0)
		u->retention_ns = clock__monotonic_ns() + RETENTION_EVERY_NS;
	return result == -EBUSY ? 0 : result;
}

static int roll_up(struct upkeep *u, uint64_t now_ns)
{
	uint64_t age_ns = u->options.roll_up_after_ns;

	return age_ns && age_ns < now_ns ? summaries__roll_up(u->store, now_ns - age_ns) : 0;
}

static int summarise(struct upkeep *u, uint64_t now_ns)
{
	return u->options.summarises ? summaries__make(u->store, now_ns) : 0;
}

/* Or else the collector would stay as large as its largest summary made it. */
static void tidy_heap(struct upkeep *u)
{
	if (clock__monotonic_ns() < u->heap_ns)
		return;
	heap__return_freed();
	u->heap_ns = clock__monotonic_ns() + HEAP_EVERY_NS;
}

/* One chore that fails, as for lack of space, does not stop the others, which may free some. */
static uint64_t take_turn(void *u)
{
	static const struct {
		int (*run)(struct upkeep *u, uint64_t now_ns);
		const char *name;
	} chores[] = { { delete_old, "delete old data" },
		       { roll_up, "roll up old windows" },
		       { summarise, "add up windows" } };
	bool busy = false, failed = false;

	for (size_t i = 0; i < ARRAY_SIZE(chores); i++) {
		int result = chores[i].run(u, clock__unix_ns());

		busy |= result > 0 || result == -EAGAIN;
		if (result < 0 && result != -EAGAIN) {
			log_warn_limited("cannot %s: %s; the collector keeps trying",
					 chores[i].name, strerror(-result));
			failed = true;
		}
	}
	if (!busy)
		tidy_heap(u);
	return busy ? 0 : failed ? RETRY_NS : IDLE_NS;
}

int upkeep__start(const struct upkeep_options *options, const char *dir, const char *database,
		  struct upkeep **out)
{
	struct upkeep *u;
	int err;

	*out = NULL;
	if (!options->summarises && !options->retention.age_ns && !options->retention.bytes)
		return 0;
	u = calloc(1, sizeof(*u));
	if (!u)
		return -ENOMEM;
	u->options = *options;
	err = store__connect(dir, database, STORE_WRITE, &u->store);
	err = err ?: worker__start("upkeep", take_turn, u, &u->worker);
	if (err)
		upkeep__free(u);
	else
		*out = u;
	return err;
}

void upkeep__free(struct upkeep *u)
{
	if (!u)
		return;
	if (u->worker) {
		worker__stop(u->worker);
		store__release_claims(u->store);
	}
	store__free(u->store);
	free(u);
}
