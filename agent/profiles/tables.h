/*
 * tables.h - the string, frame, stack, process and thread tables of the one message being built.
 * A failed allocation is remembered, and tables__attach() reports it.
 */
#ifndef LOCKSTEP_TABLES_H
#define LOCKSTEP_TABLES_H

#include "agent/profiles/pool.h"

struct tables;

/* offset_ns turns monotonic times into Unix ones. Only one may exist per pool at a time. */
struct tables *tables__new(struct pool *pool, uint64_t offset_ns);
void tables__free(struct tables *tables);

/* Each returns the value's index, adding it if it is new. */
uint32_t tables__text(struct tables *tables, const char *text);
uint32_t tables__stack(struct tables *tables, const struct stack *stack);
uint32_t tables__thread(struct tables *tables, const struct thread *thread);

uint64_t tables__unix_ns(const struct tables *tables, uint64_t monotonic_ns);

/* Memory that is freed with the tables, or NULL. */
void *tables__allocate(struct tables *tables, size_t bytes);
/* Points the batch at the tables. Returns 0 or -ENOMEM. */
int tables__attach(struct tables *tables, Wire__Batch *batch);

#endif
