/* text.h - profiles as tables for a terminal. No byte of the output can drive one. */
#ifndef LOCKSTEP_TEXT_H
#define LOCKSTEP_TEXT_H

#include "collector/analysis/functions.h"

/* How much of a table to print: `rows` of it, or with 0 rows a fraction of its rows. */
struct text_limit {
	size_t rows;
	double fraction;
};

struct text_options {
	struct text_limit limit;
	enum function_grain grain;
};

/* "30" is rows; "0.25" and "25%" are fractions. Returns 0 or -EINVAL. */
int text_limit__parse(const char *text, struct text_limit *out);
size_t text_limit__apply(struct text_limit limit, size_t rows);

/* Both return 0 or -ENOMEM. */
int text__write_profile(const struct profile *profile, const struct store_losses *losses,
			const struct text_options *options, FILE *out);
int text__write_diff(const struct profile *base, const struct profile *other,
		     const struct text_options *options, FILE *out);
/* A part of a profile. It writes nothing for a job with no collectives. */
void text__write_collectives(const struct profile *profile, FILE *out);

#endif
