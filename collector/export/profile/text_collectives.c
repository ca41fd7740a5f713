/* text_collectives.c - the table of collectives in a text profile. */
#include "collector/analysis/collectives.h"
#include "collector/export/profile/text.h"
#include "collector/export/wording.h"
#include "common/macros.h"

#define MAX_ROWS 20
#define BYTES_PER_MB 1e6

/* "-" for what is unknown. */
static struct phrase number(double value, int decimals)
{
	struct phrase phrase = { "-" };

	if (value > 0)
		snprintf(phrase.text, sizeof(phrase.text), "%.*f", decimals, value);
	return phrase;
}

static void write_sum(const struct collective_sum *sum, FILE *out)
{
	bool timed = sum->time_ns > 0;

	fprintf(out, "%10s %12s %8s %12s %9s %9s %5s  %s on %s %s\n", number(sum->calls, 0).text,
		number(sum->bytes / BYTES_PER_MB, 3).text, number(sum->kernels, 0).text,
		timed ? wording__duration(sum->time_ns / MAX(sum->kernels, 1)).text : "-",
		number(timed ? sum->moved_bytes / sum->time_ns : 0, 2).text,
		number(timed ? sum->bus_bytes / sum->time_ns : 0, 2).text,
		number(sum->detail.size, 0).text, sum->operation, sum->detail.backend,
		sum->detail.communicator[0] ? sum->detail.communicator : "[unknown]");
}

void text__write_collectives(const struct profile *profile, FILE *out)
{
	size_t count = profile->collectives.values.count;

	if (!count)
		return;
	fprintf(out, "\n%10s %12s %8s %12s %9s %9s %5s  COLLECTIVE\n", "CALLS", "MB", "TIMED",
		"MEAN", "ALG GB/S", "BUS GB/S", "RANKS");
	for (size_t i = 0; i < MIN(count, MAX_ROWS); i++)
		write_sum(profile->collectives.values.items[i], out);
	if (count > MAX_ROWS)
		fprintf(out, "(%zu more rows; --rank shows one rank's)\n", count - MAX_ROWS);
}
