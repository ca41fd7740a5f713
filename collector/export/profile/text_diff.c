#include <math.h>
#include <string.h>

#include "collector/export/profile/text.h"
#include "collector/export/wording.h"
#include "common/macros.h"

/* A change of fewer standard errors than this is marked as noise. */
#define NOISE_SIGMAS 3
/* In percentage points: what prints as 0.0. */
#define SMALLEST_CHANGE 0.05

struct change {
	const struct function *function;
	double total, self; /* in percentage points */
};

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return COMPARE(fabs(b->total), fabs(a->total))
		       ?: COMPARE(fabs(b->self), fabs(a->self))
				  ?: strcmp(a->function->label, b->function->label);
}

/* The test for two proportions. Only CPU samples are independent draws. */
static bool is_noise(const struct change *change, const struct profile *base,
		     const struct profile *other)
{
	const struct function_share *sides = change->function->sides;
	double n = base->total.value, m = other->total.value, pooled;

	if (base->type != PROFILE_CPU || n <= 0 || m <= 0)
		return false;
	pooled = (sides[0].total + sides[1].total) / (n + m);
	return fabs(change->total) / 100 <
	       NOISE_SIGMAS * sqrt(pooled * (1 - pooled) * (1 / n + 1 / m));
}

static void write_side(const char *name, const struct profile *profile, FILE *out)
{
	fprintf(out, "%s: %s; %s; %s\n", name, wording__selection(profile).text,
		wording__total(profile).text, wording__period(profile).text);
	if (profile->present_ns > 0)
		fprintf(out, "%*s  %s\n", (int)strlen(name), "", wording__coverage(profile).text);
}

static void write_changes(const struct profile *base, const struct profile *other,
			  const struct change *changes, size_t rows, FILE *out)
{
	bool any_noise = false;

	fprintf(out, "\n%8s %7s %7s %7s %12s %12s  FUNCTION\n", "CHANGE ", "SELF", "A%", "B%", "A",
		"B");
	for (const struct change *change = changes; change < changes + rows; change++) {
		const struct function_share *sides = change->function->sides;
		bool noise = is_noise(change, base, other);

		fprintf(out, "%+7.1f%c %+7.1f %6.1f%% %6.1f%% %12s %12s  %s\n", change->total,
			noise ? '~' : ' ', change->self,
			wording__percent(sides[0].total, base->total.value),
			wording__percent(sides[1].total, other->total.value),
			wording__value(base, sides[0].total).text,
			wording__value(other, sides[1].total).text, change->function->label);
		any_noise |= noise;
	}
	fputs("\nCHANGE and SELF are B's share less A's, in percentage points.\n", out);
	if (any_noise)
		fputs("~ marks a change that is within sampling error.\n", out);
}

int text__write_diff(const struct profile *base, const struct profile *other,
		     const struct text_options *options, FILE *out)
{
	struct table functions = TABLE(struct function);
	VECTOR(struct change) changes = { 0 };
	int err = functions__add(&functions, base, options->grain, 0)
			  ?: functions__add(&functions, other, options->grain, 1);

	table__each(struct function, function, &functions) {
		const struct function_share *a = &function->sides[0], *b = &function->sides[1];
		double n = base->total.value, m = other->total.value;
		struct change change = {
			function,
			wording__percent(b->total, m) - wording__percent(a->total, n),
			wording__percent(b->self, m) - wording__percent(a->self, n),
		};

		if (!err && fmax(fabs(change.total), fabs(change.self)) >= SMALLEST_CHANGE)
			err = vector__push(&changes, change);
	}
	if (err)
		goto out;
	fprintf(out, "%s profiles compared\n", wording__type(base));
	write_side("A", base, out);
	write_side("B", other, out);
	if (changes.count) {
		qsort(changes.items, changes.count, sizeof(*changes.items), compare_changes);
		write_changes(base, other, changes.items,
			      text_limit__apply(options->limit, changes.count), out);
	} else {
		fputs("\nEvery function has the same share in both.\n", out);
	}
out:
	vector__free(&changes);
	table__clear(&functions);
	return err;
}
