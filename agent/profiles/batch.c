#include "agent/profiles/batch.h"

#include <errno.h>
#include <string.h>

#include "agent/profiles/tables.h"
#include "common/clock.h"
#include "common/log.h"

#define NOISE_BITS 32 /* of a double's 52 */

static void convert_durations(struct tables *tables, const struct durations *from, Wire__Total *to)
{
	to->buckets = tables__allocate(tables, from->count * sizeof(*to->buckets));
	to->bucket_counts = tables__allocate(tables, from->count * sizeof(*to->bucket_counts));
	for (size_t i = 0; to->buckets && to->bucket_counts && i < from->count; i++) {
		to->buckets[to->n_buckets++] = from->items[i].number;
		to->bucket_counts[to->n_bucket_counts++] = from->items[i].count;
	}
}

/* Keeps six digits. The rest of an estimate is noise, which does not compress. */
static double rounded(double estimate)
{
	uint64_t bits;

	memcpy(&bits, &estimate, sizeof(bits));
	bits = (bits + (1ULL << (NOISE_BITS - 1))) >> NOISE_BITS << NOISE_BITS;
	memcpy(&estimate, &bits, sizeof(bits));
	return estimate;
}

static void shorten_wait(Wire__Total *total)
{
	total->seen_ns = 0;
	if (total->weight == (double)total->count)
		return;
	total->weight = rounded(total->weight);
	total->duration_ns = rounded(total->duration_ns);
}

static Wire__Total *convert_total(struct tables *tables, const struct total *from)
{
	Wire__Total *to = tables__allocate(tables, sizeof(*to));

	if (!to)
		return NULL;
	wire__total__init(to);
	to->kind = (Wire__Kind)from->key.kind;
	to->thread = tables__thread(tables, from->key.thread);
	to->stack = tables__stack(tables, from->key.stack);
	to->name = tables__text(tables, from->key.name);
	to->action = tables__text(tables, from->key.action);
	to->detail = tables__text(tables, from->key.detail);
	to->count = from->count;
	to->weight = from->weight;
	to->duration_ns = from->duration_ns;
	to->bytes = from->bytes;
	to->longest_ns = from->longest_ns;
	if (from->durations.count)
		convert_durations(tables, &from->durations, to);
	to->seen_ns = from->seen_ns;
	if (to->kind == WIRE__KIND__KIND_GAUGE)
		to->range = (Wire__Range *)&from->range;
	else if (to->kind == WIRE__KIND__KIND_BLOCKED || to->kind == WIRE__KIND__KIND_RUNNABLE)
		shorten_wait(to);
	return to;
}

static Wire__Event *convert_event(struct tables *tables, const struct event *from, uint64_t base_ns)
{
	Wire__Event *to = tables__allocate(tables, sizeof(*to));

	if (!to)
		return NULL;
	wire__event__init(to);
	to->kind = from->kind;
	to->thread = tables__thread(tables, from->thread);
	to->start_ns = (int64_t)(from->start_ns - base_ns);
	to->duration_ns = from->duration_ns;
	to->name = tables__text(tables, from->name);
	to->stack = tables__stack(tables, from->stack);
	to->action = tables__text(tables, from->action);
	to->detail = tables__text(tables, from->detail);
	to->number = from->number;
	to->weight = from->weight;
	to->correlation = from->correlation;
	to->device = from->device;
	to->context = from->context;
	to->stream = from->stream;
	to->n_grid = from->grid[0] ? ARRAY_SIZE(from->grid) : 0;
	to->grid = (uint32_t *)from->grid;
	to->n_block = from->block[0] ? ARRAY_SIZE(from->block) : 0;
	to->block = (uint32_t *)from->block;
	to->shared_bytes = from->shared_bytes;
	to->registers = from->registers;
	to->bytes = from->bytes;
	to->graph = from->graph;
	return to;
}

static void add_losses(struct tables *tables, const struct tally *tally, Wire__Batch *message)
{
	message->losses = tables__allocate(tables, LOSS_COUNT * sizeof(Wire__Loss *));
	for (int i = 0; message->losses && i < LOSS_COUNT; i++) {
		Wire__Loss *loss;

		if (!tally->counts[i] && !tally->unknown[i])
			continue;
		loss = tables__allocate(tables, sizeof(*loss));
		if (!loss)
			return;
		wire__loss__init(loss);
		loss->name = (char *)loss__name(i);
		loss->count = tally->counts[i];
		loss->unknown = tally->unknown[i];
		message->losses[message->n_losses++] = loss;
	}
}

/* Sends items [first, first + count) as one message. Returns its size or -errno. */
static int send_part(const struct batch *batch, size_t first, size_t count)
{
	uint64_t offset_ns = clock__offset_ns();
	struct tables *tables = tables__new(batch->pool, offset_ns);
	Wire__Timeline timeline = WIRE__TIMELINE__INIT;
	Wire__Profile profile = WIRE__PROFILE__INIT;
	Wire__Batch message = WIRE__BATCH__INIT;
	int result;

	if (!tables)
		return -ENOMEM;
	message.job = (char *)(batch->job ? batch->job : "");
	message.start_ns = batch->start_ns + offset_ns;
	message.end_ns = MAX(batch->start_ns, batch->end_ns) + offset_ns;
	message.monotonic_offset_ns = offset_ns;
	message.clock_error_ns = clock__error_ns();
	add_losses(tables, batch->losses, &message);
	if (batch->capture) {
		message.timeline = &timeline;
		timeline.capture = (char *)batch->capture;
		timeline.chunk = batch->chunk;
		timeline.last = batch->last && first + count == batch->count;
		timeline.events = tables__allocate(tables, count * sizeof(Wire__Event *));
		for (size_t i = 0; timeline.events && i < count; i++)
			timeline.events[timeline.n_events++] =
				convert_event(tables, &batch->events[first + i], batch->start_ns);
	} else {
		message.profile = &profile;
		profile.totals = tables__allocate(tables, count * sizeof(Wire__Total *));
		for (size_t i = 0; profile.totals && i < count; i++)
			profile.totals[profile.n_totals++] =
				convert_total(tables, batch->totals[first + i]);
		if (!first && batch->annex.write)
			batch->annex.write(batch->annex.context, batch, tables, &profile);
	}
	result = tables__attach(tables, &message);
	if (!result)
		result = outbox__send(batch->outbox, &message);
	tables__free(tables);
	return result;
}

void batch__send(struct batch *batch)
{
	size_t first = 0, count = batch->count;

	do {
		int result = send_part(batch, first, count);

		if (result == -EMSGSIZE && count > 1) {
			count = (count + 1) / 2;
			continue;
		}
		if (result < 0) {
			log_warn_limited("cannot keep a message for job %s: %s",
					 batch->job ? batch->job : "(none)", strerror(-result));
			tally__add(batch->losses, LOSS_MESSAGES_DROPPED, 1);
		} else {
			*batch->losses = (struct tally){ 0 };
			batch->chunk++;
			batch->bytes += (uint64_t)result;
		}
		first += count;
		count = MIN(count, batch->count - first);
	} while (count);
}
