/* metrics.h - writes Prometheus's text format. The caller checks ferror(). */
#ifndef LOCKSTEP_METRICS_H
#define LOCKSTEP_METRICS_H

#include <stdio.h>

/* The family that metrics__add() adds to. */
struct metrics {
	FILE *out;
	const char *name;
};

/* Starts a family. A name that ends in "_total" is a counter, and any other a gauge. */
void metrics__family(struct metrics *metrics, const char *name, const char *help);
/* `labels` is NULL, or names and values in turn, ending in NULL. Values are any valid UTF-8. */
void metrics__add(struct metrics *metrics, const char *const *labels, double value);
/* A family with one value and no labels. */
void metrics__single(struct metrics *metrics, const char *name, const char *help, double value);
/* The release, and this process's CPU time, memory and descriptors, under their usual names. */
void metrics__process(struct metrics *metrics);

#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

#endif
