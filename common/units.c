#include "common/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "common/clock.h"

struct unit {
	const char *suffix;
	uint64_t scale;
};

int units__parse_integer(const char *text, int64_t *out)
{
	long long value;
	char *end;

	errno = 0;
	value = strtoll(text, &end, 10);
	if (errno || end == text || *end)
		return -EINVAL;
	*out = value;
	return 0;
}

/* Reads ".123" at *at, if it is there, as billionths. */
static uint64_t take_fraction(const char **at)
{
	uint64_t billionths = 0, place = NS_PER_S;

	if (**at != '.')
		return 0;
	for ((*at)++; isdigit((unsigned char)**at); (*at)++) {
		place /= 10;
		billionths += (uint64_t)(**at - '0') * place;
	}
	return billionths;
}

/* Integer arithmetic throughout: a double cannot hold Unix time to the nanosecond. */
static int parse_scaled(const char *text, const struct unit *units, uint64_t *out)
{
	unsigned __int128 value = 0;

	if (!isdigit((unsigned char)text[text[0] == '.']))
		return -EINVAL;
	for (; isdigit((unsigned char)*text) && value <= INT64_MAX; text++)
		value = value * 10 + (unsigned)(*text - '0');
	if (value > INT64_MAX)
		return -EINVAL;
	value = value * NS_PER_S + take_fraction(&text);
	text += strspn(text, " ");
	while (units->suffix && strcasecmp(units->suffix, text) != 0)
		units++;
	if (!units->suffix || value / NS_PER_S >= INT64_MAX / units->scale)
		return -EINVAL;
	*out = (uint64_t)(value * units->scale / NS_PER_S);
	return 0;
}

int units__parse_duration(const char *text, uint64_t *out_ns)
{
	static const struct unit units[] = {
		{ "", NS_PER_S },          { "ns", 1 },
		{ "us", NS_PER_US },       { "ms", NS_PER_MS },
		{ "s", NS_PER_S },         { "m", 60 * NS_PER_S },
		{ "min", 60 * NS_PER_S },  { "h", 3600 * NS_PER_S },
		{ "d", 86400 * NS_PER_S }, { NULL, 0 },
	};

	return parse_scaled(text, units, out_ns);
}

int units__parse_percent(const char *text, double *out)
{
	static const struct unit units[] = { { "", NS_PER_S / 100 },
					     { "%", NS_PER_S / 100 },
					     { 0 } };
	uint64_t billionths;

	if (parse_scaled(text, units, &billionths) || !billionths || billionths > NS_PER_S)
		return -EINVAL;
	*out = (double)billionths / NS_PER_S;
	return 0;
}

int units__parse_size(const char *text, uint64_t *out_bytes)
{
	static const struct unit units[] = {
		{ "", 1 },
		{ "B", 1 },
		{ "K", 1 << 10 },
		{ "KB", 1 << 10 },
		{ "KiB", 1 << 10 },
		{ "M", 1 << 20 },
		{ "MB", 1 << 20 },
		{ "MiB", 1 << 20 },
		{ "G", 1 << 30 },
		{ "GB", 1 << 30 },
		{ "GiB", 1 << 30 },
		{ "T", 1ULL << 40 },
		{ "TB", 1ULL << 40 },
		{ "TiB", 1ULL << 40 },
		{ NULL, 0 },
	};

	return parse_scaled(text, units, out_bytes);
}

static int parse_rfc3339(const char *text, uint64_t *out_ns)
{
	struct tm tm = { .tm_isdst = -1 }, zone = { 0 };
	const char *at = strptime(text, "%Y-%m-%d", &tm);
	uint64_t fraction_ns = 0;
	time_t seconds;

	if (at && *at) {
		at = strchr("Tt ", *at) ? strptime(at + 1, "%H:%M", &tm) : NULL;
		if (at && *at == ':')
			at = strptime(at, ":%S", &tm);
	}
	if (!at)
		return -EINVAL;
	fraction_ns = take_fraction(&at);
	if (*at) {
		at = strptime(at, "%z", &zone);
		if (!at || *at)
			return -EINVAL;
		seconds = timegm(&tm) - zone.tm_gmtoff;
	} else {
		seconds = mktime(&tm);
	}
	if (seconds < 0 || (uint64_t)seconds >= INT64_MAX / NS_PER_S)
		return -EINVAL;
	*out_ns = (uint64_t)seconds * NS_PER_S + fraction_ns;
	return 0;
}

int units__parse_time(const char *text, uint64_t now_ns, uint64_t *out_ns)
{
	static const struct unit seconds[] = { { "", NS_PER_S }, { NULL, 0 } };
	uint64_t distance_ns;

	if (!strcmp(text, "now")) {
		*out_ns = now_ns;
		return 0;
	}
	if (text[0] != '-' && text[0] != '+')
		return parse_scaled(text, seconds, out_ns) ? parse_rfc3339(text, out_ns) : 0;
	if (units__parse_duration(text + 1, &distance_ns) ||
	    (text[0] == '-' && distance_ns > now_ns))
		return -EINVAL;
	*out_ns = text[0] == '-' ? now_ns - distance_ns : now_ns + distance_ns;
	return 0;
}
