#include "collector/export/profile/collapsed.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* Keyed by its labels, thread first and NULL last, since unequal frames can read the same. */
struct line {
	double counts[2];
};

static int add_lines(struct table *lines, const struct profile *profile, int side)
{
	table__each(struct profile_row, row, &profile->rows) {
		size_t depth = row->stack->depth;
		const char **labels = calloc(depth + 2, sizeof(*labels));
		struct line *line;

		if (!labels)
			return -ENOMEM;
		labels[0] = row->thread;
		for (size_t i = 0; i < depth; i++)
			labels[i + 1] = row->stack->frames[i]->label;
		line = table__get(lines, labels, (depth + 2) * sizeof(*labels));
		free(labels);
		if (!line)
			return -ENOMEM;
		line->counts[side] += row->amount.value * profile__count_scale(profile);
	}
	return 0;
}

static int compare_lines(const void *left, const void *right)
{
	const char *const *a = table__key(*(void *const *)left);
	const char *const *b = table__key(*(void *const *)right);

	while (*a && *a == *b)
		a++, b++;
	return strcmp(*a ?: "", *b ?: "");
}

int collapsed__write(const struct profile *profile, const struct profile *base, FILE *out)
{
	struct table lines = TABLE(struct line);
	int err = add_lines(&lines, profile, 1);
	double carries[2] = { 0 };

	if (!err && base)
		err = add_lines(&lines, base, 0);
	if (err)
		goto out;
	table__sort(&lines, compare_lines);
	table__each(struct line, line, &lines) {
		int64_t before = profile__round_on(line->counts[0], &carries[0]);
		int64_t count = profile__round_on(line->counts[1], &carries[1]);
		const char *const *labels = table__key(line);

		if (!before && !count)
			continue;
		for (size_t i = 0; labels[i]; i++)
			fprintf(out, "%s%s", i ? ";" : "", labels[i]);
		if (base)
			fprintf(out, " %" PRId64, before);
		fprintf(out, " %" PRId64 "\n", count);
	}
out:
	table__clear(&lines);
	return err;
}
