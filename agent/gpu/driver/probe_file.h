/* probe_file.h - where the probes of probe_table.h go in one file. */
#ifndef LOCKSTEP_PROBE_FILE_H
#define LOCKSTEP_PROBE_FILE_H

#include "agent/gpu/driver/probe_table.h"
#include "agent/probes/prober.h"
#include "agent/stacks/object.h"

struct probe_file {
	struct object *object; /* held */
	enum probe_library library;
	size_t count; /* 0 if it has none of the library's functions */
	struct probe_point points[];
};

struct probe_file *probe_file__new(struct object *object,
				   enum probe_library library); /* NULL when out of memory */
void probe_file__free(struct probe_file *file);                 /* accepts NULL */

#endif
