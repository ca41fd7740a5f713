/*
 * ingest.h - puts messages from a source into the store, each exactly once. A source is told that a
 * message is safe only after the commit, and a replay changes nothing. One thread per handle.
 */
#ifndef LOCKSTEP_INGEST_H
#define LOCKSTEP_INGEST_H

#include "collector/store/store.h"
#include "common/message.h"

/* The most that a source puts in one transaction. */
#define INGEST_MAX_MESSAGES 256
#define INGEST_MAX_BYTES (8 << 20)

struct ingest_message {
	enum topic topic;
	const char *origin; /* its place in the source, the same in a replay */
	const void *data;
	size_t bytes;
	uint64_t sent_ns; /* Unix time, or 0 if the source does not know */
};

/* For metrics, which another thread reads. A message that is tried again counts again. */
struct ingest_counters {
	_Atomic uint64_t messages[TOPIC_COUNT], bytes, set_aside;
	_Atomic uint64_t lag_ns; /* the last message's age; whoever pumps sets it to 0 when idle */
	_Atomic bool failing;    /* and sets this while the store takes nothing */
};

struct ingest {
	struct store *store;
	/*
	 * Takes the JSON of the status and control topics, inside the transaction; it may see a
	 * message twice. Returns 0, -EBADMSG with a static *reason to set the message aside, or
	 * another -errno to have it retried. With NULL, those topics are passed over.
	 */
	int (*take_json)(void *context, struct store *store, const struct ingest_message *message,
			 const char **reason);
	void *context;
	struct ingest_counters *counters; /* may be NULL */
};

/*
 * Called between store__begin() and store__commit(). A message that can never be stored is set
 * aside, which counts as success. After a failure, roll back and offer the messages again.
 */
int ingest__take(const struct ingest *ingest, const struct ingest_message *message);

/*
 * The same for many, in transactions of its own, of which only the one for JSON takes a writer's
 * turn. After a failure, offer them all again; after -EAGAIN, at once.
 */
int ingest__take_all(const struct ingest *ingest, const struct ingest_message *messages,
		     size_t count);

/* Where messages come from. Each kind embeds this as its first member. */
struct source {
	/*
	 * Stores one transaction's worth without waiting for more. Returns 1 if more may be ready,
	 * 0 if not, or -errno. A failure loses nothing, and the next call tries again unless it was
	 * -ENOTRECOVERABLE.
	 */
	int (*pump)(struct source *source);
	void (*close)(struct source *source); /* also frees it */
	int fd; /* after pump() has returned 0, readable when there may be more */
};

#endif
