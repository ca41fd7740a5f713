/*
 * launches.h - CUPTI's driver callbacks, which write gpu_launch records and choose the launches
 * that get a stack. They run on the workload's threads, and never wait. The rest is for one thread.
 */
#ifndef LOCKSTEP_INJECT_LAUNCHES_H
#define LOCKSTEP_INJECT_LAUNCHES_H

#include "agent/inject/loader.h"
#include "agent/inject/writer.h"

void launches__on_callback(CUpti_CallbackId id, const CUpti_CallbackData *data);

/* Before the callbacks are enabled. */
void launches__prepare(void);
/* Launches are left out until this call. */
void launches__begin(struct writer *writer, uint64_t start_ns);
/* Ends a window that is over, though no launch has noticed. */
void launches__check(void);
/* Fills in the session's lag, and whether it was cut. */
void launches__describe(struct gpu_session *session);
/* The first launch after the lease has run out ends the session, whatever else is stuck. */
bool launches__have_ended(void);
/* Leaves later launches out, and returns the time from which they are. */
uint64_t launches__end(void);
/* Whether a call of this session has not returned. */
bool launches__in_progress(void);
/* Counts those calls as lost. */
void launches__abandon(void);
/* In a forked child. */
void launches__forget(void);

/* Whether this call fell just outside the session, while CUPTI was being switched. Any thread. */
bool launches__left_out(uint32_t correlation);

#endif
