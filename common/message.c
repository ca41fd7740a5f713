#include "common/message.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "common/durations.h"
#include "common/macros.h"
#include "common/unpack.h"
#include "common/utf8.h"

#define MAGIC "LSTP"
#define MAGIC_BYTES 4
#define HEADER_BYTES (MAGIC_BYTES + 1) /* then the version */
#define PROFILE_LEVEL 6  /* always on, and small: a tenth fewer bytes for 2 ms a window */
#define TIMELINE_LEVEL 3 /* a capture is short, and must keep up */
#define QUICK_LEVEL 1    /* one collector packs for a thousand agents */

/* An unpacked profile is about so many times its size on the wire. */
#define GROWTH 5
#define FIRST_BLOCK_BYTES ((size_t)16 << 20) /* at most */

struct decoded {
	Wire__Batch batch;
	struct arena arena; /* which holds this too */
};

const char *topic__suffix(enum topic topic)
{
	static const char *const names[] = { "profiles", "captures", "control", "status" };

	return names[topic];
}

static int encode(const Wire__Batch *batch, int level, size_t max_bytes, uint8_t **out,
		  size_t *out_bytes)
{
	size_t plain_bytes = wire__batch__get_packed_size(batch);
	size_t room = ZSTD_compressBound(plain_bytes), packed_bytes;
	uint8_t *plain = NULL, *message = NULL;
	int err = -ENOMEM;

	if (plain_bytes > MESSAGE_MAX_PLAIN_BYTES)
		return -EMSGSIZE;
	plain = malloc(plain_bytes + 1);
	message = malloc(HEADER_BYTES + room);
	if (!plain || !message)
		goto out;
	wire__batch__pack(batch, plain);
	packed_bytes = ZSTD_compress(message + HEADER_BYTES, room, plain, plain_bytes, level);
	if (ZSTD_isError(packed_bytes))
		goto out;
	err = -EMSGSIZE;
	if (HEADER_BYTES + packed_bytes > max_bytes)
		goto out;
	memcpy(message, (char[]){ MAGIC }, MAGIC_BYTES);
	message[MAGIC_BYTES] = MESSAGE_VERSION;
	*out = message;
	*out_bytes = HEADER_BYTES + packed_bytes;
	message = NULL;
	err = 0;
out:
	free(plain);
	free(message);
	return err;
}

int message__encode(const Wire__Batch *batch, uint8_t **out, size_t *out_bytes)
{
	return encode(batch, batch->profile ? PROFILE_LEVEL : TIMELINE_LEVEL, MESSAGE_MAX_BYTES,
		      out, out_bytes);
}

int message__encode_large(const Wire__Batch *batch, uint8_t **out, size_t *out_bytes)
{
	return encode(batch, QUICK_LEVEL, SIZE_MAX, out, out_bytes);
}

size_t message__plain_bytes(const void *data, size_t bytes)
{
	unsigned long long plain_bytes;

	if (bytes <= HEADER_BYTES)
		return 0;
	plain_bytes = ZSTD_getFrameContentSize((const uint8_t *)data + HEADER_BYTES,
					       bytes - HEADER_BYTES);
	return plain_bytes <= MESSAGE_MAX_PLAIN_BYTES ? plain_bytes : 0;
}

static bool is_amount(double value)
{
	return isfinite(value) && value >= 0;
}

static bool stack_is_sound(const Wire__Stack *stack, size_t frames)
{
	uint32_t highest = 0;

	for (size_t i = 0; i < stack->n_frames; i++)
		highest = MAX(highest, stack->frames[i]);
	return !stack->n_frames || highest < frames;
}

static bool tables_are_sound(const Wire__Batch *b)
{
	size_t strings = b->n_strings;
	bool ok = strings && !b->strings[0][0] && b->n_stacks && !b->stacks[0]->n_frames;

	for (size_t i = 0; i < b->n_frames; i++)
		ok &= b->frames[i]->name < strings && b->frames[i]->library < strings &&
		      b->frames[i]->file < strings;
	for (size_t i = 0; i < b->n_stacks; i++)
		ok &= stack_is_sound(b->stacks[i], b->n_frames);
	for (size_t i = 0; i < b->n_processes; i++)
		ok &= b->processes[i]->name < strings && b->processes[i]->pod < strings &&
		      b->processes[i]->pod_namespace < strings &&
		      b->processes[i]->container < strings;
	for (size_t i = 0; i < b->n_threads; i++)
		ok &= b->threads[i]->process < b->n_processes && b->threads[i]->name < strings;
	return ok;
}

static bool total_is_sound(const Wire__Batch *b, const Wire__Total *t)
{
	if (t->n_buckets != t->n_bucket_counts)
		return false;
	for (size_t i = 0; i < t->n_buckets; i++)
		if (t->buckets[i] >= DURATION_BUCKETS)
			return false;
	return t->thread < b->n_threads && t->stack < b->n_stacks && t->name < b->n_strings &&
	       t->action < b->n_strings && t->detail < b->n_strings && is_amount(t->weight) &&
	       is_amount(t->duration_ns);
}

static bool event_is_sound(const Wire__Batch *b, const Wire__Event *e)
{
	return e->thread < b->n_threads && e->stack < b->n_stacks && e->name < b->n_strings &&
	       e->action < b->n_strings && e->detail < b->n_strings && is_amount(e->weight) &&
	       (!e->n_grid || e->n_grid == 3) && (!e->n_block || e->n_block == 3);
}

static bool vitals_are_sound(const Wire__Batch *b, const Wire__Vitals *v)
{
	bool ok = v->thread < b->n_threads;

	if (v->throttling)
		ok &= v->throttling->cgroup < b->n_strings && is_amount(v->throttling->limit_cpus);
	for (size_t i = 0; i < v->n_progress; i++) {
		const Wire__Progress *progress = v->progress[i];

		ok &= progress->detail < b->n_strings && progress->n_calls;
		for (size_t j = 0; j < progress->n_calls; j++)
			ok &= progress->calls[j]->operation < b->n_strings &&
			      progress->calls[j]->stack < b->n_stacks;
	}
	return ok;
}

static const char *find_fault(const Wire__Batch *b)
{
	if (!b->node[0] || !b->sequence)
		return "it names no node or sequence number";
	if (!b->profile == !b->timeline)
		return "it must hold either a profile or a timeline";
	if (b->end_ns < b->start_ns || b->end_ns > INT64_MAX)
		return "its time range is impossible";
	if (!tables_are_sound(b))
		return "its tables refer to entries that do not exist";
	for (size_t i = 0; b->profile && i < b->profile->n_totals; i++)
		if (!total_is_sound(b, b->profile->totals[i]))
			return "a total is out of range";
	for (size_t i = 0; b->profile && i < b->profile->n_vitals; i++)
		if (!vitals_are_sound(b, b->profile->vitals[i]))
			return "a process's vitals are out of range";
	for (size_t i = 0; b->timeline && i < b->timeline->n_events; i++)
		if (!event_is_sound(b, b->timeline->events[i]))
			return "an event is out of range";
	return NULL;
}

static void mend(char *text)
{
	size_t length = strlen(text), at = 0;
	uint64_t word, bits = 0;

	/* Nearly all of it is ASCII, which is quick to see. */
	for (; at + sizeof(word) <= length; at += sizeof(word)) {
		memcpy(&word, text + at, sizeof(word));
		bits |= word;
	}
	for (; at < length; at++)
		bits |= (uint8_t)text[at];
	if (bits & 0x8080808080808080)
		utf8__make_valid(text, length);
}

static void mend_strings(Wire__Batch *b)
{
	mend(b->node);
	mend(b->job);
	for (size_t i = 0; i < b->n_strings; i++)
		mend(b->strings[i]);
	for (size_t i = 0; i < b->n_losses; i++)
		mend(b->losses[i]->name);
	if (b->timeline)
		mend(b->timeline->capture);
}

static Wire__Batch *unpack_batch(const uint8_t *plain, size_t bytes)
{
	struct arena arena = { .block_bytes = MIN(GROWTH * bytes, FIRST_BLOCK_BYTES) };
	const Wire__Batch *batch = protobuf__unpack(&wire__batch__descriptor, plain, bytes, &arena);
	struct decoded *decoded = batch ? arena__take(&arena, sizeof(*decoded)) : NULL;

	if (!decoded) {
		arena__clear(&arena);
		return NULL;
	}
	*decoded = (struct decoded){ *batch, arena };
	return &decoded->batch;
}

static int unpack(const uint8_t *packed, size_t bytes, Wire__Batch **out, const char **reason)
{
	unsigned long long plain_bytes = ZSTD_getFrameContentSize(packed, bytes);
	uint8_t *plain;

	*reason = "its compressed data is damaged or too large";
	if (plain_bytes > MESSAGE_MAX_PLAIN_BYTES)
		return -EBADMSG;
	plain = malloc(plain_bytes + 1);
	if (!plain) {
		*reason = "out of memory";
		return -ENOMEM;
	}
	*out = NULL;
	if (ZSTD_decompress(plain, plain_bytes, packed, bytes) == plain_bytes) {
		*out = unpack_batch(plain, plain_bytes);
		*reason = "it is not a valid Batch";
	}
	free(plain);
	return *out ? 0 : -EBADMSG;
}

int message__decode(const void *data, size_t bytes, Wire__Batch **out, const char **reason)
{
	const uint8_t *message = data;
	Wire__Batch *batch;
	int err;

	if (bytes <= HEADER_BYTES || memcmp(message, MAGIC, MAGIC_BYTES) != 0) {
		*reason = "it is not a lockstep message";
		return -EBADMSG;
	}
	if (message[MAGIC_BYTES] != MESSAGE_VERSION) {
		*reason = "its format is newer than this release; upgrade the collector";
		return -EPROTONOSUPPORT;
	}
	err = unpack(message + HEADER_BYTES, bytes - HEADER_BYTES, &batch, reason);
	if (err)
		return err;
	*reason = find_fault(batch);
	if (*reason) {
		message__free(batch);
		return -EBADMSG;
	}
	mend_strings(batch);
	*out = batch;
	return 0;
}

void message__free(Wire__Batch *batch)
{
	struct arena arena = batch ? ((struct decoded *)batch)->arena : (struct arena){ 0 };

	arena__clear(&arena);
}
