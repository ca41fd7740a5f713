/*
 * digest.h - what one rank did in one profile window, as a few sums. Times are nanoseconds; those
 * that were sampled are scaled to the whole window.
 */
#ifndef LOCKSTEP_DIAGNOSIS_DIGEST_H
#define LOCKSTEP_DIAGNOSIS_DIGEST_H

#include "collector/store/store.h"

/* What the thread that drives the training was doing, on or off the CPU. */
enum activity {
	ACTIVITY_WORK,
	ACTIVITY_PEER_WAIT,   /* waiting for a collective on the host, as with Gloo */
	ACTIVITY_DEVICE_WAIT, /* waiting for the GPU, and so for NCCL's collectives too */
	ACTIVITY_DATA_LOADER,
	ACTIVITY_GC,
	ACTIVITY_RUNNABLE, /* waiting for a CPU */
	ACTIVITY_CHECKPOINT,
	ACTIVITY_SETUP, /* imports, the rendezvous, compiling, and the interpreter's end */
	ACTIVITY_COUNT,
};

const char *activity__name(enum activity activity); /* such as "peer_wait" */

/* Every field adds up, over windows and over ranks. All zeros is an empty one. */
struct digest {
	double observed_ns; /* for which the rank lived and its agent watched */
	double steps, step_ns;
	double collectives; /* calls */
	double launches;

	double host_ns[ACTIVITY_COUNT];
	double cpu_ns; /* of all its threads and helpers */

	double traced_ns; /* for which GPU windows were open, not scaled */
	/* The part of observed_ns that has device times. The next three are unknown without it. */
	double timed_ns;
	double compute_ns, communication_ns, copy_ns; /* streams that overlap count twice */

	double utilization_percent, utilization_readings; /* NVML's: a sum, and its count */
};

void digest__add(struct digest *sum, const struct digest *part);
/* Each of these is NAN where it is unknown. */
double digest__step_ns(const struct digest *digest); /* the mean */
double digest__host_share(const struct digest *digest, enum activity activity);
double digest__wait_share(const struct digest *digest); /* for peers or the GPU */
/* From device times, and then a lower bound if streams overlap; or else from NVML. */
double digest__idle_share(const struct digest *digest);

/* A rank has several rows with the same times if its window was sent in several messages. */
struct digest_row {
	int32_t rank; /* -1 for the busiest process of a node on which none has a rank */
	const char *node;
	uint64_t start_ns,
		end_ns; /* of the window; a job's nodes share its end, but for the last */
	struct digest digest;
};

/* The row lives for the call. Non-zero ends the visit. */
typedef int (*digest_visitor)(const struct digest_row *row, void *context);

/* Visits a selection of profile windows by start time. Returns 0, -errno or the visitor's result.
 */
int digest__each(struct store *store, const struct store_selection *selection, digest_visitor visit,
		 void *context);

struct digest_sample {
	size_t jobs;         /* in: how many the caller measures, which share its time */
	size_t agents, read; /* out: in the selection, and of those in the sample */
};

/* The same for an overview, which must be quick: in a large fleet, from evenly spaced agents. */
int digest__sample(struct store *store, const struct store_selection *selection,
		   struct digest_sample *sample, digest_visitor visit, void *context);

#endif
