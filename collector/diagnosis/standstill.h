/* standstill.h - whether a job has stopped making progress, and what each rank does meanwhile. */
#ifndef LOCKSTEP_DIAGNOSIS_STANDSTILL_H
#define LOCKSTEP_DIAGNOSIS_STANDSTILL_H

#include "collector/diagnosis/inquiry.h"

enum posture {
	POSTURE_SILENT, /* nothing is known of it now */
	POSTURE_EXITED,
	POSTURE_STOPPED,
	POSTURE_WAITING, /* for its peers or its GPU */
	POSTURE_STUCK,   /* somewhere else */
	POSTURE_WORKING, /* on something that may well end, such as a checkpoint or an evaluation */
	POSTURE_COUNT,
};

struct standstill {
	bool is_hang; /* it has lasted too long; without that the rest may be unset */
	uint64_t start_ns;
	double length_ns;
	enum posture *postures; /* by the span's ranks */
	size_t counts[POSTURE_COUNT];
};

/* May set the inquiry's doubt. Returns 0 or -ENOMEM; clear it either way. */
int standstill__init(struct standstill *standstill, struct inquiry *inquiry);
void standstill__clear(struct standstill *standstill);

/* The path on which the rank spent most of its latest window, or NULL. */
const struct site *rank__main_site(const struct rank *rank);

#endif
