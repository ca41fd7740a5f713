/*
 * pod.h - the little that the agent keeps of a pod. A summary is JSON, so that it can be compared
 * and saved as it is. No I/O.
 */
#ifndef LOCKSTEP_POD_H
#define LOCKSTEP_POD_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define POD_OPT_OUT_ANNOTATION "lockstep.io/profile"

/* A summary as one of the pod's containers sees it. The strings belong to the summary. */
struct pod {
	const char *name, *space, *job; /* `space` is its namespace */
	const char *labels;    /* "\nKEY=VALUE\n...", with a newline on each side of each */
	const char *container; /* NULL for the sandbox, and until the kubelet reports it */
	int32_t rank;
	uint32_t world_size;
	bool is_main; /* the container that does the pod's work, and so has its rank */
	bool opted_out;
};

/* The uid that the pod's cgroups are named after, or NULL. `object` is from the API. */
const char *pod__uid(const json_t *object);
/* A new reference, or NULL when out of memory. */
json_t *pod__summarise(const json_t *object);
/* With no summary, or a damaged one, strings are NULL and there is no rank. */
struct pod pod__read(const json_t *summary, const char *container_id);

#endif
