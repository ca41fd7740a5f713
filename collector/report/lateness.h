/* lateness.h - who arrives last at a timeline's collectives, and whether that is a straggler. */
#ifndef LOCKSTEP_REPORT_LATENESS_H
#define LOCKSTEP_REPORT_LATENESS_H

#include "collector/report/report.h"

/* From the matched collectives, fills in the report's collectives and steps. */
void report__measure_lateness(struct report *report);
/* Adds findings, and sets the verdict as far as stragglers go. */
void report__find_stragglers(struct report *report);

#endif
