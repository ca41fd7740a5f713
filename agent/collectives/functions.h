/* functions.h - the functions of NCCL and Gloo that are probed, and the types of their elements. */
#ifndef LOCKSTEP_COLLECTIVE_FUNCTIONS_H
#define LOCKSTEP_COLLECTIVE_FUNCTIONS_H

#include "bpf/collective_records.h"
#include "common/collective.h"

/* Probes that come and go together. */
enum function_set {
	SET_NCCL_CALLS,
	SET_GLOO_CALLS,
	SET_COMMUNICATORS, /* these are rare, and stay */
	SET_PLUGIN,        /* it is called only when we ask, and stays */
	SET_COUNT,
};

struct collective_function {
	const char *symbol;
	const char *operation; /* NULL if it is no collective */
	enum function_set set;
	struct collective_signature signature;
};

extern const struct collective_function collective_functions[];
extern const size_t collective_function_count;

/* Whether a file, by its base name, is one to look for a set's functions in. */
bool function_set__is_in(enum function_set set, const char *file_name);
bool collective_function__makes_communicator(const struct collective_function *function);
/* Whether an operation's peer or root means anything. */
bool operation__has_peer(const char *operation);

/* Each sets the detail's type and element_bytes, or leaves them unknown. */
void element_type__from_nccl(struct collective_detail *detail, int number);
void element_type__from_nccl_name(struct collective_detail *detail, const char *name);
void element_type__from_torch(struct collective_detail *detail, int number);

#endif
