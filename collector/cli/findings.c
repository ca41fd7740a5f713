#include "collector/cli/findings.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

static __attribute__((format(printf, 4, 0))) void tell(const struct findings *findings,
						       enum log_level level, int line,
						       const char *format, va_list args)
{
	char sentence[512], text[PATH_MAX + sizeof(sentence) + 16];

	vsnprintf(sentence, sizeof(sentence), format, args);
	snprintf(text, sizeof(text), "%s:%d: %s", findings->path, line, sentence);
	if (findings->sink)
		findings->sink(level, text);
	else
		log__write(level, "%s", text);
}

void findings__warn(const struct findings *findings, int line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	tell(findings, LOG_LEVEL_WARN, line, format, args);
	va_end(args);
}

int findings__fail(const struct findings *findings, int line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	tell(findings, LOG_LEVEL_ERROR, line, format, args);
	va_end(args);
	return -EINVAL;
}
