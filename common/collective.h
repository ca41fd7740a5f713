/*
 * collective.h - the `detail` of KIND_COLLECTIVE and KIND_TRANSFER, a JSON object that repeats from
 * call to call, and the arithmetic of bandwidth.
 */
#ifndef LOCKSTEP_COLLECTIVE_H
#define LOCKSTEP_COLLECTIVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COLLECTIVE_WORD_BYTES 48
#define COLLECTIVE_DETAIL_BYTES 384
#define COLLECTIVE_NO_SEQUENCE (-1)

/* Unknown is "" for a word, -1 for a rank, and otherwise 0. Words are [A-Za-z0-9_./-]. */
struct collective_detail {
	char backend[COLLECTIVE_WORD_BYTES];      /* "nccl" or "gloo" */
	char communicator[COLLECTIVE_WORD_BYTES]; /* the same on all of its ranks */
	char type[COLLECTIVE_WORD_BYTES];         /* as PyTorch names it, such as "BFloat16" */
	char algorithm[COLLECTIVE_WORD_BYTES];    /* with the protocol, such as "RING/LL128" */
	int32_t rank, peer;                       /* in the communicator; a peer may be the root */
	uint32_t size, element_bytes;
};

/* What one rank puts in and gets out, and what nccl-tests would compute from it. */
struct collective_volume {
	double in_bytes, out_bytes;
	double bytes;     /* over the time, this is the algorithm bandwidth */
	double bus_bytes; /* likewise the bus bandwidth; 0 if the size is unknown */
};

/* Sets a word from any bytes. Other characters become '_', and the rest is cut. */
void collective__set_word(char word[static COLLECTIVE_WORD_BYTES], const char *text, size_t length);

void collective_detail__write(const struct collective_detail *detail,
			      char text[static COLLECTIVE_DETAIL_BYTES]);
/* What is missing or malformed is unknown. */
struct collective_detail collective_detail__read(const char *text);

/* Whether an operation, such as "Send", is between two ranks and so has no sequence number. */
bool collective__is_pairwise(const char *operation);
/* Whether a kernel of this name is one of NCCL's or RCCL's. */
bool collective__is_kernel(const char *name);
/* `bytes` is the event's: the count that NCCL takes, times the size of an element. */
struct collective_volume collective__volume(const char *operation, uint32_t size, double bytes);

#endif
