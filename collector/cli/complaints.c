#include "collector/cli/complaints.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

static __attribute__((format(printf, 4, 0))) void tell(const struct complaints *complaints,
						       enum log_level level, int line,
						       const char *format, va_list args)
{
	char sentence[512], text[PATH_MAX + sizeof(sentence) + 16];

	vsnprintf(sentence, sizeof(sentence), format, args);
	snprintf(text, sizeof(text), "%s:%d: %s", complaints->path, line, sentence);
	if (complaints->sink)
		complaints->sink(level, text);
	else
		log__write(level, "%s", text);
}

void complaints__warn(const struct complaints *complaints, int line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	tell(complaints, LOG_LEVEL_WARN, line, format, args);
	va_end(args);
}

int complaints__fail(const struct complaints *complaints, int line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	tell(complaints, LOG_LEVEL_ERROR, line, format, args);
	va_end(args);
	return -EINVAL;
}
