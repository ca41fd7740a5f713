#include <string.h>

#include "collector/export/profile/text.h"
#include "collector/export/wording.h"
#include "common/macros.h"

/* The tables after the cumulative one are summaries. */
#define SUMMARY_ROWS 10

static void write_coverage(const struct profile *profile, FILE *out)
{
	struct phrase overhead = wording__overhead(&profile->overhead);
	double total = profile->total.value;

	if (profile->present_ns > 0)
		fprintf(out, "Coverage: %s\n", wording__coverage(profile).text);
	if (overhead.text[0])
		fprintf(out, "Overhead: %s\n", overhead.text);
	if (total <= 0)
		return;
	fprintf(out, "Stacks: %.1f%% truncated", wording__percent(profile->truncated, total));
	if (!profile->catalog->view.python_only)
		fprintf(out, ", %.1f%% with a frame found by scanning",
			wording__percent(profile->scanned, total));
	fputc('\n', out);
}

static void write_losses(const struct store_losses *losses, FILE *out)
{
	vector__each(loss, &losses->counters)
		fprintf(out, "Loss: %s\n", wording__loss(loss).text);
	vector__each(gap, &losses->gaps)
		fprintf(out, "Loss: %s\n", wording__gap(gap).text);
	if (!losses->counters.count && !losses->gaps.count)
		fputs("Losses: none\n", out);
}

static void write_source(const struct profile *profile, const struct profile_source *source,
			 FILE *out)
{
	const struct profile_amount *amount = &source->amount;
	struct phrase second = { "-" };
	char rank[32] = "none";

	if (source->rank >= 0)
		snprintf(rank, sizeof(rank), "%d%s", source->rank,
			 source->helper ? " helpers" : "");
	if (profile->type == PROFILE_CPU)
		second = wording__duration(amount->time_ns);
	else if (profile->type == PROFILE_OFFCPU)
		second = wording__duration(amount->runnable);
	else if (source->present_ns > 0)
		snprintf(second.text, sizeof(second.text), "%.1f%%",
			 wording__percent(source->traced_ns, source->present_ns));
	fprintf(out, "%-12s %6.1f%% %12s %12s  %s\n", rank,
		wording__percent(amount->value, profile->total.value),
		wording__value(profile, amount->value - amount->runnable).text, second.text,
		source->node);
}

static void write_sources(const struct profile *profile, FILE *out)
{
	static const char *const titles[][2] = {
		[PROFILE_CPU] = { "SAMPLES", "CPU TIME" },
		[PROFILE_OFFCPU] = { "BLOCKED", "RUNNABLE" },
		[PROFILE_GPU] = { "DEVICE TIME", "TRACED" },
		[PROFILE_LAUNCH] = { "LAUNCHES", "TRACED" },
		[PROFILE_SYNC] = { "IN CALLS", "TRACED" },
	};

	if (!profile->sources.values.count)
		return;
	fprintf(out, "\n%-12s %7s %12s %12s  NODE\n", "RANK", "SHARE", titles[profile->type][0],
		titles[profile->type][1]);
	table__each(struct profile_source, source, &profile->sources)
		write_source(profile, source, out);
}

static void write_action(const struct profile_action *action, const char *name, FILE *out)
{
	fprintf(out, "%12.0f %12s %12s  %s\n", action->count,
		wording__duration(action->time_ns).text,
		wording__duration(action->count > 0 ? action->time_ns / action->count : 0).text,
		name);
}

static void write_actions(const struct profile *profile, FILE *out)
{
	if (!profile->actions.values.count && profile->steps.count <= 0)
		return;
	fprintf(out, "\n%12s %12s %12s  ACTION\n", "CALLS", "TIME", "MEAN");
	if (profile->steps.count > 0)
		write_action(&profile->steps, "[step]", out);
	table__each(struct profile_action, action, &profile->actions)
		write_action(action, action->name, out);
}

static const struct function_share *share_of(const void *entry)
{
	return &(*(const struct function *const *)entry)->sides[0];
}

static int by_label(const void *left, const void *right)
{
	const struct function *a = *(void *const *)left, *b = *(void *const *)right;

	return strcmp(a->label, b->label);
}

static int by_total(const void *left, const void *right)
{
	const struct function_share *a = share_of(left), *b = share_of(right);
	int order = COMPARE(b->total, a->total) ?: COMPARE(b->self, a->self);

	return order ?: by_label(left, right);
}

static int by_self(const void *left, const void *right)
{
	const struct function_share *a = share_of(left), *b = share_of(right);
	int order = COMPARE(b->self, a->self) ?: COMPARE(b->total, a->total);

	return order ?: by_label(left, right);
}

static int by_innermost(const void *left, const void *right)
{
	const struct function_share *a = share_of(left), *b = share_of(right);
	int order = COMPARE(b->innermost, a->innermost) ?: COMPARE(b->total, a->total);

	return order ?: by_label(left, right);
}

static void write_cumulative(const struct profile *profile, const struct table *functions,
			     size_t rows, FILE *out)
{
	bool waits = profile->type == PROFILE_OFFCPU;
	double whole = profile->total.value;

	fprintf(out, "\n%7s %7s %12s %12s  FUNCTION\n", "TOTAL%", "SELF%",
		waits ? "BLOCKED" : "TOTAL", waits ? "RUNNABLE" : "SELF");
	for (size_t i = 0; i < rows; i++) {
		const struct function *function = functions->values.items[i];
		const struct function_share *share = &function->sides[0];

		fprintf(out, "%6.1f%% %6.1f%% %12s %12s  %s\n",
			wording__percent(share->total, whole), wording__percent(share->self, whole),
			wording__value(profile, share->total - share->runnable).text,
			wording__value(profile, waits ? share->runnable : share->self).text,
			function->label);
	}
	if (rows < functions->values.count)
		fprintf(out, "(%zu more rows; --limit 100%% shows all)\n",
			functions->values.count - rows);
}

static void write_summary(const struct profile *profile, struct table *functions, size_t rows,
			  bool python, FILE *out)
{
	table__sort(functions, python ? by_innermost : by_self);
	for (size_t i = 0; i < MIN(rows, SUMMARY_ROWS); i++) {
		const struct function *function = functions->values.items[i];
		double value = python ? function->sides[0].innermost : function->sides[0].self;

		if (value <= 0)
			break;
		if (!i)
			fprintf(out, "\n%7s %12s  %s\n", "SHARE", "AMOUNT",
				python ? "INNERMOST PYTHON FRAME" : "LEAF");
		fprintf(out, "%6.1f%% %12s  %s\n", wording__percent(value, profile->total.value),
			wording__value(profile, value).text, function->label);
	}
}

int text__write_profile(const struct profile *profile, const struct store_losses *losses,
			const struct text_options *options, FILE *out)
{
	struct table functions = TABLE(struct function);
	int err = functions__add(&functions, profile, options->grain, 0);
	size_t rows = text_limit__apply(options->limit, functions.values.count);

	if (err)
		goto out;
	fprintf(out, "%s profile of %s\n%s; %s\n", wording__type(profile),
		wording__selection(profile).text, wording__total(profile).text,
		wording__period(profile).text);
	write_coverage(profile, out);
	write_losses(losses, out);
	write_sources(profile, out);
	write_actions(profile, out);
	text__write_collectives(profile, out);
	if (!rows)
		goto out;
	table__sort(&functions, by_total);
	write_cumulative(profile, &functions, rows, out);
	/* The cumulative table starts with the roots, and a short one never gets to the work. */
	if (rows < functions.values.count)
		write_summary(profile, &functions, rows, false, out);
	if (!profile->catalog->view.python_only || profile->type != PROFILE_CPU)
		write_summary(profile, &functions, rows, true, out);
out:
	table__clear(&functions);
	return err;
}
