/*
 * ring_view.h - the consumer's end of one BPF ring. libbpf maps a ring twice over, so that it
 * counts twice in the agent's resident size; this maps only as much more as one record can need.
 */
#ifndef LOCKSTEP_RING_VIEW_H
#define LOCKSTEP_RING_VIEW_H

#include <stdbool.h>
#include <stddef.h>

struct ring_view;

/* Returns whether to go on. The record is consumed either way. */
typedef bool (*ring_visitor)(void *context, const void *record, size_t bytes);

/* Returns 0 or -errno. The caller owns *out, set only on success, and keeps the fd. */
int ring_view__new(int map_fd, struct ring_view **out);
void ring_view__free(struct ring_view *view); /* accepts NULL */

/* Visits records in order, up to the first that is still being written. */
void ring_view__consume(struct ring_view *view, ring_visitor visit, void *context);

#endif
