/*
 * diagnosis.h - finds what holds a job up, from its always-on profile windows. Functions return 0
 * or -errno, and only read the store. `now_ns` is the caller's Unix time. One thread per handle.
 */
#ifndef LOCKSTEP_DIAGNOSIS_H
#define LOCKSTEP_DIAGNOSIS_H

#include "collector/diagnosis/digest.h"
#include "collector/diagnosis/finding.h"
#include "collector/store/store.h"

struct diagnosis {
	VECTOR(struct finding) findings; /* the gravest first */
	struct verdict verdict;
	bool ended; /* every rank has exited, so a later look will find nothing new */
};

void diagnosis__clear(struct diagnosis *diagnosis); /* accepts all zeros */

/* What is left zero has its default. */
struct diagnosis_options {
	uint64_t hang_after_ns; /* the shortest standstill that is a hang; 12 s */
};

/*
 * Follows one job. It keeps a digest of the last minute or so, and decodes each message once: keep
 * it from one look to the next, and free it when the job has ended.
 */
struct diagnoser;

struct diagnoser *diagnoser__new(const char *job, struct diagnosis_options options); /* or NULL */
void diagnoser__free(struct diagnoser *diagnoser); /* accepts NULL */
/* What is wrong now, or for a job that has ended, what was wrong at its end. Fills *out. */
int diagnoser__look(struct diagnoser *diagnoser, struct store *store, uint64_t now_ns,
		    struct diagnosis *out);

/* Shares a review's reading, which is most of its cost. Either visitor's non-zero result ends it.
 */
struct review_reader {
	store_visitor visit_batch;
	digest_visitor visit_row;
	void *context;
};

/*
 * Everything that was wrong at some time in a range of profile windows, each finding once with the
 * time over which it held. It reads every message of the range, in bounded memory. Fills *out.
 * `reader` may be NULL.
 */
int diagnosis__review(struct store *store, const struct store_selection *selection, uint64_t now_ns,
		      const struct review_reader *reader, struct diagnosis *out);

#endif
