/* pace.h - compares the job's latest steps with its own past. */
#ifndef LOCKSTEP_DIAGNOSIS_PACE_H
#define LOCKSTEP_DIAGNOSIS_PACE_H

#include "collector/diagnosis/history.h"

struct pace {
	bool known;    /* there is a past to compare with; the rest is 0 otherwise */
	bool by_steps; /* or else by the time from one collective to the next */
	bool slowed;   /* clearly, and for long enough */
	double before_ns, now_ns;
	uint64_t since_ns; /* if it slowed */
};

struct pace pace__measure(const struct history *history);
/* The share of the job's time now that it would not have needed before; 0 if none or unknown. */
double pace__lost_share(const struct pace *pace);

#endif
