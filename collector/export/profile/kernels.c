#include "collector/export/profile/kernels.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>

#include "collector/api/values.h"
#include "collector/export/wording.h"
#include "common/macros.h"

static double quantile_ns(const struct kernel_times *times, double quantile)
{
	return fmin(durations__quantile_ns(&times->durations, quantile), (double)times->longest_ns);
}

static double coverage(const struct profile *profile)
{
	return profile->present_ns > 0 ? profile->traced_ns / profile->present_ns : 0;
}

static void write_row(const struct kernel_times *times, FILE *out)
{
	char rank[16] = "none";

	if (times->rank >= 0)
		snprintf(rank, sizeof(rank), "%d", times->rank);
	fprintf(out, "%6s %10" PRIu64 " %12s %12s %12s %12s\n", rank, times->count,
		wording__duration(times->time_ns / (double)MAX(times->count, 1)).text,
		wording__duration(quantile_ns(times, 0.5)).text,
		wording__duration(quantile_ns(times, 0.99)).text,
		wording__duration((double)times->longest_ns).text);
}

void kernels__write_text(const struct profile *profile, struct text_limit limit, FILE *out)
{
	size_t count = profile->kernels.values.count, rows = text_limit__apply(limit, count);

	fprintf(out, "Kernel durations of %s\n%s\n", wording__selection(profile).text,
		wording__period(profile).text);
	fprintf(out, "Coverage: traced for %.1f%% of the time; counts are of the kernels seen\n",
		100 * coverage(profile));
	for (size_t i = 0; i < rows; i++) {
		const struct profile_kernel *kernel = profile->kernels.values.items[i];

		fprintf(out, "\n%s\n%6s %10s %12s %12s %12s %12s\n", kernel->label, "RANK", "SEEN",
			"MEAN", "P50", "P99", "LONGEST");
		table__each(struct kernel_times, times, &kernel->ranks)
			write_row(times, out);
	}
	if (rows < count)
		fprintf(out, "\n(%zu more kernels; --limit 100%% shows all)\n", count - rows);
}

static json_t *describe_rank(const struct kernel_times *times)
{
	json_t *buckets = json_array();
	int failed = 0;

	vector__each(bucket, &times->durations)
		failed |= json_array_append_new(
			buckets,
			json_pack("{so so so}", "from_ns",
				  value__count(durations__floor_ns(bucket->number)), "to_ns",
				  value__count(durations__floor_ns(bucket->number + 1)), "count",
				  value__count(bucket->count)));
	if (failed) {
		json_decref(buckets);
		return NULL;
	}
	return json_pack("{so so sI sI sI so so}", "rank", value__rank(times->rank), "count",
			 value__count(times->count), "time_ns",
			 (json_int_t)profile__round(times->time_ns), "p50_ns",
			 (json_int_t)profile__round(quantile_ns(times, 0.5)), "p99_ns",
			 (json_int_t)profile__round(quantile_ns(times, 0.99)), "longest_ns",
			 value__count(times->longest_ns), "buckets", buckets);
}

int kernels__write_json(const struct profile *profile, FILE *out)
{
	json_t *kernels = json_array();
	json_t *document =
		json_pack("{si ss sf so}", "version", KERNELS_VERSION, "job", profile->filter.job,
			  "coverage", coverage(profile), "kernels", kernels);
	int failed = 0;

	if (!document)
		return -ENOMEM;
	table__each(struct profile_kernel, kernel, &profile->kernels) {
		json_t *ranks = json_array();

		table__each(struct kernel_times, times, &kernel->ranks)
			failed |= json_array_append_new(ranks, describe_rank(times));
		failed |= json_array_append_new(kernels, json_pack("{ss so}", "name",
								   (const char *)table__key(kernel),
								   "ranks", ranks));
	}
	if (!failed) {
		json_dumpf(document, out, JSON_COMPACT | JSON_ENSURE_ASCII);
		fputc('\n', out);
	}
	json_decref(document);
	return failed ? -ENOMEM : 0;
}
