/* stencil.c - RFC 8878 describes the frames and blocks of Zstandard. */
#include "tests/load/stencil.h"

#include <errno.h>
#include <string.h>

#include "common/message.h"

#define DESCRIPTOR_AT 9 /* after our header and Zstandard's magic number */
#define SINGLE_SEGMENT 0x20
#define FOUR_SIZE_BYTES 0x80
#define BLOCK_HEADER_BYTES 3
#define LAST_BLOCK 1
#define REPEATED_BYTE_BLOCK 1

static uint8_t *put_number(uint8_t *at, size_t number, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		*at++ = (uint8_t)(number >> 8 * i);
	return at;
}

static size_t first_block_at(const uint8_t *message)
{
	uint8_t descriptor = message[DESCRIPTOR_AT];
	size_t size_bytes = (size_t)1 << (descriptor >> 6);

	return DESCRIPTOR_AT + 1 + size_bytes + !(descriptor & SINGLE_SEGMENT);
}

static void reopen_frame(uint8_t *message)
{
	uint8_t *block = message + first_block_at(message);

	while (!(*block & LAST_BLOCK)) {
		size_t header = block[0] | (size_t)block[1] << 8 | (size_t)block[2] << 16;

		block += BLOCK_HEADER_BYTES +
			 ((header >> 1 & 3) == REPEATED_BYTE_BLOCK ? 1 : header >> 3);
	}
	*block ^= LAST_BLOCK;
}

int stencil__init(struct stencil *s, const struct recording *recording, uint64_t number)
{
	Wire__Batch rest;
	int err;

	*s = (struct stencil){ .merger = merger__new(MERGER_ALL) };
	if (s->merger && !recording__play(recording, number, s->merger))
		s->window = merger__sum(s->merger);
	if (!s->window)
		return -ENOMEM;
	s->window->profile->merged_windows = 0;
	for (size_t i = 0; i < s->window->profile->n_totals; i++)
		if (s->window->profile->totals[i]->kind == WIRE__KIND__KIND_SAMPLE)
			s->samples += s->window->profile->totals[i]->count;
	rest = *s->window;
	rest.n_processes = 0;
	err = message__encode(&rest, &s->message, &s->bytes);
	if (!err)
		reopen_frame(s->message);
	return err;
}

/* Of a field that comes twice, a reader takes the later value. */
int stencil__copy(const struct stencil *s, uint8_t **out, size_t *out_bytes)
{
	size_t blocks_at = first_block_at(s->message), own_bytes;
	Wire__Batch own = WIRE__BATCH__INIT;
	uint8_t *at;

	own.node = s->window->node;
	own.agent_run = s->window->agent_run;
	own.sequence = s->window->sequence;
	own.job = s->window->job;
	own.start_ns = s->window->start_ns;
	own.end_ns = s->window->end_ns;
	own.processes = s->window->processes;
	own.n_processes = s->window->n_processes;
	own_bytes = wire__batch__get_packed_size(&own);
	*out = malloc(s->bytes + sizeof(uint32_t) + BLOCK_HEADER_BYTES + own_bytes);
	if (!*out)
		return -ENOMEM;
	at = mempcpy(*out, s->message, DESCRIPTOR_AT);
	*at++ = FOUR_SIZE_BYTES | SINGLE_SEGMENT;
	at = put_number(at, message__plain_bytes(s->message, s->bytes) + own_bytes,
			sizeof(uint32_t));
	at = mempcpy(at, s->message + blocks_at, s->bytes - blocks_at);
	at = put_number(at, own_bytes << 3 | LAST_BLOCK, BLOCK_HEADER_BYTES);
	*out_bytes = (size_t)(at - *out) + wire__batch__pack(&own, at);
	return 0;
}

void stencil__clear(struct stencil *s)
{
	merger__free(s->merger);
	free(s->message);
	*s = (struct stencil){ 0 };
}
