#include "collector/export/wording.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

#include "common/clock.h"
#include "common/losses.h"
#include "common/macros.h"
#include "common/utf8.h"

PRINTF(2) static void append(struct phrase *phrase, const char *format, ...)
{
	size_t used = strlen(phrase->text);
	va_list args;

	va_start(args, format);
	vsnprintf(phrase->text + used, sizeof(phrase->text) - used, format, args);
	va_end(args);
	utf8__make_printable(phrase->text);
}

struct phrase wording__duration(double ns)
{
	struct phrase phrase = { "" };

	if (ns >= NS_PER_S)
		append(&phrase, "%.3f s", ns / NS_PER_S);
	else if (ns >= NS_PER_MS)
		append(&phrase, "%.3f ms", ns / NS_PER_MS);
	else if (ns > 0)
		append(&phrase, "%.3f us", ns / NS_PER_US);
	else
		append(&phrase, "0");
	return phrase;
}

struct phrase wording__value(const struct profile *profile, double value)
{
	struct phrase phrase = { "" };

	if (profile__is_time(profile))
		return wording__duration(value);
	append(&phrase, "%" PRId64, profile__round(value));
	return phrase;
}

struct phrase wording__total(const struct profile *profile)
{
	const struct profile_amount *total = &profile->total;
	struct phrase phrase = { "" };

	if (profile->type == PROFILE_OFFCPU) {
		append(&phrase, "%s blocked, %s runnable",
		       wording__duration(total->value - total->runnable).text,
		       wording__duration(total->runnable).text);
		return phrase;
	}
	phrase = wording__value(profile, total->value);
	if (profile->type == PROFILE_CPU)
		append(&phrase, " samples, %s of CPU time", wording__duration(total->time_ns).text);
	else if (profile->type == PROFILE_SYNC)
		append(&phrase, " in calls that synchronise or copy");
	else
		append(&phrase, profile->type == PROFILE_GPU ? " of device time" : " launches");
	return phrase;
}

struct phrase wording__selection(const struct profile *profile)
{
	const struct profile_filter *filter = &profile->filter;
	struct phrase phrase = { "" };

	append(&phrase, "job %s", filter->job);
	if (filter->capture)
		append(&phrase, ", capture %s", filter->capture);
	if (filter->rank >= 0)
		append(&phrase, ", rank %" PRId64, filter->rank);
	if (filter->node)
		append(&phrase, ", node %s", filter->node);
	if (filter->action)
		append(&phrase, ", action %s", filter->action);
	return phrase;
}

struct phrase wording__time(uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	struct phrase phrase = { "" };
	struct tm parts;

	if (gmtime_r(&seconds, &parts))
		strftime(phrase.text, sizeof(phrase.text), "%FT%TZ", &parts);
	return phrase;
}

struct phrase wording__period(const struct profile *profile)
{
	struct phrase phrase = { "" };

	if (!profile->end_ns)
		return (struct phrase){ "no windows" };
	append(&phrase, "%s from %s",
	       wording__duration((double)(profile->end_ns - profile->start_ns)).text,
	       wording__time(profile->start_ns).text);
	return phrase;
}

struct phrase wording__coverage(const struct profile *profile)
{
	double percent = wording__percent(profile->traced_ns, profile->present_ns);
	struct phrase phrase = { "" };

	if (profile->present_ns > 0)
		append(&phrase, "traced for %.*f%% of the time%s", percent < 0.1 ? 3 : 1, percent,
		       profile->traced_ns < profile->present_ns
			       ? "; values are scaled up to estimate all of it"
			       : "");
	return phrase;
}

struct phrase wording__overhead(const struct overhead_sum *overhead)
{
	struct phrase phrase = { "" };
	const char *separator = " (";

	if (overhead_sum__share(overhead) <= 0)
		return phrase;
	append(&phrase, "%.3f%% of the busiest thread's time", 100 * overhead_sum__share(overhead));
	for (int source = 0; source <= COST_SOURCE_COUNT; source++) {
		if (overhead->busiest_ns[source] <= 0)
			continue;
		append(&phrase, "%s%s %.3f%%", separator, cost_source__name(source),
		       100 * overhead_sum__share_of(overhead, source));
		separator = ", ";
	}
	append(&phrase, ")");
	return phrase;
}

struct phrase wording__loss(const struct store_loss *loss)
{
	struct phrase phrase = { "" };

	if (loss->unknown && !loss->count)
		append(&phrase, "an unknown number of");
	else
		append(&phrase, "%s%" PRIu64, loss->unknown ? "at least " : "", loss->count);
	append(&phrase, " %s (%s%s)", loss__describe(loss->name), loss->name,
	       loss->node_wide ? ", counted for the whole node" : "");
	return phrase;
}

struct phrase wording__gap(const struct store_gap *gap)
{
	struct phrase phrase = { "" };

	append(&phrase, "messages %" PRIu64 " to %" PRIu64 " from node %s have not arrived",
	       gap->first_sequence, gap->last_sequence, gap->node);
	return phrase;
}

const char *wording__type(const struct profile *profile)
{
	static const char *const names[] = { "CPU", "Off-CPU", "GPU", "Launch", "Sync" };

	return names[profile->type];
}

double wording__percent(double part, double whole)
{
	return whole > 0 ? 100 * part / whole : 0;
}
