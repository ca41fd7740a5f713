#include "collector/diagnosis/phrases.h"

#include <stdio.h>
#include <string.h>

#define MAX_NAME_BYTES 120
#define MAX_RUNS 6

struct phrase phrase__duration(double ns)
{
	static const struct {
		double from_ns, unit_ns;
		const char *unit;
	} units[] = { { 6e12, 3.6e12, "h" },
		      { 1.2e11, 6e10, "min" },
		      { 0.9995e9, 1e9, "s" },
		      { 0.9995e6, 1e6, "ms" },
		      { 0, 1e3, "us" } };
	struct phrase phrase;
	size_t at = 0;

	while (at + 1 < ARRAY_SIZE(units) && ns < units[at].from_ns)
		at++;
	snprintf(phrase.text, sizeof(phrase.text), "%.3g %s", ns / units[at].unit_ns,
		 units[at].unit);
	return phrase;
}

struct phrase phrase__ranks(const int32_t *ranks, size_t count)
{
	struct phrase phrase;
	char *at = stpcpy(phrase.text, count == 1 ? "rank" : "ranks");

	for (size_t first = 0, runs = 0; first < count; runs++) {
		size_t last = first;

		if (runs == MAX_RUNS) {
			sprintf(at, " and %zu more", count - first);
			break;
		}
		while (last + 1 < count && ranks[last + 1] - 1 == ranks[last])
			last++;
		at += sprintf(at, "%s %d", runs ? "," : "", ranks[first]);
		if (last > first)
			at += sprintf(at, "-%d", ranks[last]);
		first = last + 1;
	}
	return phrase;
}

struct phrase phrase__name(const char *name)
{
	size_t length = strnlen(name, MAX_NAME_BYTES);
	struct phrase phrase;

	while (length && (name[length] & 0xc0) == 0x80) /* inside a character */
		length--;
	snprintf(phrase.text, sizeof(phrase.text), "%.*s%s", (int)length, name,
		 name[length] ? "..." : "");
	return phrase;
}

struct phrase phrase__culprits(const struct finding *finding)
{
	struct phrase who = phrase__ranks(finding->ranks.items, finding->ranks.count), phrase;

	who.text[0] = 'R';
	if (!finding->ranks.count)
		who = phrase__rank(-1);
	if (finding->nodes.count == 1)
		snprintf(phrase.text, sizeof(phrase.text), "%s on %s", who.text,
			 phrase__name(finding->nodes.items[0]).text);
	else
		snprintf(phrase.text, sizeof(phrase.text), "%s on %zu nodes", who.text,
			 finding->nodes.count);
	return phrase;
}

struct phrase phrase__rank(int32_t rank)
{
	struct phrase phrase = { "The process" };

	if (rank >= 0)
		snprintf(phrase.text, sizeof(phrase.text), "Rank %d", rank);
	return phrase;
}

struct phrase phrase__line(const struct codebook *book, const struct code_line *line)
{
	const struct code_function *function = codebook__function(book, line->function);
	const char *slash = strrchr(function->file, '/');
	struct phrase name = phrase__name(function->name), phrase;

	if (!function->python)
		return name;
	snprintf(phrase.text, sizeof(phrase.text), "%s (%s:%u)", name.text,
		 phrase__name(slash ? slash + 1 : function->file).text, line->line);
	return phrase;
}

void finding__set_line(struct finding *finding, const struct codebook *book,
		       const struct code_line *line)
{
	const struct code_function *function = codebook__function(book, line->function);

	finding__set_code(finding, function->name, function->file, line->line);
}

const char *finding__verb(const struct finding *finding, const char *one, const char *many)
{
	return finding->ranks.count > 1 ? many : one;
}
