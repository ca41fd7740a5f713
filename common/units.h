/* units.h - numbers as users type them. Each returns 0, or -EINVAL and leaves *out alone. */
#ifndef LOCKSTEP_UNITS_H
#define LOCKSTEP_UNITS_H

#include <stdint.h>

int units__parse_integer(const char *text, int64_t *out);
/* "250ms", "1.5s", "2m", "1h", "7d"; also ns and us. A bare number is seconds. */
int units__parse_duration(const char *text, uint64_t *out_ns);
/* "512", "64K", "16M", "2G", "1T", with an optional "B" or "iB"; powers of 1,024. */
int units__parse_size(const char *text, uint64_t *out_bytes);
/* "0.5%" or "0.5", as 0.005; above 0 and at most 100%. */
int units__parse_percent(const char *text, double *out);
/*
 * Unix nanoseconds from "now", "-5m" or "+10s" (from now_ns), Unix seconds with up to nine
 * decimals, or RFC 3339 (local time when it has no zone).
 */
int units__parse_time(const char *text, uint64_t now_ns, uint64_t *out_ns);

#endif
