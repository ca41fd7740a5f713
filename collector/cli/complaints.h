/* complaints.h - what is wrong in a file that a user typed, by line. */
#ifndef LOCKSTEP_COMPLAINTS_H
#define LOCKSTEP_COMPLAINTS_H

#include "common/log.h"

struct complaints {
	const char *path;
	/* Gets each "PATH:LINE: sentence". With NULL they go to the log. */
	void (*sink)(enum log_level level, const char *text);
};

void complaints__warn(const struct complaints *complaints, int line, const char *format, ...)
	PRINTF(3);
/* Returns -EINVAL. */
int complaints__fail(const struct complaints *complaints, int line, const char *format, ...)
	PRINTF(3);

#endif
