/*
 * slots.h - a slot is the profile windows of one job from one agent that start within two minutes,
 * or within ten. Its summary is their sum, which spares a query from reading them all; a roll-up
 * replaces them with it. The row's `added` grows with each window, and `summed` and `rolled` are
 * what it was at those two steps, so a late window makes the summary stale and nothing is missed.
 * `due_ns` is when to make the summary, and 0 while it is fresh.
 */
#ifndef LOCKSTEP_STORE_SLOTS_H
#define LOCKSTEP_STORE_SLOTS_H

#include "collector/store/store.h"
#include "common/clock.h"

/* Part of the store's format. */
#define SLOT_SHORT_NS ((uint64_t)120 * NS_PER_S)
#define SLOT_LONG_NS ((uint64_t)600 * NS_PER_S)

struct slot {
	int64_t job, run;
	uint64_t length_ns, start_ns;
	int64_t added;
};

struct slots {
	struct slot *items;
	size_t count, capacity;
};

/* With ?1 to ?4 from SLOT_ARGUMENTS(), whose types are "iiuu". */
#define SLOT_IS " job = ?1 AND run = ?2 AND length_ns = ?3 AND start_ns = ?4"
#define SLOT_ARGUMENTS(slot) (slot)->job, (slot)->run, (slot)->length_ns, (slot)->start_ns
#define SLOT_COLUMNS " job, run, length_ns, start_ns, added "

struct sql_row;

/* A sql_visitor that appends SLOT_COLUMNS to a struct slots. */
int slots__take(struct sql_row *row, void *slots);
int slots__add_window(struct store *store, int64_t job, int64_t run, uint64_t start_ns);
/* Like store__each_sum(), for what a new summary of the slot must hold. */
int slot__each_part(struct store *store, const struct slot *slot, store_visitor visit,
		    void *context);

#endif
