#include "collector/report/culprit.h"

#include <math.h>

#include "collector/diagnosis/statistics.h"
#include "collector/export/wording.h"

#define MOST_PEERS 31
#define ENOUGH 0.4 /* the share of the delay that a cause must explain */
#define LABEL_BYTES 256

struct excess {
	const void *key; /* the one that adds most */
	double most_ns, total_ns;
};

/* The median of what the peers have under a key: per call for shapes, in all for the host. */
static double peer_median(const struct report *report, const struct report_rank *rank,
			  const void *key, bool of_shapes)
{
	double values[MOST_PEERS];
	size_t count = 0;

	for (size_t i = 0; i < report->ranks.values.count && count < MOST_PEERS; i++) {
		const struct report_rank *peer = report->ranks.values.items[i];
		const struct report_sum *sum =
			of_shapes ? table__find(&peer->shapes, key, sizeof(struct shape_key))
				  : table__find(&peer->host, key, sizeof(struct host_key));

		if (peer == rank || peer->rank < 0 || (of_shapes && !sum))
			continue;
		values[count++] = !sum ? 0 : of_shapes ? sum->time_ns / sum->count : sum->time_ns;
	}
	return statistics__median(values, count);
}

static void add_excess(struct excess *excess, const void *key, double time_ns)
{
	if (isnan(time_ns))
		return;
	excess->total_ns += time_ns;
	if (time_ns > excess->most_ns) {
		excess->most_ns = time_ns;
		excess->key = key;
	}
}

static bool blame_device(const struct report *report, const struct report_rank *rank,
			 const struct delay *delay, struct finding *finding)
{
	const struct shape_key *shape;
	struct excess excess = { 0 };

	table__each(struct report_sum, sum, &rank->shapes)
		add_excess(&excess, table__key(sum),
			   sum->time_ns -
				   sum->count * peer_median(report, rank, table__key(sum), true));
	shape = excess.key;
	if (!shape || excess.total_ns < ENOUGH * delay->late_ns)
		return false;
	finding->cause = CAUSE_SLOW_GPU;
	finding__set_kernel(finding, table__key(shape->kernel));
	finding__summarize(finding, "Rank %d holds the others up: its GPU is slow.", rank->rank);
	finding__add_evidence(finding,
			      "Kernels of the same name, grid and block took %s longer in all than "
			      "on its peers.",
			      wording__duration(excess.total_ns).text);
	return true;
}

static bool blame_host(const struct report *report, const struct report_rank *rank,
		       const struct delay *delay, struct finding *finding)
{
	const struct call_site *site;
	const struct host_key *key;
	struct excess excess = { 0 };
	char label[LABEL_BYTES];

	table__each(struct report_sum, sum, &rank->host) {
		key = table__key(sum);
		if ((key->line || key->leaf) && key->cause != IDLE_PEERS && key->cause != IDLE_SYNC)
			add_excess(&excess, key,
				   sum->time_ns - peer_median(report, rank, key, false));
	}
	key = excess.key;
	if (!key || excess.most_ns < ENOUGH * delay->late_ns)
		return false;
	site = key->line ?: key->leaf;
	call_site__label(site, label, sizeof(label));
	finding->cause = idle_cause__for_finding(key->cause);
	finding__set_code(finding, site->name, site->python ? site->file : NULL, site->line);
	if (finding->cause == CAUSE_PYTHON_FUNCTION)
		finding__summarize(finding, "Rank %d holds the others up in %s.", rank->rank,
				   label);
	else
		finding__summarize(finding, "Rank %d holds the others up: %s.", rank->rank,
				   idle_cause__text(key->cause));
	finding__add_evidence(finding, "It spent %s more in %s than its peers.",
			      wording__duration(excess.most_ns).text, label);
	return true;
}

void report__explain_culprit(const struct report *report, const struct report_rank *rank,
			     const struct delay *delay, struct finding *finding)
{
	if (!blame_device(report, rank, delay, finding) &&
	    !blame_host(report, rank, delay, finding))
		finding__summarize(finding,
				   "Rank %d holds the others up; no one kernel or function "
				   "explains it.",
				   rank->rank);
}
