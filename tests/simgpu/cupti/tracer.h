/* tracer.h - the inside of the simulated libcupti. */
#ifndef LOCKSTEP_SIMGPU_TRACER_H
#define LOCKSTEP_SIMGPU_TRACER_H

#include <cupti.h>

#include "tests/simgpu/simgpu.h"

#define VERSION_12_0 18
#define VERSION_12_6 24
#define VERSION_12_8 26
#define VERSION_12_9 27

/* Hooks into the driver. Fails as the real one does when there is none. */
CUptiResult tracer__attach(void);
bool tracer__is_attached(void);
uint32_t tracer__version(void);           /* SIMGPU_CUPTI_VERSION */
bool tracer__has_fault(const char *name); /* SIMGPU_FAULT */
void tracer__log(const char *event);
/* Ends the process where the real library would crash or deadlock. */
__attribute__((noreturn)) void tracer__crash(const char *reason);

void activity__submitted(struct work *work);
void activity__timed(const struct work *work);
void activity__reset(void);
bool activity__saw_graphs(void);

size_t record__size(CUpti_ActivityKind kind); /* 0 for a kind that is never written */
CUpti_ActivityKind record__kind(const struct work *work);
void record__write(void *record, const struct work *work);
/* The start and end, side by side. An allocation has no end, and gets one in its PC. */
uint64_t *record__times(void *record);

#endif
