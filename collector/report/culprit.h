/* culprit.h - why a rank of a timeline is late: where it differs from its peers. */
#ifndef LOCKSTEP_REPORT_CULPRIT_H
#define LOCKSTEP_REPORT_CULPRIT_H

#include "collector/report/report.h"

/* Sums over the steps that have matched collectives. */
struct delay {
	size_t steps, late_steps;
	double late_ns, step_ns;
};

/* Sets the finding's summary, cause and place, and adds evidence. */
void report__explain_culprit(const struct report *report, const struct report_rank *rank,
			     const struct delay *delay, struct finding *finding);

#endif
