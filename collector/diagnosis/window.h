/* window.h - one rank's profile window as the diagnosis keeps it, and reading it from a message. */
#ifndef LOCKSTEP_DIAGNOSIS_WINDOW_H
#define LOCKSTEP_DIAGNOSIS_WINDOW_H

#include "collector/diagnosis/codebook.h"

/* The driving thread's time on one call path, without its waits for a CPU. */
struct site {
	uint32_t path;
	float ns;
};

/* The computing kernels of one name that were timed. */
struct kernel_sum {
	uint32_t name;
	float count, mean_ns, variance;
};

/* The calls on one communicator, and those of their kernels that were timed. */
struct transfer_sum {
	uint32_t communicator;
	float calls, timed, timed_ns;
};

/* What the diagnosis needs beyond the digest. Every field adds up. */
struct window_sums {
	double covered_ns;      /* the window's length, whether or not the rank lived */
	double running_ns;      /* the driving thread was on a CPU */
	double sampled_idle_ns; /* the part of that which was a wait, or excused */
	double samples;         /* that running_ns comes from */
	double sleeps;      /* totals of waits, on any thread; none without the off-CPU profile */
	double unplaced_ns; /* time whose stack was lost */
	double pause_ns;    /* in waits that were long and came only once or twice */
	double queued_ns;   /* runnable inside a wait */
	double writing_ns;  /* in writes to files */
	double loader_sleep_ns;

	double clock_mhz, clock_readings;
	double held_readings; /* in which heat or the hardware held the clocks down */
	double periods, throttled_periods;
};

void window_sums__add(struct window_sums *sum, const struct window_sums *part);

struct window {
	uint64_t start_ns, end_ns;
	struct digest digest;
	struct window_sums sums;
	VECTOR(struct site) sites;         /* by path */
	VECTOR(struct kernel_sum) kernels; /* a name may repeat */
	VECTOR(struct transfer_sum) transfers;
};

void window__clear(struct window *window);

/* The process that stands for a rank in a message. */
struct window_source {
	const Wire__Batch *batch;
	const Wire__Process *process;
	const Wire__Vitals *vitals; /* NULL from an older agent, and in part of a split window */
	int32_t rank;
};

/* It may take the window's vectors, by copying the window and zeroing it. Non-zero ends the visit.
 */
typedef int (*window_visitor)(const struct window_source *source, struct window *window,
			      void *context);

/* Turns windows into the rows of digest__each(). The owner clears `latest`. */
struct digest_stream {
	struct table latest; /* of uint64_t: the end of each rank's latest window */
	digest_visitor visit;
	void *context;
};

/* A window_visitor that leaves the window as it is. */
int digest_stream__add(const struct window_source *source, struct window *window, void *context);

struct window_reader;

/* Without a codebook, windows have empty vectors. NULL when out of memory. */
struct window_reader *window_reader__new(struct codebook *book);
void window_reader__free(struct window_reader *reader); /* accepts NULL */
/* Visits each rank of a profile message. Returns 0, -ENOMEM or the visitor's result. */
int window_reader__read(struct window_reader *reader, const Wire__Batch *batch,
			window_visitor visit, void *context);

#endif
