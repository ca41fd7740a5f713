/*
 * inquiry.h - one look at a job, and the checks that make it up. Each check adds its findings, and
 * returns 0 or -ENOMEM. They run in the order in which they stand here.
 */
#ifndef LOCKSTEP_DIAGNOSIS_INQUIRY_H
#define LOCKSTEP_DIAGNOSIS_INQUIRY_H

#include "collector/diagnosis/diagnosis.h"
#include "collector/diagnosis/pace.h"
#include "collector/diagnosis/series.h"

struct inquiry {
	const struct history *history;
	const struct span *span;
	struct pace pace;
	const struct series *arrivals; /* see arrivals__init() */
	uint64_t hang_after_ns;
	struct diagnosis *diagnosis;
	const char *doubt; /* why the job cannot be called healthy though nothing was found */
};

int inquiry__check_exits(struct inquiry *inquiry);
int inquiry__check_standstill(struct inquiry *inquiry);
int inquiry__check_devices(struct inquiry *inquiry);
int inquiry__check_hosts(struct inquiry *inquiry);
int inquiry__check_arrivals(struct inquiry *inquiry);
int inquiry__check_whole_job(struct inquiry *inquiry);

/* How much less of its time each rank's GPU spends in collectives than its peers' do. */
int arrivals__init(struct series *series, const struct span *span);

/* A new finding, valid until the next one is opened. NULL when out of memory. */
struct finding *inquiry__open(struct inquiry *inquiry, enum finding_kind kind,
			      enum finding_cause cause);
/* Likewise, and it covers the span from this slot on. */
struct finding *inquiry__open_over(struct inquiry *inquiry, enum finding_kind kind,
				   enum finding_cause cause, size_t first_slot);
bool inquiry__has(const struct inquiry *inquiry, enum finding_kind kind);
bool inquiry__blames(const struct inquiry *inquiry, int32_t rank);
/* Adds how the job's pace has changed, if it has. */
void inquiry__add_pace(const struct inquiry *inquiry, struct finding *finding);

/* What sets an outlier apart. */
enum sign {
	SIGN_VAGUE,     /* it is slower, as a bad machine would be too */
	SIGN_CODE,      /* it runs more of some code */
	SIGN_RARE_CODE, /* that few of its peers do */
};

/* Whether an outlier's excess comes with its part in the job, and is no fault of its own. */
bool inquiry__is_built_in(const struct inquiry *inquiry, const struct series *series,
			  const struct outlier *outlier, enum sign sign);
/* Reports such an outlier, with all that are about as high, unless an imbalance is known. */
int inquiry__add_imbalance(struct inquiry *inquiry, const struct series *series,
			   const struct outlier *outlier, double lost_share, struct finding **out);

#endif
