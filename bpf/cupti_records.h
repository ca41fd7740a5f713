/* cupti_records.h - what cupti.bpf.c tells agent/gpu/library/clients.c. Compiles on both sides. */
#ifndef LOCKSTEP_BPF_CUPTI_RECORDS_H
#define LOCKSTEP_BPF_CUPTI_RECORDS_H

#include "bpf/records.h"

/* RECORD_CUPTI_CALL. A snapshot follows unless the ring was nearly full. */
struct cupti_call_record {
	struct record_header header;
	__u64 caller;   /* the return address */
	__u32 function; /* the cookie's */
	__u32 reserved;
};
_Static_assert(sizeof(struct cupti_call_record) == 56, "no hidden padding");

#endif
