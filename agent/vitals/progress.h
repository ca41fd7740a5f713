/* progress.h - how far one process has come in each of its communicators. Main thread only. */
#ifndef LOCKSTEP_VITALS_PROGRESS_H
#define LOCKSTEP_VITALS_PROGRESS_H

#include "agent/profiles/event.h"
#include "agent/profiles/tables.h"
#include "common/collective.h"
#include "common/vector.h"

/* Beyond this, the communicator that has been idle longest is forgotten. */
#define PROGRESS_MAX_COMMUNICATORS 64
#define PROGRESS_CALLS_KEPT 32

/* All zeros is an empty one. */
struct progress {
	VECTOR(struct lane *) lanes;
};

/* `call` is a KIND_COLLECTIVE, and `detail` what its own says. Returns 0 or -ENOMEM. */
int progress__add_call(struct progress *progress, const struct event *call,
		       const struct collective_detail *detail);
void progress__add_transfer(struct progress *progress, const struct event *transfer);
/* Calls of that backend, or with NULL of any, may go unseen from now on. */
void progress__note_gap(struct progress *progress, const char *backend);
void progress__clear(struct progress *progress);

/* A process whose latest call came before quiet_ns gets its earlier calls written too. */
void progress__write(const struct progress *progress, uint64_t quiet_ns, struct tables *tables,
		     Wire__Vitals *out);

#endif
