#include "collector/coordination/coordinator.h"

#include <errno.h>
#include <string.h>

#include "collector/coordination/relay.h"
#include "collector/coordination/rulings.h"
#include "collector/coordination/statuses.h"
#include "collector/store/peers.h"
#include "collector/store/sql.h"
#include "common/log.h"
#include "common/mailbox.h"

#define IDLE_TURN_NS (500 * NS_PER_MS)
#define BUSY_TURN_NS (20 * NS_PER_MS)
/* Reviewing captures of thousands of nodes takes at most a fifth of ingestion's time. */
#define REST_FACTOR 4
/* A new consumer may wait for the partitions of the one before it. */
#define JOIN_NS (30 * NS_PER_S)
/* After so long without the store, the other collectors may not have come back to it yet. */
#define OUTAGE_NS (5 * NS_PER_S)

struct coordinator {
	struct coordinator_options options;
	struct store *store;
	struct relay *relay;   /* NULL when the agent reads the mailbox itself */
	uint64_t listening_ns; /* Unix time */
	uint64_t read_ns;      /* when the source last had nothing more */
	uint64_t reported_ns;  /* when the other collectors were last told so */
	uint64_t turn_ns, rest_ns;
	bool has_news;
};

/* One that was sent past the collector may get no answer. Bad ones are for the agents to refuse. */
static int take_request(struct store *store, const struct ingest_message *message, uint64_t now_ns)
{
	struct request_error error;
	struct request *r =
		request__parse(message->data, message->bytes, message->sent_ns ?: now_ns, &error);
	int err = 0;

	if (r && (r->type == REQUEST_START || r->type == REQUEST_STACKS) && r->expires_ns > now_ns)
		err = dossier__create(store, r->id, r, true, now_ns);
	request__free(r);
	return err == -EEXIST ? 0 : err;
}

static int take_json(void *context, struct store *store, const struct ingest_message *message,
		     const char **reason)
{
	struct coordinator *c = context;
	uint64_t now_ns = clock__unix_ns();

	if (message->topic == TOPIC_CONTROL)
		return take_request(store, message, now_ns);
	c->listening_ns = MIN(c->listening_ns, now_ns);
	c->has_news = true;
	return statuses__take(store, message->data, message->bytes, now_ns, reason);
}

int coordinator__new(const struct coordinator_options *options, struct ingest *ingest,
		     struct coordinator **out)
{
	struct coordinator *c = calloc(1, sizeof(*c));
	int err = 0;

	if (!c)
		return -ENOMEM;
	c->options = *options;
	c->store = ingest->store;
	c->listening_ns = c->read_ns = c->reported_ns = clock__unix_ns();
	if (options->kafka->brokers) {
		c->listening_ns += JOIN_NS;
		err = relay__open(options->kafka, options->data_dir, &c->relay);
	}
	if (err) {
		free(c);
		return err;
	}
	ingest->take_json = take_json;
	ingest->context = c;
	*out = c;
	return 0;
}

void coordinator__free(struct coordinator *c)
{
	if (c)
		relay__free(c->relay);
	free(c);
}

int coordinator__fd(const struct coordinator *c)
{
	return c->relay ? relay__fd(c->relay) : -1;
}

/* It is sent before it is stored. After a crash between the two, agents ignore the second. */
static int assign(struct coordinator *c, const char *id, const json_t *assignment)
{
	char *text = json_dumps(assignment, JSON_COMPACT);
	int err = text ? mailbox__post(c->options.data_dir, text, strlen(text)) : -ENOMEM;

	free(text);
	return err
		       ?: sql__execute(c->store, "UPDATE captures SET assignment = ? WHERE id = ?",
				       "jt", assignment, id);
}

/* Chunks that keep coming are a sign of life, as statuses queue behind them. */
static int note_progress(struct coordinator *c, struct dossier *d, uint64_t now_ns)
{
	int64_t chunks = 0;

	vector__each(a, &d->answers)
		chunks += a->stored_chunks;
	if (chunks == d->noted_chunks)
		return 0;
	d->changed_ns = now_ns;
	return sql__execute(c->store, "UPDATE captures SET chunks = ?, changed_ns = ? WHERE id = ?",
			    "iut", chunks, now_ns, d->id);
}

static int review(struct coordinator *c, const char *id, const struct ruling_clock *clock)
{
	struct dossier dossier;
	json_t *assignment = NULL;
	int err = dossier__load(c->store, id, NULL, &dossier);

	err = err ?: note_progress(c, &dossier, clock__unix_ns());
	/* Another collector may have closed it since it was listed. */
	if (!err && !dossier.closed)
		assignment = ruling__assignment(&dossier, clock);
	if (assignment)
		err = assign(c, id, assignment);
	else if (!err && !dossier.closed && ruling__closes(&dossier, clock))
		err = dossier__close(c->store, &dossier);
	json_decref(assignment);
	dossier__clear(&dossier);
	return err;
}

/* An answer may be waiting for any collector, so deadlines pass by the one that is furthest behind.
 */
static int wait_for_peers(struct coordinator *c, bool caught_up, struct ruling_clock *clock)
{
	uint64_t now_ns = clock->now_ns;
	int err = 0;

	if (caught_up)
		c->read_ns = now_ns;
	if (now_ns - c->reported_ns > OUTAGE_NS) {
		c->listening_ns = MAX(c->listening_ns, now_ns);
		clock->listening_ns = UINT64_MAX;
	}
	if (now_ns - c->reported_ns >= IDLE_TURN_NS) {
		err = peers__report(c->store, c->read_ns, now_ns + JOIN_NS);
		c->reported_ns = err ? c->reported_ns : now_ns;
	}
	return err ?: peers__furthest_behind(c->store, &clock->now_ns);
}

static int review_all(struct coordinator *c, bool caught_up)
{
	struct ruling_clock clock = { clock__unix_ns(), caught_up ? c->listening_ns : UINT64_MAX,
				      c->options.patience_ns };
	json_t *ids = NULL;
	int err = store__is_shared(c->store) ? wait_for_peers(c, caught_up, &clock) : 0;

	err = err ?: dossier__list(c->store, false, &ids);
	if (!err && json_array_size(ids)) {
		err = store__begin(c->store);
		for (size_t i = 0; i < json_array_size(ids) && !err; i++)
			err = review(c, json_string_value(json_array_get(ids, i)), &clock);
		err = err ?: store__commit(c->store);
		store__rollback(c->store);
	}
	json_decref(ids);
	return err;
}

static uint64_t next_turn_ns(const struct coordinator *c)
{
	return c->turn_ns + MAX(c->has_news ? BUSY_TURN_NS : IDLE_TURN_NS, c->rest_ns);
}

int coordinator__tick(struct coordinator *c, bool caught_up)
{
	uint64_t now_ns = clock__monotonic_ns();

	if (now_ns >= next_turn_ns(c)) {
		int err = review_all(c, caught_up);

		if (err)
			log_warn_limited("cannot coordinate captures: %s", strerror(-err));
		/* A turn that could not judge deadlines is soon followed by one that can. */
		c->has_news = !err && !caught_up;
		c->turn_ns = clock__monotonic_ns();
		c->rest_ns = MIN(REST_FACTOR * (c->turn_ns - now_ns), NS_PER_S);
		now_ns = c->turn_ns;
	}
	if (c->relay)
		relay__pump(c->relay);
	return (int)howmany(next_turn_ns(c) - now_ns, NS_PER_MS);
}
