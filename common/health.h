/*
 * health.h - serves /healthz, /readyz and /metrics on threads of its own, with no token. Every
 * function accepts NULL, which is a program that was given no address.
 */
#ifndef LOCKSTEP_HEALTH_H
#define LOCKSTEP_HEALTH_H

#include "common/metrics.h"
#include "common/options.h"

struct health_options {
	const char *listen; /* NULL: nothing is served */
	/* Runs on the server's threads, one call at a time. Returns 0 or -errno. */
	int (*write_metrics)(void *context, struct metrics *metrics);
	void *context;
};

/* --metrics-listen, for a struct health_options. */
extern const struct option_row health_option_rows[];

struct health;

/* It starts alive and not ready. Returns 0, or -errno after logging; -EINVAL is wrong usage. */
int health__start(const struct health_options *options, struct health **out);
void health__free(struct health *health);

/*
 * The main loop calls this on every turn; when it has not for five minutes, /healthz fails.
 * `trouble` is a static sentence that says why the program is not ready, or NULL.
 */
void health__beat(struct health *health, const char *trouble);

#endif
