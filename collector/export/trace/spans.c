/* spans.c - samples as a flame chart, and actions and steps. */
#include <errno.h>
#include <inttypes.h>

#include "collector/export/trace/writer.h"
#include "common/macros.h"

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

static void write_samples(struct trace_writer *writer, struct timeline_thread *thread)
{
	struct timeline_spans *samples = &thread->spans[SPAN_SAMPLE];
	struct track *track = trace_writer__track(writer, thread, TRACK_SAMPLES);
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
			if (!trace_writer__open(
				    writer, track,
				    (struct trace_event){ 'X', "cpu_sample",
							  first->stack->frames[depth]->label,
							  .start_ns = first->start_ns,
							  .end_ns = first[count - 1].end_ns }))
				continue;
			trace_writer__unsigned(writer, "depth", depth);
			trace_writer__unsigned(writer, "samples", count);
			trace_writer__text(writer, "action", first->name);
			trace_writer__close(writer);
		}
	}
	free(shared);
}

static void write_annotations(struct trace_writer *writer, const struct timeline_thread *thread,
			      enum span_kind kind)
{
	bool is_step = kind == SPAN_STEP;

	vector__each(span, &thread->spans[kind]) {
		struct track *track =
			trace_writer__track(writer, thread, is_step ? TRACK_STEPS : TRACK_ACTIONS);
		char step[48];
		const struct trace_event event = { 'X', "user_annotation",
						   is_step ? step : span->name,
						   .start_ns = span->start_ns,
						   .end_ns = span->end_ns };

		snprintf(step, sizeof(step), "ProfilerStep#%" PRId64, span->number);
		if (!trace_writer__open(writer, track, event))
			continue;
		trace_writer__text(writer, "source", is_step ? span->name : "");
		trace_writer__close(writer);
	}
}

void trace_writer__spans(struct trace_writer *writer, struct timeline_thread *thread)
{
	if (!thread->process->imported)
		write_annotations(writer, thread, SPAN_STEP);
	write_annotations(writer, thread, SPAN_ACTION);
	if (thread->spans[SPAN_SAMPLE].count && !writer->laying_out)
		write_samples(writer, thread);
}
