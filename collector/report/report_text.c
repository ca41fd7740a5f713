/* report_text.c - the report for people, made from its JSON so that the two always agree. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "collector/export/wording.h"
#include "collector/report/report_json.h"
#include "common/clock.h"
#include "common/utf8.h"

#define NAME_COLUMNS 72
#define LINE_COLUMNS 400
#define MOST_RANKS 16
#define MOST_STEPS 12
#define MOST_COLLECTIVES 10
#define MOST_STACKS 3
#define LEAST_PERCENT 0.5

#define get json_object_get

static double number(const json_t *object, const char *key)
{
	return json_is_number(get(object, key)) ? json_number_value(get(object, key)) : NAN;
}

PRINTF(1) static struct phrase phrase(const char *format, ...)
{
	struct phrase result;
	va_list args;

	va_start(args, format);
	vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	utf8__make_printable(result.text);
	return result;
}

static struct phrase shorten(const json_t *string, int columns)
{
	const char *text = json_string_value(string) ?: "-";

	if (strlen(text) <= (size_t)columns)
		return phrase("%s", text);
	for (columns -= 3; columns && (text[columns] & 0xc0) == 0x80;)
		columns--;
	return phrase("%.*s...", columns, text);
}

static struct phrase words(const json_t *object, const char *key)
{
	return shorten(get(object, key), LINE_COLUMNS);
}

static struct phrase duration(const json_t *object, const char *key)
{
	double us = number(object, key);

	if (isnan(us))
		return phrase("-");
	if (us >= 1e6)
		return phrase("%.2f s", us / 1e6);
	return us >= 1e3 ? phrase("%.1f ms", us / 1e3) : phrase("%.1f us", us);
}

static struct phrase figure(double value, int decimals, const char *unit)
{
	return isfinite(value) ? phrase("%.*f%s", decimals, value, unit) : phrase("-");
}

static struct phrase share(const json_t *gpu, const char *key)
{
	return figure(100 * number(gpu, key) /
			      (number(gpu, "span_us") - number(gpu, "untraced_us")),
		      1, "%");
}

static struct phrase rank_name(const json_t *rank)
{
	if (json_is_integer(get(rank, "pid")))
		return phrase("pid %.0f", number(rank, "pid"));
	return figure(number(rank, "rank"), 0, "");
}

/* A script with no ranks still has processes, such as its shell. */
static struct phrase count_ranks(const json_t *report)
{
	double ranks = number(get(report, "coverage"), "ranks"),
	       size = number(report, "world_size");

	if (!size && json_is_integer(get(json_array_get(get(report, "ranks"), 0), "pid")))
		return phrase("%.0f process%s", ranks, ranks == 1 ? "" : "es");
	if (size > ranks)
		return phrase("%.0f of %.0f rank%s", ranks, size, size == 1 ? "" : "s");
	return phrase("%.0f rank%s", ranks, ranks == 1 ? "" : "s");
}

static void write_header(const json_t *report, FILE *out)
{
	const json_t *coverage = get(report, "coverage");
	const char *source = json_string_value(get(report, "source")) ?: "";

	fprintf(out, "Report on job %s, from %s\n", words(report, "job").text,
		!strcmp(source, "import") ? "imported files"
		: !strcmp(source, "capture")
			? phrase("capture %s", words(report, "capture").text).text
			: "always-on data");
	fprintf(out, "%s from %s; %s; %s\n",
		wording__duration(number(report, "end_ns") - number(report, "start_ns")).text,
		wording__time((uint64_t)json_integer_value(get(report, "start_ns"))).text,
		count_ranks(report).text, words(coverage, "text").text);
}

static struct phrase list_ranks(const json_t *ranks)
{
	size_t count = json_array_size(ranks);
	struct phrase list = phrase("%s", !count ? "" : count == 1 ? ", rank" : ", ranks");

	for (size_t i = 0; i < MIN(count, MOST_RANKS); i++)
		list = phrase("%s %lld", list.text, json_integer_value(json_array_get(ranks, i)));
	return count > MOST_RANKS ? phrase("%s and %zu more", list.text, count - MOST_RANKS) : list;
}

static void write_findings(const json_t *report, FILE *out)
{
	const json_t *findings = get(report, "findings"), *verdict = get(report, "verdict");
	bool healthy = !strcmp(json_string_value(get(verdict, "state")) ?: "", "healthy");
	json_t *finding, *sentence;
	size_t i, j;

	fputs("\nFINDINGS\n", out);
	json_array_foreach(findings, i, finding) {
		const json_t *where = get(finding, "where");

		fprintf(out, "  %zu. %s\n     %s%s", i + 1, words(finding, "summary").text,
			words(finding, "kind").text, list_ranks(get(finding, "ranks")).text);
		if (json_is_object(get(finding, "cost")))
			fprintf(out, "; costs about %.0f%%",
				number(get(finding, "cost"), "percent"));
		if (json_is_string(get(where, "file")))
			fprintf(out, "; %s:%.0f", words(where, "file").text, number(where, "line"));
		if (json_is_string(get(where, "kernel")))
			fprintf(out, "; %s", shorten(get(where, "kernel"), NAME_COLUMNS).text);
		if (json_is_string(get(finding, "capture")))
			fprintf(out, "; see capture %s", words(finding, "capture").text);
		fputc('\n', out);
		json_array_foreach(get(finding, "evidence"), j, sentence)
			fprintf(out, "     - %s\n", shorten(sentence, LINE_COLUMNS).text);
	}
	fprintf(out, "  %s%s\n",
		json_array_size(findings) ? ""
		: healthy                 ? "None. "
					  : "None, on too little evidence. ",
		words(verdict, "reason").text);
}

static void write_steps(const json_t *steps, FILE *out)
{
	const json_t *items = get(steps, "items");
	size_t count = json_array_size(items);

	if (!count)
		return;
	fprintf(out, "\nSTEPS\n  %.0f step%s: median %s", number(steps, "count"),
		number(steps, "count") == 1 ? "" : "s", duration(steps, "median_us").text);
	if (number(steps, "min_us") < number(steps, "max_us"))
		fprintf(out, ", from %s to %s", duration(steps, "min_us").text,
			duration(steps, "max_us").text);
	fputc('\n', out);
	if (count < 2 || count > MOST_STEPS || !get(json_array_get(items, 0), "step"))
		return;
	for (size_t i = 0; i < count; i++)
		fprintf(out, "%s#%.0f %s",
			i % 6 ? ", "
			: i   ? ",\n  "
			      : "  ",
			number(json_array_get(items, i), "step"),
			duration(json_array_get(items, i), "median_us").text);
	fputc('\n', out);
}

static void write_device_row(const json_t *rank, FILE *out)
{
	const json_t *gpu = get(rank, "gpu"), *delay = get(rank, "launch_delay");

	fprintf(out, "  %-5s %9s %8.0f %9s %7s %6s %7s %6s %6s  %s\n", rank_name(rank).text,
		duration(get(rank, "steps"), "median_us").text, number(gpu, "kernels"),
		duration(gpu, "span_us").text, share(gpu, "compute_us").text,
		share(gpu, "communication_us").text, share(gpu, "overlap_us").text,
		share(gpu, "copy_us").text, share(gpu, "idle_us").text,
		json_is_object(delay) ? phrase("%s, %s", duration(delay, "median_us").text,
					       duration(delay, "p99_us").text)
						.text
				      : "-");
}

static void write_host_row(const json_t *rank, FILE *out)
{
	static const char *const keys[] = { "work",        "peer_wait", "device_wait",
					    "data_loader", "gc",        "runnable" };

	fprintf(out, "  %-5s %9s", rank_name(rank).text,
		duration(get(rank, "steps"), "median_us").text);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		fprintf(out, " %8s",
			figure(number(get(rank, "host_percent"), keys[i]), 1, "%").text);
	fprintf(out, "  %s\n", words(rank, "node").text);
}

static void write_rows(const json_t *ranks, const char *title,
		       void (*write_row)(const json_t *, FILE *), FILE *out)
{
	size_t count = json_array_size(ranks);

	fputs(title, out);
	for (size_t i = 0; i < MIN(count, MOST_RANKS); i++)
		write_row(json_array_get(ranks, i), out);
	if (count > MOST_RANKS)
		fprintf(out, "  and %zu more, which --json lists\n", count - MOST_RANKS);
}

static void write_ranks(const json_t *ranks, FILE *out)
{
	bool has_device = false, has_host = false;
	json_t *rank;
	size_t i;

	json_array_foreach(ranks, i, rank) {
		has_device |= !isnan(number(get(rank, "gpu"), "compute_us"));
		has_host |= json_is_object(get(rank, "host_percent"));
	}
	if (has_device)
		write_rows(
			ranks,
			"\nGPU TIME\n  RANK       STEP  KERNELS      SPAN COMPUTE   COMM OVERLAP "
			"COPIES   IDLE  LAUNCH DELAY (median, 99%)\n",
			write_device_row, out);
	if (has_host)
		write_rows(ranks,
			   "\nMAIN THREAD\n  RANK       STEP     WORK    PEERS      GPU   LOADER   "
			   "    "
			   "GC   NO CPU  NODE\n",
			   write_host_row, out);
}

static void write_stack(const json_t *stack, FILE *out)
{
	const json_t *frames = get(stack, "frames"), *line = get(stack, "line");
	const json_t *leaf = json_array_get(frames, json_array_size(frames) - 1);
	const json_t *outer = json_is_string(line) ? line : json_array_get(frames, 0);
	bool has_state = json_is_string(get(stack, "state"));

	fprintf(out, "  %18s    %s%s", duration(stack, "us").text,
		has_state ? phrase("%s in ", words(stack, "state").text).text : "",
		shorten(outer, NAME_COLUMNS).text);
	/* Under Python, a sampled stack ends in the interpreter or the kernel. */
	if (!json_equal(outer, leaf) && !(has_state && json_is_string(line)))
		fprintf(out, " > %s", shorten(leaf, NAME_COLUMNS / 2).text);
	fputc('\n', out);
}

static void write_idle(const json_t *causes, FILE *out)
{
	json_t *cause, *stack;
	size_t i, j;

	json_array_foreach(causes, i, cause) {
		if (i && number(cause, "percent") < LEAST_PERCENT)
			return;
		fprintf(out, "%s  %5.1f%%  %10s  %s\n", i ? "" : "\nWHY THE GPU IS IDLE\n",
			number(cause, "percent"), duration(cause, "us").text,
			words(cause, "text").text);
		json_array_foreach(get(cause, "stacks"), j, stack)
			if (j < MOST_STACKS && number(stack, "us") >= number(cause, "us") / 50)
				write_stack(stack, out);
	}
}

/* Without its return type and the namespaces that all of PyTorch's kernels share. */
static struct phrase kernel_name(const json_t *kernel)
{
	static const char *const noise[] = { "void ", "at::native::", "(anonymous namespace)::" };
	struct phrase name = words(kernel, "name");
	json_t *brief;

	for (size_t i = 0; i < ARRAY_SIZE(noise); i++)
		for (char *at; (at = strstr(name.text, noise[i]));)
			memmove(at, at + strlen(noise[i]), strlen(at + strlen(noise[i])) + 1);
	brief = json_string(name.text);
	name = shorten(brief, NAME_COLUMNS);
	json_decref(brief);
	return name;
}

static void write_kernels(const json_t *kernels, FILE *out)
{
	json_t *kernel;
	size_t i;

	json_array_foreach(kernels, i, kernel) {
		const json_t *caller = json_array_get(get(kernel, "launched_from"), 0);
		double percent = 100 * number(caller, "us") / number(kernel, "total_us");

		fprintf(out, "%s  %5.1f%% %9s %7.0f  %s\n",
			i ? "" : "\nTOP KERNELS\n   SHARE      TIME   CALLS  KERNEL\n",
			number(kernel, "percent"), duration(kernel, "total_us").text,
			number(kernel, "count"), kernel_name(kernel).text);
		if (caller)
			fprintf(out, "%30s%sfrom %s\n", "",
				percent < 99.5 ? phrase("%.0f%% ", percent).text : "",
				shorten(get(caller, "text"), 2 * NAME_COLUMNS).text);
	}
}

static void write_places(const json_t *places, FILE *out)
{
	json_t *place;
	size_t i;

	json_array_foreach(places, i, place)
		if (number(place, "percent") >= LEAST_PERCENT)
			fprintf(out, "%s  %5.1f%% %9s  %s\n", i ? "" : "\nMAIN THREAD\n",
				number(place, "percent"), duration(place, "us").text,
				shorten(get(place, "text"), NAME_COLUMNS).text);
}

static struct phrase list_last(const json_t *collective)
{
	const json_t *last = get(collective, "last");
	struct phrase list = phrase("%s", json_array_size(last) ? "" : "-");

	for (size_t i = 0; i < MIN(json_array_size(last), 2); i++)
		list = phrase("%s%srank %s in %.0f of %.0f", list.text, i ? ", " : "",
			      rank_name(json_array_get(last, i)).text,
			      number(json_array_get(last, i), "count"),
			      number(collective, "matched"));
	return list;
}

static void write_collectives(const json_t *collectives, FILE *out)
{
	size_t count = json_array_size(collectives);

	if (count)
		fputs("\nCOLLECTIVES\n  OPERATION     GROUP     SIZE   CALLS        MB      TIME "
		      "WAITING  "
		      "ALG GB/s BUS GB/s  ARRIVED LAST\n",
		      out);
	for (size_t i = 0; i < MIN(count, MOST_COLLECTIVES); i++) {
		const json_t *c = json_array_get(collectives, i);

		fprintf(out, "  %-13s %-9.9s %4s %7.0f %9s %9s %7s %9s %8s  %s\n",
			shorten(get(c, "operation"), 13).text, words(c, "communicator").text,
			figure(number(c, "size"), 0, "").text, number(c, "calls"),
			figure(number(c, "bytes") / 1e6 ?: NAN, 2, "").text,
			duration(c, "time_us").text,
			figure(100 * number(c, "wait_us") / number(c, "time_us"), 0, "%").text,
			figure(number(c, "algorithm_gb_s"), 2, "").text,
			figure(number(c, "bus_gb_s"), 2, "").text, list_last(c).text);
	}
	if (count > MOST_COLLECTIVES)
		fprintf(out, "  and %zu more, which --json lists\n", count - MOST_COLLECTIVES);
}

static struct phrase count_lost(const json_t *loss)
{
	double count = number(loss, "count");

	if (!json_is_true(get(loss, "unknown")))
		return phrase("%.0f", count);
	return count > 0 ? phrase("at least %.0f", count) : phrase("an unknown number of");
}

static void write_notes(const json_t *report, FILE *out)
{
	const json_t *notes = get(report, "notes"), *losses = get(report, "losses");
	json_t *item;
	size_t i;

	if (json_array_size(notes) || json_array_size(losses))
		fputs("\nNOTES\n", out);
	json_array_foreach(notes, i, item)
		fprintf(out, "  - %s\n", shorten(item, LINE_COLUMNS).text);
	json_array_foreach(losses, i, item)
		fprintf(out, "  - %s %s%s\n", count_lost(item).text, words(item, "text").text,
			json_is_true(get(item, "node_wide")) ? " (counted for the whole node)"
							     : "");
}

void report__write_text(const json_t *report, FILE *out)
{
	write_header(report, out);
	write_findings(report, out);
	write_steps(get(report, "steps"), out);
	write_ranks(get(report, "ranks"), out);
	write_idle(get(report, "idle"), out);
	write_kernels(get(report, "kernels"), out);
	if (!json_array_size(get(report, "kernels")))
		write_places(get(report, "host"), out);
	write_collectives(get(report, "collectives"), out);
	write_notes(report, out);
}
