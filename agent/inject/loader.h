/* loader.h - finds the CUPTI that matches this process, and resolves what the library calls. */
#ifndef LOCKSTEP_INJECT_LOADER_H
#define LOCKSTEP_INJECT_LOADER_H

#include <cupti.h>
#include <stdbool.h>

#include "agent/inject/gpu_ring.h"

/* CUPTI's API versions. From 13.0 they spell the toolkit's version. */
#define CUPTI_VERSION_11_8 18
#define CUPTI_VERSION_12_6 24
#define CUPTI_VERSION_12_9 27
#define CUPTI_VERSION_13_0 130000
#define CUPTI_VERSION_14_0 140000

/* clang-format off */
#define CUPTI_FUNCTIONS(X) \
	X(GetVersion) X(GetResultString) X(Subscribe) X(Unsubscribe) X(EnableCallback) X(Finalize) \
	X(ActivityEnable) X(ActivityDisable) X(ActivityRegisterCallbacks) X(ActivityFlushAll) \
	X(ActivityRegisterTimestampCallback) X(ActivityGetNextRecord) X(ActivityGetNumDroppedRecords)

struct cupti {
#define CUPTI_POINTER(name) __typeof__(cupti##name) *name; /* NOLINT(bugprone-macro-parentheses) */
	CUPTI_FUNCTIONS(CUPTI_POINTER)
#undef CUPTI_POINTER
	__typeof__(cuCtxGetCurrent) *get_context; /* the driver's */
	void *driver;
	uint32_t version; /* 0 until loaded */
	uint32_t driver_version;
};
/* clang-format on */

struct failure {
	enum gpu_state state;
	char detail[512]; /* the cause and the remedy */
};

/* Sets both fields, and returns false. */
bool failure__set(struct failure *failure, enum gpu_state state, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Returns whether *cupti was filled. A CUPTI that was opened is never closed. */
bool cupti__load(struct cupti *cupti, struct failure *failure);
/* Of the process's shared CUDA runtime, or 0. Never call it from inside a call of the driver. */
uint32_t cupti__runtime_version(void);

#endif
