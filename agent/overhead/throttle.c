#include "agent/overhead/throttle.h"

#include <math.h>

#include "bpf/waits_records.h"
#include "common/clock.h"
#include "common/macros.h"

/* Shares of the budget. The rest is left for what no timer sees, and for GPU windows. */
#define STEADY_SHARE 0.6
#define STEADY_SHARE_WITH_WINDOWS 0.2
/* These are kept whatever else takes, or a profile would just end. */
#define SMALLEST_SAMPLING_SHARE 0.2
#define SMALLEST_WAITS_SHARE 0.1

#define MAX_SAMPLE_EVERY 16
#define LONGEST_WAIT_INTERVAL_NS (2 * NS_PER_S)

bool throttle__pace(const struct throttle_options *options, const struct thread_load *load,
		    struct thread_pace *pace)
{
	double room =
		(load->has_windows ? STEADY_SHARE_WITH_WINDOWS : STEADY_SHARE) * options->budget -
		load->fixed;
	double kept_for_waits = SMALLEST_WAITS_SHARE * options->budget;
	double for_sampling = MAX(room - MIN(load->wait_stacks, kept_for_waits),
				  SMALLEST_SAMPLING_SHARE * options->budget);
	double for_waits;

	*pace = (struct thread_pace){ .sample_every = 1 };
	if (!options->keep_rate && load->sampling > for_sampling)
		pace->sample_every =
			(uint32_t)MIN(ceil(load->sampling / for_sampling), MAX_SAMPLE_EVERY);
	for_waits = MAX(room - load->sampling / pace->sample_every, kept_for_waits);
	/* A thread that is held to its share must stay held, so the test is for less than that. */
	if (load->wait_stacks > for_waits / 4)
		pace->wait_interval_ns =
			(uint64_t)MIN(load->wait_stack_ns / for_waits, LONGEST_WAIT_INTERVAL_NS);
	return pace->sample_every > 1 || pace->wait_interval_ns > WAIT_USUAL_INTERVAL_NS;
}
