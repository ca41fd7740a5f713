/* starvation.h - the findings of a timeline about GPUs that wait for their host. */
#ifndef LOCKSTEP_REPORT_STARVATION_H
#define LOCKSTEP_REPORT_STARVATION_H

#include "collector/report/report.h"

void report__find_starvation(struct report *report);

#endif
