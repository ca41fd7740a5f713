/* records.h - reads CUPTI's activity records, of any release from CUDA 11.8 to 13. */
#ifndef LOCKSTEP_INJECT_RECORDS_H
#define LOCKSTEP_INJECT_RECORDS_H

#include "agent/inject/loader.h"
#include "agent/inject/writer.h"

/* Returns false for a kind that is not ours. Times stay on CUPTI's clock. Safe on any thread. */
bool records__convert(struct writer *writer, const CUpti_Activity *record,
		      struct gpu_activity *out);
bool records__convert_allocation(struct writer *writer, const CUpti_Activity *record,
				 struct gpu_allocation *out);

#endif
