/* functions.h - a profile summed by function or Python line, and the same for two profiles. */
#ifndef LOCKSTEP_FUNCTIONS_H
#define LOCKSTEP_FUNCTIONS_H

#include "collector/analysis/profile.h"

enum function_grain {
	GRAIN_LINE,     /* a Python function has a row for each line */
	GRAIN_FUNCTION, /* it has one row, named by the line that defines it */
};

struct function_share {
	double total;     /* stacks that contain it; recursion counts once */
	double runnable;  /* the part of `total` that waited for a CPU */
	double self;      /* stacks that end in it */
	double innermost; /* stacks whose innermost Python frame it is */
};

struct function {
	const char *label;
	struct function_share sides[2];
	const struct profile_row *counted; /* the last row that added to `total` */
};

/* Adds a profile to one side of a table of struct function. Both sides share one catalog. */
int functions__add(struct table *functions, const struct profile *profile,
		   enum function_grain grain, int side);

#endif
