/* macros.h - the few one-line macros that C lacks. */
#ifndef LOCKSTEP_MACROS_H
#define LOCKSTEP_MACROS_H

#include <sys/param.h> /* MIN, MAX */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))
#define PRINTF(format_index) __attribute__((format(printf, format_index, format_index + 1)))
/* -1, 0 or 1, for qsort. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#endif
