/* thread_dump.h - every thread's stack at one moment, with equal stacks shown once. */
#ifndef LOCKSTEP_THREAD_DUMP_H
#define LOCKSTEP_THREAD_DUMP_H

#include <jansson.h>

#include "collector/analysis/catalog.h"
#include "collector/store/store.h"

#define THREAD_DUMP_VERSION 1

struct thread_dump {
	struct store_selection selection;
	int64_t rank; /* negative for all */
	struct catalog catalog;
	struct table threads, groups;
};

/* Takes each thread's latest KIND_THREAD event. Clear *out whatever it returns: 0 or -errno. */
int thread_dump__load(struct store *store, const struct store_selection *selection, int64_t rank,
		      struct stack_view view, struct thread_dump *out);
void thread_dump__clear(struct thread_dump *dump); /* accepts all zeros */

void thread_dump__write_text(const struct thread_dump *dump, FILE *out);
json_t *thread_dump__json(const struct thread_dump *dump); /* NULL when out of memory */

#endif
