#include "collector/export/profile/flamegraph.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "collector/export/wording.h"
#include "common/macros.h"

#define IMAGE_WIDTH 1400
#define MARGIN 10
#define FRAMES_WIDTH (IMAGE_WIDTH - 2 * MARGIN)
#define FRAMES_TOP 88
#define ROW_HEIGHT 17
#define LETTER_WIDTH 7.25 /* of the 12 px monospace font */
/* Frames with a smaller share are left out, which bounds the file's size. */
#define SMALLEST_SHARE 0.00005
#define STRONGEST_CHANGE 0.1 /* in a diff, the change of share that gets the deepest colour */

static const unsigned char script[] = {
#include "collector/export/profile/flamegraph.js.inc"
	0
};

static const char style[] = "text{font:12px monospace;fill:#1a1a1a;white-space:pre}"
			    "#heading{font:bold 17px sans-serif}"
			    "#frames g,#search,#reset{cursor:pointer}"
			    "#search,#reset{fill:#0b57d0;text-anchor:end}"
			    "#frames text{pointer-events:none}"
			    "#frames g:hover rect{stroke:#000}"
			    ".match rect{fill:#f06ae6}.caller{opacity:.5}.hidden{display:none}";

/* Hues, in degrees. */
enum {
	HUE_NATIVE = 28,
	HUE_PYTHON = 125,
	HUE_KERNEL = 52,
	HUE_MARK = 205,
	HUE_MORE = 0,
	HUE_LESS = 220
};

struct node {
	struct node *parent;
	const char *label;
	const struct frame *frame; /* NULL for the root and for threads */
	double values[2];          /* in the base, and in the profile */
	double start, filled;      /* where it begins, and how much its children have taken */
	size_t depth;
};

struct picture {
	const struct profile *profile, *base;
	struct table nodes;
	FILE *out;
};

static struct node *descend(struct table *nodes, struct node *parent, const char *label,
			    const struct frame *frame, double value, int side)
{
	const void *key[] = { parent, label };
	struct node *node = table__get(nodes, key, sizeof(key));

	if (node) {
		node->parent = parent;
		node->label = label;
		node->frame = frame;
		node->depth = parent ? parent->depth + 1 : 0;
		node->values[side] += value;
	}
	return node;
}

static int add_profile(struct table *nodes, const struct profile *profile, int side)
{
	static const char root[] = "all";

	table__each(struct profile_row, row, &profile->rows) {
		double value = row->amount.value;
		struct node *node = descend(nodes, NULL, root, NULL, value, side);

		if (node)
			node = descend(nodes, node, row->thread, NULL, value, side);
		for (size_t i = 0; node && i < row->stack->depth; i++)
			node = descend(nodes, node, row->stack->frames[i]->label,
				       row->stack->frames[i], value, side);
		if (!node)
			return -ENOMEM;
	}
	return 0;
}

static int by_depth_and_label(const void *left, const void *right)
{
	const struct node *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(a->depth, b->depth) ?: strcmp(a->label, b->label);
}

static int by_start_and_depth(const void *left, const void *right)
{
	const struct node *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->depth, b->depth);
}

static double share_of(const struct picture *picture, const struct node *node)
{
	return wording__percent(node->values[1], picture->profile->total.value) / 100;
}

/* Places the nodes and puts them in drawing order. Returns the number of rows. */
static size_t lay_out(struct picture *picture)
{
	size_t rows = 1;

	table__sort(&picture->nodes, by_depth_and_label);
	table__each(struct node, node, &picture->nodes) {
		if (!node->parent)
			continue;
		node->start = node->parent->start + node->parent->filled;
		node->parent->filled += share_of(picture, node);
		if (share_of(picture, node) >= SMALLEST_SHARE)
			rows = node->depth + 1;
	}
	table__sort(&picture->nodes, by_start_and_depth);
	return rows;
}

static bool starts_letter(char byte)
{
	return (byte & 0xc0) != 0x80;
}

/* Writes at most `letters` characters of printable text as XML. */
static void write_xml(const char *text, size_t letters, FILE *out)
{
	for (; *text && (!starts_letter(*text) || letters--); text++) {
		if (strchr("<>&\"", *text)) {
			fprintf(out, "&#%d;", *text);
		} else if (!strncmp(text, "\xef\xbf\xbe", 3) || !strncmp(text, "\xef\xbf\xbf", 3)) {
			fputc('?', out); /* valid UTF-8, but not XML */
			text += 2;
		} else {
			fputc(*text, out);
		}
	}
}

/* The script's fit() does the same after a zoom. */
static void write_fitted(const char *text, double pixels, FILE *out)
{
	double room = floor(pixels / LETTER_WIDTH) - 1, letters = 0;

	for (const char *at = text; *at; at++)
		letters += starts_letter(*at);
	if (letters <= room) {
		write_xml(text, SIZE_MAX, out);
	} else if (room >= 3) {
		write_xml(text, (size_t)room - 1, out);
		fputs("\u2026", out);
	}
}

static double change_of(const struct picture *picture, const struct node *node)
{
	return share_of(picture, node) -
	       wording__percent(node->values[0], picture->base->total.value) / 100;
}

static int hue_of(const struct frame *frame)
{
	switch (frame->kind) {
	case WIRE__FRAME_KIND__FRAME_PYTHON:
		return HUE_PYTHON;
	case WIRE__FRAME_KIND__FRAME_KERNEL:
		return HUE_KERNEL;
	case WIRE__FRAME_KIND__FRAME_MARK:
		return HUE_MARK;
	default:
		return HUE_NATIVE;
	}
}

/* In RGB, which every SVG reader knows. Saturation and lightness are from 0 to 1. */
static void write_hsl(double hue, double saturation, double lightness, FILE *out)
{
	static const int phases[] = { 0, 8, 4 };

	fputc('#', out);
	for (size_t i = 0; i < ARRAY_SIZE(phases); i++) {
		double at = fmod(phases[i] + hue / 30, 12);
		double swing = saturation * fmin(lightness, 1 - lightness);

		fprintf(out, "%02lx",
			lround(255 *
			       (lightness - swing * fmax(-1, fmin(fmin(at - 3, 9 - at), 1)))));
	}
}

static void write_colour(const struct picture *picture, const struct node *node)
{
	uint64_t hash = XXH3_64bits(node->label, strlen(node->label));
	double change = picture->base ? change_of(picture, node) : 0;
	double strength = fmin(fabs(change) / STRONGEST_CHANGE, 1);

	if (picture->base)
		write_hsl(change > 0 ? HUE_MORE : HUE_LESS, 0.9 * sqrt(strength),
			  0.9 - 0.2 * strength, picture->out);
	else if (node->frame)
		write_hsl(hue_of(node->frame) + (int)(hash % 13) - 6,
			  hue_of(node->frame) == HUE_PYTHON ? 0.5 : 0.85,
			  0.64 + (double)(hash / 13 % 12) / 100, picture->out);
	else
		write_hsl(0, 0, 0.82, picture->out);
}

static void write_node(const struct picture *picture, const struct node *node)
{
	static const char *const units[] = { [PROFILE_CPU] = " samples",
					     [PROFILE_OFFCPU] = "",
					     [PROFILE_GPU] = "",
					     [PROFILE_LAUNCH] = " launches",
					     [PROFILE_SYNC] = "" };
	double share = share_of(picture, node), x = MARGIN + node->start * FRAMES_WIDTH;
	size_t y = FRAMES_TOP + node->depth * ROW_HEIGHT;
	FILE *out = picture->out;

	fprintf(out, "<g data-box=\"%.10f %.10f %zu\"><title>", node->start, share, node->depth);
	write_xml(node->label, SIZE_MAX, out);
	fprintf(out, " (%s%s, %.2f%%", wording__value(picture->profile, node->values[1]).text,
		units[picture->profile->type], 100 * share);
	if (picture->base)
		fprintf(out, ", %+.2f points", 100 * change_of(picture, node));
	fprintf(out,
		")</title><rect x=\"%.2f\" y=\"%zu\" width=\"%.2f\" height=\"%d\" rx=\"2\" fill=\"",
		x, y, share * FRAMES_WIDTH, ROW_HEIGHT - 1);
	write_colour(picture, node);
	fprintf(out, "\"/><text x=\"%.2f\" y=\"%zu\">", x + LETTER_WIDTH / 2, y + ROW_HEIGHT - 5);
	write_fitted(node->label, share * FRAMES_WIDTH, out);
	fputs("</text></g>\n", out);
}

static void write_coverage(const struct profile *profile, FILE *out)
{
	if (profile->present_ns > 0)
		fprintf(out, "; %s", wording__coverage(profile).text);
}

static void write_heading(const struct picture *picture)
{
	const struct profile *profile = picture->profile;
	FILE *out = picture->out;

	fprintf(out, "<text id=\"heading\" x=\"%d\" y=\"24\">%s profile of ", MARGIN,
		wording__type(profile));
	write_xml(wording__selection(profile).text, SIZE_MAX, out);
	fprintf(out, "</text>\n<text x=\"%d\" y=\"44\">%s; %s", MARGIN,
		wording__total(profile).text, wording__period(profile).text);
	write_coverage(profile, out);
	fprintf(out, "</text>\n<text x=\"%d\" y=\"60\">", MARGIN);
	if (picture->base) {
		fputs("Red has a larger share, and blue a smaller one, than in ", out);
		write_xml(wording__selection(picture->base).text, SIZE_MAX, out);
		fprintf(out, "; %s", wording__period(picture->base).text);
		write_coverage(picture->base, out);
	} else {
		fputs("Green is Python, orange native, yellow the kernel, blue GPU work and marks",
		      out);
	}
	fprintf(out,
		"</text>\n<text id=\"details\" x=\"%d\" y=\"80\">%s</text>\n"
		"<text id=\"search\" x=\"%d\" y=\"24\">Search</text>\n"
		"<text id=\"reset\" class=\"hidden\" x=\"%d\" y=\"44\">Reset zoom</text>\n",
		MARGIN,
		profile->total.value > 0 ? "Click a frame to zoom; / searches; Esc resets"
					 : "The profile is empty",
		IMAGE_WIDTH - MARGIN, IMAGE_WIDTH - MARGIN);
}

int flamegraph__write(const struct profile *profile, const struct profile *base, FILE *out)
{
	struct picture picture = { profile, base, TABLE(struct node), out };
	int err = add_profile(&picture.nodes, profile, 1);
	size_t height;

	if (!err && base)
		err = add_profile(&picture.nodes, base, 0);
	if (err)
		goto out;
	height = FRAMES_TOP + lay_out(&picture) * ROW_HEIGHT + MARGIN;
	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
		"viewBox=\"0 0 %d %zu\" data-layout=\"%d %d %.2f\">\n<style>%s</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		IMAGE_WIDTH, height, IMAGE_WIDTH, height, MARGIN, FRAMES_WIDTH, LETTER_WIDTH,
		style);
	write_heading(&picture);
	fputs("<g id=\"frames\">\n", out);
	table__each(struct node, node, &picture.nodes)
		if (share_of(&picture, node) >= SMALLEST_SHARE)
			write_node(&picture, node);
	fprintf(out, "</g>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", (const char *)script);
out:
	table__clear(&picture.nodes);
	return err;
}
