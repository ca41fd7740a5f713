/* chrome_spans.c - samples as a flame chart, and actions and steps on tracks where they nest. */
#include <errno.h>
#include <inttypes.h>

#include "collector/export/chrome_writer.h"
#include "common/macros.h"

/* More actions than this that overlap without nesting share the last track. */
#define MAX_LANES 64

/* The timer jitters, so a sample lasts until the next unless half a period or more lies between. */
static void close_gaps(struct timeline_spans *samples)
{
	for (size_t i = 0; i + 1 < samples->count; i++) {
		struct timeline_span *sample = &samples->items[i];

		if (sample[1].start_ns < sample->end_ns + (sample->end_ns - sample->start_ns) / 2)
			sample->end_ns = sample[1].start_ns;
	}
}

/* How many slices, from the root, go on from this sample into the next. */
static size_t shared_depth(const struct timeline_span *sample)
{
	const struct stack *a = sample[0].stack, *b = sample[1].stack;
	size_t depth = 0;

	if (sample[0].end_ns != sample[1].start_ns || sample[0].name != sample[1].name)
		return 0;
	while (depth < MIN(a->depth, b->depth) &&
	       a->frames[depth]->label == b->frames[depth]->label)
		depth++;
	return depth;
}

static void write_samples(struct chrome_writer *writer, struct timeline_thread *thread)
{
	struct timeline_spans *samples = &thread->spans[SPAN_SAMPLE];
	struct track track = chrome_writer__track(writer, thread, TRACK_SAMPLES, 0);
	size_t *shared = calloc(samples->count + 1, sizeof(*shared)); /* with the sample before */

	if (!shared) {
		writer->err = -ENOMEM;
		return;
	}
	close_gaps(samples);
	for (size_t i = 1; i < samples->count; i++)
		shared[i] = shared_depth(&samples->items[i - 1]);
	/* Callers come before callees, which is how viewers order slices of equal extent. */
	for (size_t i = 0; i < samples->count; i++) {
		const struct timeline_span *first = &samples->items[i];

		for (size_t depth = shared[i]; depth < first->stack->depth; depth++) {
			size_t count = 1;

			while (shared[i + count] > depth)
				count++;
			chrome_writer__slice(writer, "cpu_sample",
					     first->stack->frames[depth]->label, track,
					     first->start_ns, first[count - 1].end_ns, NULL);
			fprintf(writer->out, ",\"depth\":%zu,\"samples\":%zu", depth, count);
			chrome_writer__text_arg(writer, "action", first->name);
			chrome_writer__end_slice(writer);
		}
	}
	free(shared);
}

/* The ends of the spans that are open on one track, outermost first. */
struct lane {
	VECTOR(uint64_t) ends;
};

static uint32_t choose_lane(struct chrome_writer *writer, struct lane *lanes,
			    const struct timeline_span *span)
{
	for (uint32_t i = 0; i < MAX_LANES; i++) {
		__auto_type ends = &lanes[i].ends;

		while (ends->count && ends->items[ends->count - 1] <= span->start_ns)
			ends->count--;
		if (ends->count && ends->items[ends->count - 1] < span->end_ns)
			continue;
		if (vector__push(ends, span->end_ns))
			writer->err = -ENOMEM;
		return i;
	}
	return MAX_LANES;
}

static void write_annotations(struct chrome_writer *writer, const struct timeline_thread *thread,
			      enum span_kind kind)
{
	struct lane lanes[MAX_LANES] = { 0 };
	bool is_step = kind == SPAN_STEP;

	vector__each(span, &thread->spans[kind]) {
		struct track track =
			chrome_writer__track(writer, thread, is_step ? TRACK_STEPS : TRACK_ACTIONS,
					     choose_lane(writer, lanes, span));
		char step[48];

		snprintf(step, sizeof(step), "ProfilerStep#%" PRId64, span->number);
		chrome_writer__slice(writer, "user_annotation", is_step ? step : span->name, track,
				     span->start_ns, span->end_ns, NULL);
		chrome_writer__text_arg(writer, "source", is_step ? span->name : "");
		chrome_writer__end_slice(writer);
	}
	for (size_t i = 0; i < MAX_LANES; i++)
		vector__free(&lanes[i].ends);
}

void chrome_writer__spans(struct chrome_writer *writer, struct timeline_thread *thread)
{
	write_annotations(writer, thread, SPAN_STEP);
	write_annotations(writer, thread, SPAN_ACTION);
	if (thread->spans[SPAN_SAMPLE].count)
		write_samples(writer, thread);
}
