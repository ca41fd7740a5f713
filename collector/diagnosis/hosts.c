/*
 * hosts.c - finds the ranks whose CPU side makes the others wait, and why.
 *
 * Ranks that keep step take equally long, so the one that holds them up is the one that waits
 * least. Waits in all communicators count together: a rank that is late for one because it waited
 * in another has waited as long as anyone, and is never picked.
 */
#include <errno.h>
#include <math.h>

#include "collector/diagnosis/contrast.h"
#include "collector/diagnosis/inquiry.h"
#include "collector/diagnosis/phrases.h"
#include "collector/diagnosis/statistics.h"

#define MIN_LATENESS 0.05
#define MAX_SUSPECTS 128
#define MIN_ACCOUNTED_SHARE 0.6
#define MIN_THROTTLED_SHARE 0.1
#define MIN_UTILIZATION_READINGS 10
#define MIN_STARVED 0.06
#define MIN_STARVED_BY_KERNELS 0.03 /* few are timed, so they may well show less than there is */
/* A cause must explain this much of the lateness, and the pace show this much of it. */
#define SHARP_CAUSE_SHARE 0.3
#define CAUSE_SHARE 0.5
#define EXPOSED_SHARE 0.25
#define MIN_ROTATION 0.08

struct suspect {
	struct outlier outlier;
	enum finding_cause cause;
	struct contrast contrast;
	bool named;
};

struct hosts {
	struct inquiry *inquiry;
	const struct span *span;
	double pause_ns[HISTORY_SLOTS]; /* for which most ranks stood still once */
	struct series busy;
	struct outliers outliers;
	bool *is_suspect;
	VECTOR(struct suspect) suspects;
};

/* Sleeps are timed and running is sampled, so it is better to subtract the waits than to add. */
static double busy_share(const struct span *span, size_t rank, size_t slot, double *variance,
			 void *context)
{
	const struct hosts *hosts = context;
	const struct cell *cell = span__cell(span, rank, slot);
	const struct window_sums *sums = &cell->sums;
	double observed_ns = cell->digest.observed_ns, accounted_ns = 0, sampled_ns, busy_ns;
	double scale =
		span->slots[slot].covered_ns / sums->covered_ns / span->slots[slot].steady_ns;

	for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
		accounted_ns += cell->digest.host_ns[activity];
	if (sums->sleeps > 0) {
		if (accounted_ns < MIN_ACCOUNTED_SHARE * observed_ns)
			return NAN;
		sampled_ns = sums->sampled_idle_ns;
		/* Time that went unseen, or lost its stack, is not held against the rank. */
		busy_ns = cell__steady_ns(cell) - cell__wait_ns(cell) - sums->unplaced_ns -
			  fmax(0.85 * observed_ns - accounted_ns - sums->unplaced_ns, 0);
		busy_ns -= fmax(hosts->pause_ns[slot] - sums->pause_ns - cell__excused_ns(cell), 0);
	} else {
		busy_ns = sampled_ns = sums->running_ns - sums->sampled_idle_ns;
	}
	*variance = cell__sample_ns(cell) * sampled_ns * fmax(1 - sampled_ns / observed_ns, 0.05) *
		    scale * scale;
	return busy_ns * scale;
}

/* Without the waits for a CPU, which take turns on any crowded machine. */
static double own_work_share(const struct span *span, size_t rank, size_t slot, double *variance,
			     void *context)
{
	const struct cell *cell = span__cell(span, rank, slot);

	if (cell__uses_gpu(cell) > 0 || cell__runnable_share(cell) > 0.05)
		return NAN;
	return busy_share(span, rank, slot, variance, context);
}

static void measure_pauses(struct hosts *hosts)
{
	const struct span *span = hosts->span;

	for (size_t slot = 0; slot < span->slot_count; slot++) {
		size_t count = 0;

		for (size_t rank = 0; rank < span->rank_count; rank++)
			if (span__cell(span, rank, slot)->usable)
				span->scratch[count++] =
					span__cell(span, rank, slot)->sums.pause_ns;
		statistics__sort(span->scratch, count);
		hosts->pause_ns[slot] = span->scratch[count / 2];
	}
}

static double loader_share(const struct cell *cell)
{
	return cell__share(cell, ACTIVITY_DATA_LOADER);
}

static double running_share(const struct cell *cell)
{
	return cell->sums.running_ns / fmax(cell__steady_ns(cell), 1);
}

static double peer_wait_share(const struct cell *cell)
{
	return cell__share(cell, ACTIVITY_PEER_WAIT);
}

static double device_wait_share(const struct cell *cell)
{
	return cell__share(cell, ACTIVITY_DEVICE_WAIT);
}

static double utilization(const struct cell *cell)
{
	return cell->digest.utilization_readings >= MIN_UTILIZATION_READINGS
		       ? cell__utilization(cell)
		       : NAN;
}

/* The rank's own figure and its peers' median; either may be NAN. */
struct pair {
	double own, peers;
};

static struct pair pair_of(const struct hosts *hosts, const struct outlier *outlier,
			   cell_measure measure)
{
	struct cell sum = span__sum(hosts->span, outlier->rank, outlier->first_slot);

	return (struct pair){ measure(&sum), span__median(hosts->span, outlier->first_slot,
							  outlier->rank, measure) };
}

static bool peers_wait_on_the_device(const struct hosts *hosts, const struct outlier *outlier)
{
	struct pair device = pair_of(hosts, outlier, device_wait_share);
	struct pair host = pair_of(hosts, outlier, peer_wait_share);

	return device.peers - device.own > fmax(host.peers - host.own, 0);
}

/*
 * A host runs ahead of its GPU, so its extra work may cost nothing. It costs only if the GPU runs
 * dry, while the others sit in NCCL's kernels. Returns that share of the time, or NAN.
 */
static double starved_share(const struct hosts *hosts, const struct outlier *outlier)
{
	struct pair busy = pair_of(hosts, outlier, utilization);

	if (!isnan(busy.peers - busy.own))
		return busy.peers - busy.own;
	return series__excess(hosts->inquiry->arrivals, outlier->rank, outlier->first_slot);
}

static bool holds_others_up(const struct hosts *hosts, const struct outlier *outlier)
{
	struct pair wait = pair_of(hosts, outlier, cell__wait_share);
	struct cell sum = span__sum(hosts->span, outlier->rank, outlier->first_slot);

	if (sum.sums.sleeps > 0 && !(wait.peers - wait.own >= CAUSE_SHARE * outlier->excess))
		return false;
	return !peers_wait_on_the_device(hosts, outlier) ||
	       !(starved_share(hosts, outlier) <
		 (isnan(utilization(&sum)) ? MIN_STARVED_BY_KERNELS : MIN_STARVED));
}

struct explanation {
	enum finding_cause cause;
	struct contrast contrast;
	double explained; /* a share of the time */
};

static void consider(struct explanation *best, double lateness, struct explanation next)
{
	if (!(next.explained >= lateness * (next.contrast.sharp ? SHARP_CAUSE_SHARE : CAUSE_SHARE)))
		return;
	if ((COMPARE(next.contrast.sharp, best->contrast.sharp)
		     ?: COMPARE(next.explained, best->explained)) > 0)
		*best = next;
}

/* On a crowded node more work brings more waiting for a CPU, which is then the work's doing. */
static struct explanation by_work(enum finding_cause cause, struct contrast work,
				  struct contrast running, struct contrast runnable)
{
	double excess = work.own - work.peers;
	double waiting = work.sharp ? runnable.own * fmin(excess / fmax(running.own, 0.001), 1)
				    : excess * runnable.peers / fmax(running.peers, 0.001);

	return (struct explanation){ cause, work, excess + waiting };
}

/* The cause is that whose removal would save the most. */
static int explain(const struct comparison *comparison, struct suspect *suspect)
{
	struct contrast gc = comparison__of_share(comparison, cell__gc_share);
	struct contrast loader = comparison__of_share(comparison, loader_share);
	struct contrast runnable = comparison__of_share(comparison, cell__runnable_share);
	struct contrast running = comparison__of_share(comparison, running_share), code;
	double crowding = runnable.peers / fmax(running.peers, 0.001);
	double lateness = suspect->outlier.excess;
	struct explanation best = { .cause = CAUSE_UNKNOWN };
	int err = comparison__of_code(comparison, ACTIVITY_WORK, &code);

	consider(&best, lateness, by_work(CAUSE_GC, gc, running, runnable));
	consider(&best, lateness, by_work(CAUSE_DATA_LOADER, loader, running, runnable));
	consider(&best, lateness, by_work(CAUSE_PYTHON_FUNCTION, code, running, runnable));
	consider(&best, lateness,
		 (struct explanation){ CAUSE_CPU_CONTENTION, runnable,
				       runnable.own - crowding * running.own });
	if (!err && (best.cause == CAUSE_GC || best.cause == CAUSE_DATA_LOADER)) {
		err = comparison__of_code(
			comparison, best.cause == CAUSE_GC ? ACTIVITY_GC : ACTIVITY_DATA_LOADER,
			&code);
		best.contrast.line = code.line;
	}
	suspect->cause = best.cause;
	suspect->contrast = best.contrast;
	return err;
}

static void refine_cause(const struct hosts *hosts, struct suspect *suspect)
{
	const struct code_line *line = suspect->contrast.line;

	if (suspect->cause == CAUSE_CPU_CONTENTION &&
	    pair_of(hosts, &suspect->outlier, cell__throttled_share).own >= MIN_THROTTLED_SHARE)
		suspect->cause = CAUSE_CPU_THROTTLING;
	if (suspect->cause == CAUSE_PYTHON_FUNCTION && line &&
	    !codebook__function(&hosts->span->history->book, line->function)->python)
		suspect->cause = CAUSE_UNKNOWN;
}

static void add_cause(const struct hosts *hosts, const struct suspect *suspect,
		      struct finding *finding)
{
	const struct codebook *book = &hosts->span->history->book;
	const struct contrast *contrast = &suspect->contrast;
	const struct rank *rank = hosts->span->ranks[suspect->outlier.rank];
	struct phrase who = phrase__rank(rank->number);
	struct phrase place =
		contrast->line ? phrase__line(book, contrast->line) : (struct phrase){ "" };
	const char *what = place.text, *preposition = "in";

	if (suspect->cause == CAUSE_GC)
		what = "Python's garbage collector";
	if (suspect->cause == CAUSE_DATA_LOADER)
		what = "its data loader";
	if (suspect->cause == CAUSE_CPU_CONTENTION || suspect->cause == CAUSE_CPU_THROTTLING) {
		preposition = "waiting for";
		what = "a CPU";
	}
	if (contrast->line)
		finding__set_line(finding, book, contrast->line);
	if (what[0])
		finding__add_evidence(
			finding, "%s spends %.0f%% of its time %s %s; its peers, %.0f%%.", who.text,
			100 * contrast->own, preposition, what, 100 * contrast->peers);
	else
		finding__add_evidence(finding, "No one function explains it: all of its work takes "
					       "longer, as on a slow CPU or with larger inputs.");
	if (suspect->cause == CAUSE_CPU_THROTTLING)
		finding__add_evidence(
			finding,
			"Its cgroup %s reached its limit of %.3g CPUs in %.0f%% of its periods.",
			rank->cgroup ?: "", rank->limit_cpus,
			100 * pair_of(hosts, &suspect->outlier, cell__throttled_share).own);
}

/* Returns the share of the job's time that is lost. */
static double add_waits(const struct hosts *hosts, const struct outlier *outlier,
			struct finding *finding)
{
	struct pair wait = pair_of(hosts, outlier, cell__wait_share);
	struct phrase who = phrase__rank(hosts->span->ranks[outlier->rank]->number);
	bool on_device = peers_wait_on_the_device(hosts, outlier);
	double starved = starved_share(hosts, outlier);

	if (wait.peers > wait.own)
		finding__add_evidence(finding,
				      "%s waits for %s %.0f%% of the time; its peers, %.0f%%.",
				      who.text, on_device ? "the GPU and the others" : "the others",
				      100 * wait.own, 100 * wait.peers);
	else
		finding__add_evidence(finding,
				      "%s computes for %.0f%% more of the time than its peers.",
				      who.text, 100 * outlier->excess);
	if (on_device && !isnan(starved)) {
		finding__add_evidence(finding,
				      "Its GPU has no work for %.0f%% more of the time than "
				      "theirs.",
				      100 * fmin(starved, 1));
		return fmin(outlier->excess, starved);
	}
	if (on_device && pace__lost_share(&hosts->inquiry->pace) < EXPOSED_SHARE * outlier->excess)
		finding__add_evidence(finding,
				      "Nothing shows whether its GPU runs dry meanwhile, so "
				      "the cost is an upper bound.");
	return outlier->excess;
}

static void summarize(const struct hosts *hosts, const struct suspect *suspect,
		      struct finding *finding)
{
	static const char *const reasons[] = {
		[CAUSE_UNKNOWN] = "with slower work on the CPU",
		[CAUSE_GC] = "with pauses for Python's garbage collector",
		[CAUSE_DATA_LOADER] = "by waiting for data",
		[CAUSE_CPU_CONTENTION] = "by waiting for a CPU that others use",
		[CAUSE_CPU_THROTTLING] = "by running into a cgroup's CPU limit",
	};
	bool in_code = suspect->cause == CAUSE_PYTHON_FUNCTION;

	finding__summarize(
		finding, "%s %s the job up %s%s.", phrase__culprits(finding).text,
		finding__verb(finding, "holds", "hold"), in_code ? "in " : reasons[suspect->cause],
		in_code ? phrase__line(&hosts->span->history->book, suspect->contrast.line).text
			: "");
}

static bool share_a_cause(const struct suspect *a, const struct suspect *b)
{
	return a->cause == b->cause && (a->cause != CAUSE_PYTHON_FUNCTION ||
					a->contrast.line->function == b->contrast.line->function);
}

/* The latest rank speaks for all that are late for its reason. */
static int name_stragglers(struct hosts *hosts, struct suspect *first)
{
	struct finding *finding = inquiry__open_over(hosts->inquiry, FINDING_STRAGGLER,
						     first->cause, first->outlier.first_slot);

	if (!finding)
		return -ENOMEM;
	vector__each(suspect, &hosts->suspects) {
		const struct rank *rank = hosts->span->ranks[suspect->outlier.rank];

		if (share_a_cause(first, suspect)) {
			suspect->named = true;
			finding__add_rank(finding, rank->number, rank->node);
		}
	}
	summarize(hosts, first, finding);
	finding->cost_percent = 100 * add_waits(hosts, &first->outlier, finding);
	add_cause(hosts, first, finding);
	inquiry__add_pace(hosts->inquiry, finding);
	return 0;
}

static bool is_the_machine(enum finding_cause cause)
{
	return cause == CAUSE_CPU_CONTENTION || cause == CAUSE_CPU_THROTTLING;
}

static enum sign sign_of(const struct suspect *suspect)
{
	if (suspect->cause == CAUSE_UNKNOWN)
		return SIGN_VAGUE;
	return suspect->contrast.sharp || suspect->cause == CAUSE_DATA_LOADER ? SIGN_RARE_CODE
									      : SIGN_CODE;
}

static int examine(struct hosts *hosts, const struct outlier *outlier)
{
	struct suspect suspect = { .outlier = *outlier };
	struct comparison comparison;
	struct finding *finding;
	int err;

	if (inquiry__blames(hosts->inquiry, hosts->span->ranks[outlier->rank]->number))
		return 0;
	comparison__init(&comparison, hosts->span, outlier->rank, outlier->first_slot,
			 hosts->is_suspect);
	err = explain(&comparison, &suspect);
	if (err || !(outlier->certain || suspect.contrast.sharp) ||
	    !holds_others_up(hosts, outlier))
		return err;
	refine_cause(hosts, &suspect);
	if (is_the_machine(suspect.cause) || suspect.cause == CAUSE_GC ||
	    !inquiry__is_built_in(hosts->inquiry, &hosts->busy, outlier, sign_of(&suspect)))
		return vector__push(&hosts->suspects, suspect);
	err = inquiry__add_imbalance(hosts->inquiry, &hosts->busy, outlier, 0, &finding);
	if (finding) {
		finding->cost_percent = 100 * add_waits(hosts, outlier, finding);
		add_cause(hosts, &suspect, finding);
	}
	return err;
}

static int check_rotation(struct hosts *hosts)
{
	struct finding *finding;
	struct series series;
	int err = series__init(&series, hosts->span, own_work_share, hosts);
	double excess = err ? 0 : series__rotation(&series);

	series__clear(&series);
	if (excess < MIN_ROTATION)
		return err;
	finding = inquiry__open_over(hosts->inquiry, FINDING_IMBALANCE, CAUSE_UNEVEN_WORK, 0);
	if (!finding)
		return -ENOMEM;
	finding->cost_percent = 100 * excess;
	finding__summarize(finding,
			   "Ranks take turns at being late, as with inputs of uneven size. "
			   "Nothing points to a bad machine.");
	finding__add_evidence(finding,
			      "In each window some rank works for %.0f%% more of the time "
			      "than the median one, and it is not the same rank.",
			      100 * excess);
	return 0;
}

int inquiry__check_hosts(struct inquiry *inquiry)
{
	struct hosts hosts = { .inquiry = inquiry, .span = inquiry->span };
	int err;

	measure_pauses(&hosts);
	hosts.is_suspect = calloc(hosts.span->rank_count + 1, sizeof(bool));
	err = hosts.is_suspect ? series__init(&hosts.busy, hosts.span, busy_share, &hosts)
			       : -ENOMEM;
	err = err ?: series__outliers(&hosts.busy, MIN_LATENESS, &hosts.outliers);
	for (size_t i = 0; i < hosts.outliers.count && !err; i++)
		hosts.is_suspect[hosts.outliers.items[i].rank] = true;
	for (size_t i = 0; i < MIN(hosts.outliers.count, MAX_SUSPECTS) && !err; i++)
		err = examine(&hosts, &hosts.outliers.items[i]);
	vector__each(suspect, &hosts.suspects)
		if (!err && !suspect->named)
			err = name_stragglers(&hosts, suspect);
	if (!err && !inquiry->diagnosis->findings.count)
		err = check_rotation(&hosts);
	series__clear(&hosts.busy);
	vector__free(&hosts.outliers);
	vector__free(&hosts.suspects);
	free(hosts.is_suspect);
	return err;
}
