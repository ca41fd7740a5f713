/*
 * devices.c - finds slow GPUs. A host waits as long for its own slow GPU as its peers wait for that
 * one, so hosts show nothing. It takes the durations of kernels, or else the clocks.
 */
#include <errno.h>
#include <math.h>

#include "collector/diagnosis/inquiry.h"
#include "collector/diagnosis/phrases.h"
#include "collector/diagnosis/statistics.h"

#define MIN_SLOWNESS 0.055 /* as a logarithm; sound GPUs differ by a few percent */
#define GRAVE_CLOCK_LOSS 0.2
#define CLOCK_DEVIATION 0.01
#define MIN_UTILIZATION 0.5
#define MIN_ROTATION 0.1
#define MIN_KERNELS 3
#define MAX_OPINIONS 63
#define MAX_CULPRITS 256

/* What kernels of one name usually take. */
struct norm {
	double means_ns[MAX_OPINIONS]; /* of some ranks, sorted */
	size_t count;
	double median_ns;
};

struct kernel_total {
	double count, ns;
};

struct devices {
	struct inquiry *inquiry;
	const struct span *span;
	size_t name_count;
	struct norm **norms;         /* by name; NULL for what is no kernel's */
	struct kernel_total *totals; /* by name, of one rank at a time */
	VECTOR(uint32_t) names;      /* that the totals have */
	struct series series;
	struct outliers outliers;
};

static int total_kernels(struct devices *devices, size_t rank, size_t first_slot)
{
	const struct span *span = devices->span;

	vector__each(name, &devices->names)
		devices->totals[*name] = (struct kernel_total){ 0 };
	devices->names.count = 0;
	for (size_t slot = first_slot; slot < span->slot_count; slot++) {
		const struct cell *cell = span__cell(span, rank, slot);

		for (uint32_t i = 0; cell->usable && i < cell->window_count; i++) {
			vector__each(kernel, &cell->windows[i].kernels) {
				struct kernel_total *total = &devices->totals[kernel->name];

				if (total->count <= 0 &&
				    vector__push(&devices->names, kernel->name))
					return -ENOMEM;
				total->count += kernel->count;
				total->ns += (double)kernel->count * kernel->mean_ns;
			}
		}
	}
	return 0;
}

static int add_opinions(struct devices *devices, size_t rank)
{
	int err = total_kernels(devices, rank, 0);

	vector__each(name, &devices->names) {
		const struct kernel_total *total = &devices->totals[*name];
		struct norm **norm = &devices->norms[*name];

		if (total->count < MIN_KERNELS)
			continue;
		*norm = *norm ?: calloc(1, sizeof(**norm));
		if (!*norm)
			return -ENOMEM;
		if ((*norm)->count < MAX_OPINIONS)
			(*norm)->means_ns[(*norm)->count++] = total->ns / total->count;
	}
	return err;
}

static int learn_norms(struct devices *devices)
{
	size_t ranks = devices->span->rank_count, stride = ranks / MAX_OPINIONS | 1;
	int err = 0;

	/* In strides, so that the first opinions come from all over the job. */
	for (size_t offset = 0; offset < stride; offset++)
		for (size_t rank = offset; rank < ranks && !err; rank += stride)
			err = add_opinions(devices, rank);
	for (size_t name = 0; name < devices->name_count; name++) {
		struct norm *norm = devices->norms[name];

		if (norm && norm->count > 1)
			norm->median_ns = statistics__median(norm->means_ns, norm->count);
	}
	return err;
}

/* How much longer than usual the rank's kernels took, whichever of them its windows caught. */
static double kernel_slowness(const struct span *span, size_t rank, size_t slot, double *variance,
			      void *context)
{
	const struct devices *devices = context;
	const struct cell *cell = span__cell(span, rank, slot);
	double taken_ns = 0, usual_ns = 0, squares = 0;

	for (uint32_t i = 0; i < cell->window_count; i++) {
		vector__each(kernel, &cell->windows[i].kernels) {
			const struct norm *norm = devices->norms[kernel->name];

			if (!norm || norm->median_ns <= 0)
				continue;
			taken_ns += (double)kernel->count * kernel->mean_ns;
			usual_ns += kernel->count * norm->median_ns;
			squares += (double)kernel->count * kernel->variance;
		}
	}
	if (taken_ns <= 0)
		return NAN;
	*variance = squares / (taken_ns * taken_ns);
	return log(taken_ns / usual_ns);
}

/* An idle GPU lowers its clock to save power, and one with device times is judged by those. */
static double clock_slowness(const struct span *span, size_t rank, size_t slot, double *variance,
			     UNUSED void *context)
{
	const struct cell *cell = span__cell(span, rank, slot);

	*variance = CLOCK_DEVIATION * CLOCK_DEVIATION;
	return cell->digest.timed_ns > 0 || cell__utilization(cell) < MIN_UTILIZATION
		       ? NAN
		       : -log(cell__clock_mhz(cell));
}

static double peers_mean_ns(const struct norm *norm, double own_ns)
{
	return statistics__median_of_others(norm->means_ns, norm->count, own_ns);
}

static int add_kernels(struct devices *devices, const struct outlier *outlier,
		       struct finding *finding)
{
	int err = total_kernels(devices, outlier->rank, outlier->first_slot);
	double most_ns = 0, own_ns = 0, peers_ns = 0;
	size_t slower = 0, compared = 0;
	const char *worst = NULL;

	vector__each(name, &devices->names) {
		const struct kernel_total *total = &devices->totals[*name];
		const struct norm *norm = devices->norms[*name];
		double mean_ns = total->ns / total->count, usual_ns;

		if (!norm || norm->count < 2)
			continue;
		usual_ns = peers_mean_ns(norm, mean_ns);
		compared++;
		slower += mean_ns > usual_ns * (1 + outlier->excess / 3);
		if (total->count * (mean_ns - usual_ns) > most_ns) {
			most_ns = total->count * (mean_ns - usual_ns);
			worst = codebook__name(&devices->span->history->book, *name);
			own_ns = mean_ns;
			peers_ns = usual_ns;
		}
	}
	finding__add_evidence(finding,
			      "%s's kernels take %.0f%% longer than the same kernels of its peers; "
			      "%zu of %zu are slower.",
			      phrase__rank(devices->span->ranks[outlier->rank]->number).text,
			      100 * expm1(outlier->excess), slower, compared);
	if (worst) {
		finding__set_kernel(finding, worst);
		finding__add_evidence(finding, "%s takes %s there, and %s on its peers.",
				      phrase__name(worst).text, phrase__duration(own_ns).text,
				      phrase__duration(peers_ns).text);
	}
	return err;
}

static void add_clocks(const struct span *span, const struct outlier *outlier,
		       struct finding *finding)
{
	struct cell sum = span__sum(span, outlier->rank, outlier->first_slot);
	double own = cell__clock_mhz(&sum);
	double peers = span__median(span, outlier->first_slot, outlier->rank, cell__clock_mhz);

	if (own < 0.97 * peers)
		finding__add_evidence(finding, "Its GPU runs at %.0f MHz; its peers', at %.0f MHz.",
				      own, peers);
	if (sum.sums.held_readings > 0 && sum.sums.clock_readings > 0)
		finding__add_evidence(
			finding,
			"Heat or the hardware held its clocks down in %.0f%% of the "
			"readings.",
			100 * fmin(sum.sums.held_readings / sum.sums.clock_readings, 1));
}

static double lost_share(const struct span *span, const struct outlier *outlier)
{
	struct cell sum = span__sum(span, outlier->rank, outlier->first_slot);
	double busy = sum.digest.timed_ns > 0 ? cell__compute_share(&sum) : cell__utilization(&sum);

	return fmin(busy, 1) * -expm1(-outlier->excess);
}

static int find_outliers(struct devices *devices, series_source source, double least)
{
	size_t kept = 0;
	int err;

	series__clear(&devices->series);
	devices->outliers.count = 0;
	err = series__init(&devices->series, devices->span, source, devices);
	err = err ?: series__outliers(&devices->series, least, &devices->outliers);
	vector__each(outlier, &devices->outliers)
		if (outlier->certain && kept < MAX_CULPRITS)
			devices->outliers.items[kept++] = *outlier;
	devices->outliers.count = kept;
	return err;
}

static int name_slow_gpus(struct devices *devices, bool timed)
{
	const struct outlier *worst = devices->outliers.items;
	struct finding *finding;
	int err = 0;

	if (!devices->outliers.count)
		return 0;
	finding = inquiry__open_over(devices->inquiry, FINDING_STRAGGLER, CAUSE_SLOW_GPU,
				     worst->first_slot);
	if (!finding)
		return -ENOMEM;
	vector__each(outlier, &devices->outliers)
		finding__add_rank(finding, devices->span->ranks[outlier->rank]->number,
				  devices->span->ranks[outlier->rank]->node);
	finding->cost_percent = 100 * lost_share(devices->span, worst);
	finding__summarize(finding, "%s %s.", phrase__culprits(finding).text,
			   finding__verb(finding, "holds the job up with a slow GPU",
					 "hold the job up with slow GPUs"));
	if (timed)
		err = add_kernels(devices, worst, finding);
	add_clocks(devices->span, worst, finding);
	inquiry__add_pace(devices->inquiry, finding);
	return err;
}

static bool is_held_down(const struct span *span, const struct outlier *outlier)
{
	struct cell sum = span__sum(span, outlier->rank, outlier->first_slot);

	return sum.sums.held_readings > 0.2 * sum.sums.clock_readings;
}

static int add_rotation(struct devices *devices)
{
	double excess = series__rotation(&devices->series);
	struct finding *finding;

	if (excess < MIN_ROTATION || inquiry__has(devices->inquiry, FINDING_IMBALANCE))
		return 0;
	finding = inquiry__open_over(devices->inquiry, FINDING_IMBALANCE, CAUSE_UNEVEN_WORK, 0);
	if (!finding)
		return -ENOMEM;
	finding->cost_percent =
		100 * -expm1(-excess) *
		fmin(span__median(devices->span, 0, SIZE_MAX, cell__compute_share), 1);
	finding__summarize(finding, "GPUs take turns at being late, as with inputs of uneven size. "
				    "Nothing points to a bad machine.");
	finding__add_evidence(finding,
			      "In each window some rank's kernels take %.0f%% longer than "
			      "the median rank's, and it is not the same rank.",
			      100 * expm1(excess));
	return 0;
}

static int check_kernels(struct devices *devices)
{
	int err = learn_norms(devices);
	size_t kept = 0;

	err = err ?: find_outliers(devices, kernel_slowness, MIN_SLOWNESS);
	for (size_t i = 0; i < devices->outliers.count && !err; i++) {
		struct outlier outlier = devices->outliers.items[i];
		struct finding *finding;

		if (is_held_down(devices->span, &outlier) ||
		    !inquiry__is_built_in(devices->inquiry, &devices->series, &outlier,
					  SIGN_VAGUE)) {
			devices->outliers.items[kept++] = outlier;
			continue;
		}
		err = inquiry__add_imbalance(devices->inquiry, &devices->series, &outlier,
					     lost_share(devices->span, &outlier), &finding);
		if (finding)
			err = add_kernels(devices, &outlier, finding);
	}
	devices->outliers.count = kept;
	return err ?: kept ? name_slow_gpus(devices, true) : add_rotation(devices);
}

/* Sound GPUs at their power limit differ too, so a lower clock needs a second sign. */
static int check_clocks(struct devices *devices)
{
	double lost = pace__lost_share(&devices->inquiry->pace);
	int err = find_outliers(devices, clock_slowness, MIN_SLOWNESS);
	size_t kept = 0;

	vector__each(outlier, &devices->outliers)
		if (outlier->excess >= GRAVE_CLOCK_LOSS || is_held_down(devices->span, outlier) ||
		    lost >= outlier->excess / 2)
			devices->outliers.items[kept++] = *outlier;
	devices->outliers.count = kept;
	return err ?: name_slow_gpus(devices, false);
}

int inquiry__check_devices(struct inquiry *inquiry)
{
	struct devices devices = { .inquiry = inquiry,
				   .span = inquiry->span,
				   .name_count = inquiry->history->book.names.values.count };
	int err;

	devices.norms = calloc(devices.name_count + 1, sizeof(struct norm *));
	devices.totals = calloc(devices.name_count + 1, sizeof(*devices.totals));
	err = devices.norms && devices.totals ? check_kernels(&devices) : -ENOMEM;
	if (!err && !inquiry__has(inquiry, FINDING_STRAGGLER))
		err = check_clocks(&devices);
	for (size_t name = 0; devices.norms && name < devices.name_count; name++)
		free(devices.norms[name]);
	free(devices.norms);
	free(devices.totals);
	vector__free(&devices.names);
	series__clear(&devices.series);
	vector__free(&devices.outliers);
	return err;
}
