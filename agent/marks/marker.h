/* marker.h - one process with a marks ring, and its part in captures. Main thread only. */
#ifndef LOCKSTEP_MARKS_MARKER_H
#define LOCKSTEP_MARKS_MARKER_H

#include "agent/control/control.h"
#include "agent/marks/feed.h"

struct marker {
	struct process *process;
	struct ring_reader *ring; /* NULL until it is found */
	struct feed feed;
	const struct subject *subject; /* held; the one that the library has been told about */
	uint64_t job_hash;
	char capture_id[LOCKSTEP_CAPTURE_ID_BYTES]; /* of its own capture, or "" */
	uint32_t heard;

	/* These belong to marks.c. */
	uint64_t search_ns, search_gap_ns;
	uint64_t attention_ns; /* until when it is read often */
	uint32_t doorbell;     /* its status as last read */
	bool announced;        /* it has made a ring that no agent reads */
	struct marker *prev, *next;
};

/*
 * Tells the library who it is, what its capture wants and whether it is recorded, and renews the
 * lease. The control must have had a whole turn since the last marker__obey().
 */
void marker__brief(struct marker *marker, uint64_t now_ns);
/* Tells it only what its capture wants. This may be called at any time. */
void marker__tell_options(struct marker *marker);
/* Passes on the starts and stops that the feed has read. */
void marker__obey(struct marker *marker, struct control *control);

/* Whether all the operators that the process has for the capture have entered the ring. */
bool marker__is_settled(struct marker *marker, const struct capture *capture);
/* Adds its last events and warnings to the capture. `marker` is NULL for a process without one. */
void marker__close(struct marker *marker, const struct process *process, struct capture *capture);

#endif
