/* world.h - the capture machine and real sessions, among made-up processes and on a fake clock. */
#ifndef LOCKSTEP_TEST_WORLD_H
#define LOCKSTEP_TEST_WORLD_H

#include "agent/captures/machine.h"
#include "agent/captures/session.h"
#include "tests/unit/agent/sent.h"

#define WORLD_START_NS (1000 * NS_PER_S)
#define WORLD_OFFSET_NS (1700000000 * NS_PER_S)
#define WORLD_TICK_NS (10 * NS_PER_MS)
#define WORLD_STEP_NS (100 * NS_PER_MS)

/* Each process gives a sample on every tick. Those with a step finish one every WORLD_STEP_NS. */
struct world {
	uint64_t now_ns;
	VECTOR(struct candidate) processes;
	struct machine *machine;
	struct history *history;
	struct pool *pool;
	struct outbox *outbox;
	struct sent sent;
	json_t *statuses, *memory;
	int collecting; /* how many members have their detail on */
};

extern struct world world;

/* Ranks 0 and 1 of job "train" (pids 10 and 11, in step 9), and "raylet" (pid 20) of job "ray". */
int world__set_up(void **state);
int world__tear_down(void **state);
/* As a crash does: the machine is replaced, and recalls its memory. */
void world__restart(void);

void world__run(uint64_t for_ns);
/* Sends a request. The text is its fields, with ' for ", less the braces and the version. */
void world__send(const char *fields);
void world__send_at(const char *fields, uint64_t sent_ns);
void world__emit(uint32_t pid, struct event event);

/* Of the last status with this id; NULL if there is none. */
const json_t *world__status(const char *id);
const char *world__text(const char *id, const char *key);

/* The recorded events of one kind and process. Times are the fake clock's. */
struct recorded {
	size_t count;
	uint64_t first_ns, last_ns;
	int64_t first_number, last_number;
};

struct recorded world__recorded(const char *id, uint32_t pid, Wire__Kind kind);

#endif
