/* report_json.h - a report as JSON (docs/reference/report.md), and that JSON as text. */
#ifndef LOCKSTEP_REPORT_JSON_H
#define LOCKSTEP_REPORT_JSON_H

#include <stdio.h>

#include "collector/report/report.h"

#define REPORT_VERSION 1

/* Takes over the last three. `top` limits the kernels. NULL when out of memory. */
json_t *report__json(const struct report *report, size_t top, json_t *verdict, json_t *findings,
		     json_t *losses);
void report__write_text(const json_t *report, FILE *out);

#endif
