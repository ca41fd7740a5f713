#include "collector/analysis/clock_fit.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "common/clock.h"
#include "common/macros.h"

/* The ends of one collective differ by several microseconds, so less than this is not corrected. */
#define LEAST_TOLERANCE_NS 10e3
#define WIDEST_WINDOW 15
/* Twice the fastest that the kernel slews a clock for NTP. Anything steeper is a step. */
#define STEEPEST_DRIFT 1e-3
/* What an ordinary crystal may do while no anchor watches it. */
#define UNSEEN_DRIFT 50e-6
/* Turns the median distance between successive normal values into their standard deviation. */
#define DEVIATIONS_PER_DISTANCE 1.05
/* Doubles hold differences up to this exactly; it is 104 days. */
#define EXACT_NS 0x1p53

/* `lead` is job time less own time. Both are relative to one anchor, to be exact as doubles. */
struct point {
	double time, lead;
};

struct fitting {
	struct clock_anchor origin;
	struct point *points;
	double *scratch;
	size_t count;
	double first, last; /* the times that the fit must cover */
	double slope, noise, tolerance;
};

static int64_t add_saturating(int64_t time_ns, double change_ns)
{
	__int128 sum = time_ns + (__int128)round(change_ns);

	return (int64_t)MAX(MIN(sum, INT64_MAX), 0);
}

int64_t clock_fit__apply(const struct clock_fit *fit, int64_t own_ns)
{
	const struct clock_anchor *knots = fit->knots.items, *knot;
	size_t low = 0, high = fit->knots.count;
	__int128 job_ns;

	if (!high)
		return own_ns;
	while (low + 1 < high) {
		size_t middle = low + (high - low) / 2;

		*(knots[middle].own_ns <= own_ns ? &low : &high) = middle;
	}
	knot = &knots[low];
	job_ns = own_ns - knot->own_ns;
	if (job_ns > 0 && low + 1 < fit->knots.count)
		job_ns = job_ns * (knot[1].job_ns - knot->job_ns) / (knot[1].own_ns - knot->own_ns);
	else
		job_ns += llround(fit->slope * (double)(own_ns - knot->own_ns));
	return (int64_t)MAX(MIN(job_ns + knot->job_ns, INT64_MAX), 0);
}

static int compare_doubles(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

/* Sorts the values. Returns 0 for none. */
static double median(double *values, size_t count)
{
	if (!count)
		return 0;
	qsort(values, count, sizeof(*values), compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double median_lead(const struct fitting *f)
{
	for (size_t i = 0; i < f->count; i++)
		f->scratch[i] = f->points[i].lead;
	return median(f->scratch, f->count);
}

/* Pairs lie far enough apart to see the drift, and near enough for few to span a step. */
static double find_slope(const struct fitting *f, const struct point *points, size_t count)
{
	size_t lag = MAX(count / 8, 1), pairs = 0;
	double slope;

	for (size_t i = lag; i < count; i++)
		if (points[i].time > points[i - lag].time)
			f->scratch[pairs++] = (points[i].lead - points[i - lag].lead) /
					      (points[i].time - points[i - lag].time);
	slope = median(f->scratch, pairs);
	return fabs(slope) > STEEPEST_DRIFT ? 0 : slope;
}

static void measure(struct fitting *f)
{
	const struct point *points = f->points;

	f->slope = find_slope(f, points, f->count);
	for (size_t i = 1; i < f->count; i++)
		f->scratch[i - 1] = fabs(points[i].lead - points[i - 1].lead -
					 f->slope * (points[i].time - points[i - 1].time));
	f->noise = DEVIATIONS_PER_DISTANCE * median(f->scratch, f->count - 1);
}

/*
 * A running median removes late ends and keeps the edge of a step. The first and last windows are
 * lopsided, so they need the drift as it is there.
 */
static void smooth(struct fitting *f)
{
	size_t width = MIN(MIN(MAX(f->count / 4 | 1, 3), WIDEST_WINDOW), f->count);
	size_t near = MIN(f->count, 8 * width);
	double early = find_slope(f, f->points, near);
	double late = find_slope(f, f->points + f->count - near, near);

	for (size_t i = 0; i < f->count; i++) {
		size_t from = MIN(i - MIN(i, width / 2), f->count - width);
		double slope = !from ? early : from == f->count - width ? late : f->slope;
		double window[WIDEST_WINDOW];

		for (size_t j = 0; j < width; j++)
			window[j] = f->points[from + j].lead -
				    slope * (f->points[from + j].time - f->points[i].time);
		f->scratch[i] = median(window, width);
	}
	for (size_t i = 0; i < f->count; i++)
		f->points[i].lead = f->scratch[i];
	/* Wider windows come with more of them, and so with more that stray by chance. */
	f->tolerance = (3 + (double)width / 5) * f->noise / sqrt((double)width);
	f->tolerance = MAX(f->tolerance, LEAST_TOLERANCE_NS);
}

/* A clock that stepped back shows some times twice, up to what it would have read at the next
 * point. */
static void drop_repeats(struct fitting *f)
{
	double repeated_until = -INFINITY;
	size_t kept = 1;

	for (size_t i = 1; i < f->count; i++) {
		const struct point *point = &f->points[i], *last = &f->points[kept - 1];
		double job_run = point->time + point->lead - last->time - last->lead;

		if (point->time <= last->time && repeated_until <= last->time)
			repeated_until = last->time + job_run;
		if (point->time > MAX(last->time, repeated_until) && job_run > 1)
			f->points[kept++] = *point;
	}
	f->count = kept;
}

static bool stays_level(const struct fitting *f, double lead)
{
	double span = f->points[f->count - 1].time - f->points[0].time;

	for (size_t i = 0; i < f->count; i++)
		if (fabs(f->points[i].lead - lead) > f->tolerance)
			return false;
	/* A drift that is slight between the anchors may be certain, and matter beyond them. */
	return f->count < 8 || fabs(f->slope) * span <= 6 * f->noise + 2 * NS_PER_US ||
	       fabs(f->slope) * (f->last - f->first) <= 2 * f->tolerance;
}

static int add_knot(const struct fitting *f, struct point point, struct clock_fit *fit)
{
	struct clock_anchor knot = { add_saturating(f->origin.own_ns, point.time),
				     add_saturating(f->origin.job_ns, point.time + point.lead) };

	if (fit->knots.count && (knot.own_ns <= fit->knots.items[fit->knots.count - 1].own_ns ||
				 knot.job_ns < fit->knots.items[fit->knots.count - 1].job_ns))
		return 0;
	return vector__push(&fit->knots, knot);
}

/* By whole microseconds, so that readers who round to those see the same durations. */
static int shift(const struct fitting *f, double lead, double doubt, struct clock_fit *fit)
{
	int64_t job_ns = add_saturating(f->origin.job_ns, lead);
	int64_t excess_ns = (job_ns - f->origin.own_ns) % (int64_t)NS_PER_US;

	fit->knots.count = fit->steps.count = 0;
	fit->slope = 0;
	if (fabs((double)(job_ns - f->origin.own_ns)) <= doubt)
		return 0;
	return vector__push(&fit->knots,
			    (struct clock_anchor){ f->origin.own_ns, MAX(job_ns - excess_ns, 0) });
}

/* The last point that a straight line from `from` reaches within the tolerance of all between. */
static size_t reach(const struct fitting *f, size_t from)
{
	double least = -INFINITY, most = INFINITY;
	size_t best = from + 1;

	for (size_t i = from + 1; i < f->count && least <= most; i++) {
		double run = f->points[i].time - f->points[from].time;
		double rise = f->points[i].lead - f->points[from].lead;

		if (rise / run >= least && rise / run <= most)
			best = i;
		least = MAX(least, (rise - f->tolerance) / run);
		most = MIN(most, (rise + f->tolerance) / run);
	}
	return best;
}

static int note_step(const struct fitting *f, const struct point *from, const struct point *to,
		     struct clock_fit *fit)
{
	double run = to->time - from->time, rise = to->lead - from->lead;
	double size = f->slope * (run + rise) - rise;

	if (fabs(size) <= MAX(4 * f->tolerance, STEEPEST_DRIFT * run))
		return 0;
	return vector__push(
		&fit->steps,
		(struct clock_step){ add_saturating(f->origin.own_ns, from->time + MIN(size, 0)),
				     add_saturating(f->origin.own_ns, to->time),
				     llround(MAX(MIN(size, EXACT_NS), -EXACT_NS)) });
}

static int follow(const struct fitting *f, struct clock_fit *fit)
{
	int err = add_knot(f, f->points[0], fit);

	fit->slope = f->slope;
	for (size_t from = 0, to; !err && from + 1 < f->count; from = to) {
		to = reach(f, from);
		err = add_knot(f, f->points[to], fit)
			      ?: note_step(f, &f->points[from], &f->points[to], fit);
	}
	return err;
}

static bool is_in_step(const struct clock_fit *fit, int64_t own_ns)
{
	vector__each(step, &fit->steps)
		if ((uint64_t)own_ns >= step->after_ns && (uint64_t)own_ns <= step->before_ns)
			return true;
	return false;
}

/* What 19 of 20 anchors stay within. */
static double miss(const struct fitting *f, const struct clock_anchor *anchors, size_t count,
		   const struct clock_fit *fit)
{
	size_t used = 0;

	for (size_t i = 0; i < count; i++)
		if (!is_in_step(fit, anchors[i].own_ns))
			f->scratch[used++] =
				fabs((double)(clock_fit__apply(fit, anchors[i].own_ns) -
					      anchors[i].job_ns));
	median(f->scratch, used);
	return used ? f->scratch[used - 1 - used / 20] : 0;
}

static int choose(struct fitting *f, const struct clock_anchor *anchors, size_t count,
		  struct clock_fit *fit)
{
	double lead = median_lead(f), unseen, span;
	int err;

	measure(f);
	smooth(f);
	drop_repeats(f);
	if (stays_level(f, lead))
		err = shift(f, lead, f->tolerance, fit);
	else
		err = follow(f, fit);
	/* No clock jumps this often, so the anchors are unlike moments. */
	if (!err && fit->steps.count > 2 + count / 100)
		err = shift(f, lead, 0, fit) ?: shift(f, lead, miss(f, anchors, count, fit), fit);

	span = f->points[f->count - 1].time - f->points[0].time;
	unseen = MAX(MAX(f->points[0].time - f->first, f->last - f->points[f->count - 1].time), 0);
	unseen *= MIN(UNSEEN_DRIFT, 2 * f->tolerance / MAX(span, 1));
	fit->anchors = count;
	fit->error_ns = add_saturating(0, MAX(miss(f, anchors, count, fit) + unseen,
					      count < 3 ? LEAST_TOLERANCE_NS : NS_PER_US));
	return err;
}

static int compare_anchors(const void *left, const void *right)
{
	const struct clock_anchor *a = left, *b = right;

	return COMPARE(a->job_ns, b->job_ns) ?: COMPARE(a->own_ns, b->own_ns);
}

int clock_fit__make(struct clock_anchor *anchors, size_t count, int64_t first_ns, int64_t last_ns,
		    struct clock_fit *out)
{
	struct fitting f = {
		.points = calloc(count, sizeof(*f.points)),
		.scratch = calloc(count, sizeof(*f.scratch)),
		.count = count,
	};
	int err = -ENOMEM;

	*out = (struct clock_fit){ 0 };
	if (f.points && f.scratch) {
		qsort(anchors, count, sizeof(*anchors), compare_anchors);
		f.origin = anchors[count / 2];
		f.first = (double)(first_ns - f.origin.own_ns);
		f.last = (double)(last_ns - f.origin.own_ns);
		for (size_t i = 0; i < count; i++) {
			f.points[i].time = (double)(anchors[i].own_ns - f.origin.own_ns);
			f.points[i].lead =
				(double)(anchors[i].job_ns - f.origin.job_ns) - f.points[i].time;
		}
		err = choose(&f, anchors, count, out);
	}
	free(f.points);
	free(f.scratch);
	return err;
}

void clock_fit__clear(struct clock_fit *fit)
{
	vector__free(&fit->knots);
	vector__free(&fit->steps);
	*fit = (struct clock_fit){ 0 };
}
