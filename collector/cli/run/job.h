/* job.h - the job of one `lockstep run`: its name before, and its summary after. */
#ifndef LOCKSTEP_RUN_JOB_H
#define LOCKSTEP_RUN_JOB_H

#include <stdbool.h>
#include <stdint.h>

#define RUN_JOB_NAME_BYTES 96

/*
 * A name that no job in the store has yet, such as "train.py-2" for `python -u train.py`. Returns
 * 0, or -errno after logging the cause.
 */
int run_job__choose_name(const char *data_dir, char *const *argv, char name[RUN_JOB_NAME_BYTES]);

/* Says on standard error what was recorded and what to type next. `data_option` may be NULL. */
void run_job__summarize(const char *data_option, const char *name, bool captured,
			uint64_t since_ns);

#endif
