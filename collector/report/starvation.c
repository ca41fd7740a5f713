#include "collector/report/starvation.h"

#include <math.h>

#include "collector/export/wording.h"

#define FEWEST_KERNELS 20
#define LEAST_STEP_SHARE 0.05
#define LEAST_PLACE_SHARE 0.2
#define LABEL_BYTES 256
#define BIT(cause) (1U << (cause))

static const struct rule {
	unsigned int causes;
	double least_share; /* of a rank's traced time */
	enum finding_cause cause;
	const char *reason;
} rules[] = {
	{ BIT(IDLE_DATA_LOADER), 0.1, CAUSE_DATA_LOADER, "it is starved by the data loader" },
	{ BIT(IDLE_GC), 0.1, CAUSE_GC, "Python's garbage collector stops the host" },
	{ BIT(IDLE_NO_CPU), 0.1, CAUSE_CPU_CONTENTION, "the thread that feeds it gets no CPU" },
	{ BIT(IDLE_HOST) | BIT(IDLE_BLOCKED) | BIT(IDLE_SYNC), 0.3, CAUSE_UNKNOWN,
	  "the host does not launch work fast enough" },
};

/* Over the ranks that suffer. */
struct suffering {
	double idle_ns, traced_ns;
	size_t steps, starved_steps;
};

static struct suffering measure(const struct report_rank *rank, const struct rule *rule)
{
	struct suffering own = { .traced_ns = report_rank__traced_ns(rank),
				 .steps = rank->steps.count };

	for (int cause = 0; cause < IDLE_CAUSES; cause++)
		own.idle_ns += rule->causes & BIT(cause) ? rank->idle_ns[cause] : 0;
	vector__each(step, &rank->steps)
		own.starved_steps += step->loader_ns > LEAST_STEP_SHARE * step->time_ns;
	return own;
}

/* One slow batch, as at the start of an epoch, is not starvation. */
static bool suffers(const struct report_rank *rank, const struct rule *rule,
		    const struct suffering *own)
{
	if (rank->kernels < FEWEST_KERNELS || own->idle_ns <= rule->least_share * own->traced_ns)
		return false;
	return rule->cause != CAUSE_DATA_LOADER || own->steps < 3 || own->starved_steps > 1;
}

static void add_place(const struct report *report, const struct rule *rule, double idle_ns,
		      struct finding *finding)
{
	for (size_t i = 0; i < report->idle.values.count; i++) {
		const struct report_sum *sum = report->idle.values.items[i];
		const struct host_key *key = table__key(sum);
		const struct call_site *site = key->line ?: key->leaf;
		char label[LABEL_BYTES];

		if (!(rule->causes & BIT(key->cause)))
			continue;
		if (sum->time_ns < LEAST_PLACE_SHARE * idle_ns) {
			finding__add_evidence(finding, "It is spread over many calls.");
		} else if (site->name[0] != '[') {
			finding__set_code(finding, site->name, site->python ? site->file : NULL,
					  site->line);
			finding__add_evidence(finding, "The largest part, %s, is in %s.",
					      wording__duration(sum->time_ns).text,
					      call_site__label(site, label, sizeof(label)));
		}
		return;
	}
}

static void apply(struct report *report, const struct rule *rule)
{
	struct finding finding = { .kind = FINDING_GPU_IDLE,
				   .cause = rule->cause,
				   .start_ns = report->start_ns,
				   .end_ns = report->end_ns };
	struct suffering all = { 0 };

	table__each(struct report_rank, rank, &report->ranks) {
		const struct suffering own = measure(rank, rule);

		if (!suffers(rank, rule, &own))
			continue;
		finding__add_rank(&finding, rank->rank, rank->node);
		all.idle_ns += own.idle_ns;
		all.traced_ns += own.traced_ns;
		all.steps += own.steps;
		all.starved_steps += own.starved_steps;
	}
	if (all.idle_ns <= 0)
		return;
	finding.cost_percent = round(1000 * all.idle_ns / all.traced_ns) / 10;
	finding__summarize(&finding, "The GPU is idle for %.0f%% of the time because %s.",
			   finding.cost_percent, rule->reason);
	finding__add_evidence(&finding, "That is %s of the %s that were traced.",
			      wording__duration(all.idle_ns).text,
			      wording__duration(all.traced_ns).text);
	if (rule->cause == CAUSE_DATA_LOADER && all.steps)
		finding__add_evidence(&finding, "It waited for data in %zu of %zu steps.",
				      all.starved_steps, all.steps);
	add_place(report, rule, all.idle_ns, &finding);
	if (rule->cause == CAUSE_UNKNOWN && report->source == SOURCE_IMPORT)
		finding__add_evidence(&finding, "The profiler that wrote the files slows the host, "
						"so this may be less without it.");
	if (finding.incomplete || vector__push(&report->diagnosis.findings, finding)) {
		report->failed = true;
		finding__clear(&finding);
	}
}

void report__find_starvation(struct report *report)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		apply(report, &rules[i]);
}
