#include "common/log.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/utf8.h"

#define LINE_BYTES 2048
#define REPEAT_NS (60 * NS_PER_S)

const char *const log_level_names[] = { "error", "warn", "info", "debug", NULL };

static _Atomic enum log_level threshold = LOG_LEVEL_INFO;

void log__set_level(enum log_level level)
{
	threshold = level;
}

void log__vwrite(enum log_level level, const char *format, va_list args)
{
	static const char *const prefixes[] = { "error: ", "warning: ", "", "debug: " };
	char line[LINE_BYTES];
	int saved = errno;
	size_t length;

	if (level > threshold)
		return;
	vsnprintf(line, sizeof(line), format, args);
	length = strlen(line);
	if (length && line[length - 1] == '\n')
		line[length - 1] = '\0';
	utf8__make_printable(line);
	fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, prefixes[level], line);
	errno = saved;
}

void log__write(enum log_level level, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log__vwrite(level, format, args);
	va_end(args);
}

int log__due(_Atomic uint64_t *last_ns)
{
	uint64_t now_ns = clock__monotonic_ns(), before_ns = *last_ns;

	return (!before_ns || now_ns - before_ns >= REPEAT_NS) &&
	       atomic_compare_exchange_strong(last_ns, &before_ns, now_ns);
}
