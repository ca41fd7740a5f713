/* examination.h - runs every check on a job's history, and comes to a verdict. */
#ifndef LOCKSTEP_DIAGNOSIS_EXAMINATION_H
#define LOCKSTEP_DIAGNOSIS_EXAMINATION_H

#include "collector/diagnosis/diagnosis.h"
#include "collector/diagnosis/history.h"

/* Fills *out, or returns -ENOMEM. `final` says that no later windows will come. */
int history__examine(struct history *history, struct diagnosis_options options, bool final,
		     struct diagnosis *out);
/* Whether every rank has exited; with `or_unwatched`, or its agent has let go of it. */
bool history__has_ended(const struct history *history, bool or_unwatched);

/* Puts the gravest findings first. If there are any, the verdict then says so. */
void diagnosis__conclude(struct diagnosis *diagnosis);
void verdict__set(struct verdict *verdict, enum verdict_state state, const char *format, ...)
	PRINTF(3);

#endif
