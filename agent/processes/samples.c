#include "agent/processes/samples.h"

#include "common/clock.h"

struct samples {
	const struct pipeline_parts *parts;
	uint64_t period_ns;
};

static void on_sample(void *context, const struct record_header *record, size_t bytes)
{
	const struct samples *samples = context;
	uint64_t ticks = ((const struct sample_record *)record)->ticks;
	struct event event = {
		.kind = WIRE__KIND__KIND_SAMPLE,
		.start_ns = record->time_ns,
		.duration_ns = samples->period_ns,
	};
	struct resolved resolved;

	if (resolver__resolve(samples->parts->resolver, record, bytes, &resolved))
		return;
	if (record->flags & RECORD_TIMELINE_ONLY) {
		event.flags = EVENT_TIMELINE_ONLY;
		event.duration_ns = kernel__timeline_period_ns(samples->parts->kernel);
	}
	if (ticks > 1) {
		event.weight = (double)ticks;
		recorder__lose(samples->parts->recorder, resolved.process->subject,
			       LOSS_SAMPLES_THINNED, ticks - 1);
	}
	event.thread = resolved.thread;
	event.stack = resolved.stack;
	recorder__add(samples->parts->recorder, &event);
}

struct samples *samples__new(const struct pipeline_parts *parts, unsigned int hz)
{
	struct samples *samples = malloc(sizeof(*samples));

	if (!samples)
		return NULL;
	*samples = (struct samples){ parts, NS_PER_S / hz };
	kernel__handle(parts->kernel, RECORD_SAMPLE, on_sample, samples);
	return samples;
}

void samples__free(struct samples *samples)
{
	free(samples);
}
