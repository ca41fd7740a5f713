/* option_sources.h - a service's options from its environment and a file. Private to options.c. */
#ifndef LOCKSTEP_OPTION_SOURCES_H
#define LOCKSTEP_OPTION_SOURCES_H

#include "common/options.h"

enum option_source {
	OPTION_FROM_DEFAULT,
	OPTION_FROM_FILE,
	OPTION_FROM_ENVIRONMENT,
	OPTION_FROM_FLAG,
};

struct option_slot {
	const struct option_row *row;
	void *field;
	enum option_source source; /* a lower one no longer changes it */
};

/* Both return 0, or -errno after logging the cause. Values live as long as the program. */
int option_sources__read_environment(struct option_slot *slots, int count, const char *prefix);
int option_sources__read_file(struct option_slot *slots, int count, const char *path);

#endif
