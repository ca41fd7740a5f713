/* log.h - one levelled logger to standard error. Safe on any thread; keeps errno. */
#ifndef LOCKSTEP_LOG_H
#define LOCKSTEP_LOG_H

#include <stdarg.h>
#include <stdint.h>

#include "common/macros.h"

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARN,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG,
};

/* The levels' names in order, ending in NULL: the choices of --log-level. */
extern const char *const log_level_names[];

void log__set_level(enum log_level level); /* LOG_LEVEL_INFO until set */

/* Writes "PROGRAM: [LEVEL: ]MESSAGE". Control characters in the message are replaced. */
void log__write(enum log_level level, const char *format, ...) PRINTF(2);
void log__vwrite(enum log_level level, const char *format, va_list args)
	__attribute__((format(printf, 2, 0)));
/* Whether a minute has passed since it last returned true for *last_ns. */
int log__due(_Atomic uint64_t *last_ns);

#define log_error(...) log__write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log__write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log__write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log__write(LOG_LEVEL_DEBUG, __VA_ARGS__)

/* Warns at most once a minute from this place in the code. */
#define log_warn_limited(...)                                                                      \
	do {                                                                                       \
		static _Atomic uint64_t last_ns;                                                   \
		if (log__due(&last_ns))                                                            \
			log_warn(__VA_ARGS__);                                                     \
	} while (0)

#endif
