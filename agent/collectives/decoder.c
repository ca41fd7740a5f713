#include "agent/collectives/decoder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "agent/collectives/functions.h"
#include "common/hash.h"

#define MAX_COMMUNICATORS 4096

struct known_communicator {
	uint64_t address;
	uint64_t id;
	int64_t next_sequence;
	int64_t splits; /* negative if some may have been missed */
	int32_t rank, size;
	UT_hash_handle hh;
};

static struct known_communicator *find(const struct decoder *decoder, uint64_t address)
{
	struct known_communicator *found;

	HASH_FIND(hh, decoder->communicators, &address, sizeof(address), found);
	return found;
}

static void forget(struct decoder *decoder, uint64_t address)
{
	struct known_communicator *found = find(decoder, address);

	if (found) {
		HASH_DEL(decoder->communicators, found);
		free(found);
	}
}

/* Without an id or the memory, the communicator stays unknown, as after a late attach. */
static void learn(struct decoder *decoder, const struct collective_record *record, uint64_t id)
{
	struct known_communicator *made;

	forget(decoder, record->subject);
	if (!id || !record->subject || HASH_COUNT(decoder->communicators) >= MAX_COMMUNICATORS)
		return;
	made = malloc(sizeof(*made));
	if (!made)
		return;
	*made = (struct known_communicator){
		.address = record->subject, .id = id, .rank = record->rank, .size = record->size
	};
	HASH_ADD(hh, decoder->communicators, address, sizeof(made->address), made);
	if (!made->hh.tbl)
		free(made);
}

/* Every rank of the parent takes part in each split, so they all count alike. */
static uint64_t split_id(struct known_communicator *parent, int32_t colour)
{
	uint64_t parts[3];

	if (!parent || parent->splits < 0)
		return 0;
	parts[0] = parent->id;
	parts[1] = parent->splits++;
	parts[2] = (uint32_t)colour;
	return XXH3_64bits(parts, sizeof(parts));
}

static void set_rank(struct collective_detail *detail, int32_t rank, int32_t size)
{
	if (rank >= 0 && rank < size) {
		detail->rank = rank;
		detail->size = size;
	}
}

static void read_nccl(struct decoder *decoder, const struct collective_record *record,
		      bool pairwise, struct collective_call *call)
{
	struct known_communicator *known = find(decoder, record->communicator);
	struct collective_detail *detail = &call->detail;

	collective__set_word(detail->backend, "nccl", SIZE_MAX);
	element_type__from_nccl(detail, record->type);
	call->launch_from_ns = record->group_ns ?: record->header.time_ns;
	call->launch_until_ns = LAUNCH_ANY_TIME;
	if (!known)
		return;
	snprintf(detail->communicator, sizeof(detail->communicator), "%016" PRIx64, known->id);
	set_rank(detail, known->rank, known->size);
	if (!pairwise && known->next_sequence != COLLECTIVE_NO_SEQUENCE)
		call->sequence = known->next_sequence++;
}

static void read_gloo(const struct collective_record *record, bool pairwise,
		      struct collective_call *call)
{
	struct collective_detail *detail = &call->detail;

	collective__set_word(detail->backend, "gloo", SIZE_MAX);
	collective__set_word(detail->communicator, record->name, sizeof(record->name));
	element_type__from_torch(detail, record->type);
	if (!pairwise)
		call->sequence = record->sequence;
	/* All-to-all takes one tensor for all peers, where NCCL takes the count for each. */
	if (collective_functions[record->function].signature.shape == COLLECTIVE_GLOO)
		call->count = detail->size ? call->count / detail->size : 0;
}

/* The record that was lost may have been a split. */
static void check_for_loss(struct decoder *decoder, uint32_t dropped)
{
	if (dropped == decoder->dropped)
		return;
	decoder->dropped = dropped;
	decoder__note_gap(decoder);
	for (struct known_communicator *known = decoder->communicators; known;
	     known = known->hh.next)
		known->splits = -1;
}

bool decoder__read(struct decoder *decoder, const struct collective_record *record,
		   struct collective_call *out)
{
	const struct collective_function *function = &collective_functions[record->function];
	enum collective_shape shape = function->signature.shape;

	check_for_loss(decoder, record->dropped);
	if (shape == COLLECTIVE_END)
		forget(decoder, record->communicator);
	else if (shape == COLLECTIVE_SPLIT)
		learn(decoder, record, split_id(find(decoder, record->communicator), record->peer));
	else if (collective_function__makes_communicator(function))
		learn(decoder, record, record->id_hash);
	if (!function->operation)
		return false;
	*out = (struct collective_call){
		.detail = { .rank = -1, .peer = record->peer },
		.time_ns = record->header.time_ns,
		.count = record->subject,
		.sequence = COLLECTIVE_NO_SEQUENCE,
	};
	set_rank(&out->detail, record->rank, record->size);
	if (shape == COLLECTIVE_NCCL)
		read_nccl(decoder, record, collective__is_pairwise(function->operation), out);
	else
		read_gloo(record, collective__is_pairwise(function->operation), out);
	return true;
}

void decoder__note_gap(struct decoder *decoder)
{
	for (struct known_communicator *known = decoder->communicators; known;
	     known = known->hh.next)
		known->next_sequence = COLLECTIVE_NO_SEQUENCE;
}

void decoder__clear(struct decoder *decoder)
{
	HASH_RELEASE_ALL(decoder->communicators, free);
}
