/*
 * marks_channel.h - the writing end of the marks ring, and what must outlast a full ring or a
 * restart of the agent: open actions, sums, metadata and the process's own capture.
 */
#ifndef LOCKSTEP_INJECT_MARKS_CHANNEL_H
#define LOCKSTEP_INJECT_MARKS_CHANNEL_H

#include <stdbool.h>

#include "agent/inject/marks_ring.h"
#include "agent/inject/writer.h"

#define CHANNEL_SUMS 1024

struct open_action {
	uint64_t handle, start_ns;
	uint32_t tid, name;
	const void *stack; /* names the stack that it was pushed on, or is NULL */
};

struct mark_sum {
	uint64_t count, time_ns;
	uint32_t name;
};

struct own_run {
	char key[MARKS_MAX_RUN_BYTES + 1]; /* "" before the first start */
	uint64_t id_hash, start_ns;
	uint32_t serial, options;
	bool active;
};

struct metadata_entry {
	char *key, *value;
};

struct channel {
	struct writer *writer; /* NULL if the ring could not be made */
	uint64_t opened_ns;
	uint64_t step, step_start_ns;
	struct own_run run;
	unsigned int open_count, metadata_count;
	struct open_action open[MARKS_MAX_OPEN]; /* oldest first */
	struct metadata_entry metadata[MARKS_MAX_METADATA];

	/* These belong to marks_channel.c. */
	uint64_t rang_ns;  /* the doorbell */
	uint64_t stale_ns; /* since when the agent's picture is wrong, or 0 */
	uint64_t stale_tail, unsent;
	uint32_t wake;
	struct mark_sum steps, actions[CHANNEL_SUMS];
};

/* Takes the lock and makes the ring if need be. channel__unlock() restores errno. */
struct channel *channel__lock(void);
void channel__unlock(void);

uint32_t channel__tid(void);
/* The header while an agent holds the lease, else NULL. */
const struct ring_header *channel__agent(const struct channel *channel);
/* Waits for the first agent, until the ring has this age at most. Call it without the lock. */
void channel__await_agent(uint64_t age_ns);

/* Sends a mark with `kind` set and no text. With no room, a step or an end goes into a sum. */
void channel__send(struct channel *channel, struct mark *mark);
/* Sends a mark and its text, which is cut if too long. Returns false if the ring is full. */
bool channel__send_text(struct channel *channel, struct mark *mark, const char *first,
			const char *second);
void channel__send_warning(struct channel *channel, const char *sentence);
/* These send the present state now, or when the ring has room again. */
void channel__send_run(struct channel *channel, uint64_t now_ns);
void channel__send_metadata(struct channel *channel, const struct metadata_entry *entry);

#endif
