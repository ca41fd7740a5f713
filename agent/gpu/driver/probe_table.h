/* probe_table.h - every function that the agent probes, by the library that exports it. */
#ifndef LOCKSTEP_PROBE_TABLE_H
#define LOCKSTEP_PROBE_TABLE_H

#include <stdbool.h>
#include <stddef.h>

#include "bpf/launch_records.h"

enum probe_library {
	PROBE_DRIVER,
	PROBE_INJECTED,
	PROBE_NO_LIBRARY,
	/* The driver again: its calls that may block, those that most jobs make and the rest. */
	PROBE_SYNC,
	PROBE_RARE_SYNC,
};

struct probe_row {
	const char *symbol;
	enum probe_library library;
	enum probe_shape shape;
};

extern const struct probe_row probe_table[];
extern const size_t probe_table_rows;

/* Which library a file is, by its base name. */
enum probe_library probe_table__library(const char *file_name);
bool probe_library__blocks(enum probe_library library);

#endif
