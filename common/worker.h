/* worker.h - a thread that does a piece of work again and again, and rests in between. */
#ifndef LOCKSTEP_WORKER_H
#define LOCKSTEP_WORKER_H

#include <stdint.h>

struct worker;

/* Returns the nanoseconds to rest. */
typedef uint64_t (*worker_turn)(void *context);

/* The first turn begins at once. Returns 0 or -errno. */
int worker__start(const char *name, worker_turn turn, void *context, struct worker **out);
/* Ends the rest, or skips the next one. Any thread. */
void worker__wake(struct worker *worker);
/* Waits for the turn under way, and frees the worker. Accepts NULL. */
void worker__stop(struct worker *worker);

#endif
