#include "agent/profiles/recording.h"

#include <string.h>

#include "agent/profiles/batch.h"
#include "common/macros.h"
#include "common/vector.h"

/* Small enough that encoding one chunk does not keep the agent from its rings for long. */
#define CHUNK_EVENTS 8192

/* One job's share. */
struct part {
	const char *job;
	VECTOR(struct event) events;
	struct tally losses;
	uint64_t start_ns;
	uint32_t chunk;
};

struct recording {
	struct pool *pool;
	struct outbox *outbox;
	char *capture;
	uint64_t start_ns;
	uint32_t first_chunk;
	VECTOR(struct part) parts;
	struct tally node_losses; /* all so far, for the jobs that appear later */
	struct recording_size size;
};

struct recording *recording__new(struct pool *pool, struct outbox *outbox, const char *capture,
				 uint64_t start_ns, uint32_t first_chunk)
{
	struct recording *recording = calloc(1, sizeof(*recording));

	if (!recording)
		return NULL;
	recording->pool = pool;
	recording->outbox = outbox;
	recording->start_ns = start_ns;
	recording->size.chunks = recording->first_chunk = first_chunk;
	recording->capture = strdup(capture);
	if (!recording->capture) {
		free(recording);
		return NULL;
	}
	return recording;
}

static void drop_events(struct part *part)
{
	vector__each(event, &part->events)
		event__drop(event);
	part->events.count = 0;
}

void recording__free(struct recording *recording)
{
	if (!recording)
		return;
	vector__each(part, &recording->parts) {
		drop_events(part);
		vector__free(&part->events);
		pool__drop(part->job);
	}
	vector__free(&recording->parts);
	free(recording->capture);
	free(recording);
}

static struct part *part_for(struct recording *recording, const char *job)
{
	vector__each(part, &recording->parts)
		if (part->job == job)
			return part;
	if (vector__push(&recording->parts, (struct part){ .job = job,
							   .losses = recording->node_losses,
							   .start_ns = recording->start_ns,
							   .chunk = recording->first_chunk }))
		return NULL;
	pool__hold(job);
	return &recording->parts.items[recording->parts.count - 1];
}

static void send_part(struct recording *recording, struct part *part, uint64_t end_ns, bool last)
{
	struct batch batch = { .pool = recording->pool,
			       .outbox = recording->outbox,
			       .job = part->job,
			       .start_ns = MIN(part->start_ns, end_ns),
			       .end_ns = end_ns,
			       .losses = &part->losses,
			       .capture = recording->capture,
			       .events = part->events.items,
			       .count = part->events.count,
			       .last = last,
			       .chunk = part->chunk };

	batch__send(&batch);
	recording->size.chunks += batch.chunk - part->chunk;
	recording->size.bytes += batch.bytes;
	part->chunk = batch.chunk;
	part->start_ns = end_ns;
	drop_events(part);
}

void recording__add(struct recording *recording, const struct event *event)
{
	struct part *part = part_for(recording, event->thread->subject->job);

	if (!part || vector__push(&part->events, *event)) {
		recording__lose(recording, part ? part->job : NULL, LOSS_EVENTS_DROPPED, 1);
		return;
	}
	event__hold(event);
	recording->size.events++;
	if (part->events.count >= CHUNK_EVENTS)
		send_part(recording, part, MAX(part->start_ns, event->start_ns), false);
}

void recording__open_job(struct recording *recording, const char *job)
{
	part_for(recording, job);
}

void recording__lose(struct recording *recording, const char *job, enum loss loss, uint64_t count)
{
	struct part *own = job ? part_for(recording, job) : NULL;

	if (own) {
		tally__add(&own->losses, loss, count);
		return;
	}
	tally__add(&recording->node_losses, loss, count);
	vector__each(part, &recording->parts)
		tally__add(&part->losses, loss, count);
}

void recording__flush(struct recording *recording, uint64_t now_ns)
{
	vector__each(part, &recording->parts)
		if (part->events.count)
			send_part(recording, part, now_ns, false);
}

void recording__finish(struct recording *recording, uint64_t end_ns)
{
	vector__each(part, &recording->parts)
		send_part(recording, part, end_ns, true);
}

struct recording_size recording__size(const struct recording *recording)
{
	return recording->size;
}
