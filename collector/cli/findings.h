/* findings.h - what is wrong in a file that a user typed, by line. */
#ifndef LOCKSTEP_FINDINGS_H
#define LOCKSTEP_FINDINGS_H

#include "common/log.h"

struct findings {
	const char *path;
	/* Gets each "PATH:LINE: sentence". With NULL they go to the log. */
	void (*sink)(enum log_level level, const char *text);
};

void findings__warn(const struct findings *findings, int line, const char *format, ...) PRINTF(3);
/* Returns -EINVAL. */
int findings__fail(const struct findings *findings, int line, const char *format, ...) PRINTF(3);

#endif
