/* devices.h - describes the process's devices and CUDA versions, for a trace's header. */
#ifndef LOCKSTEP_INJECT_DEVICES_H
#define LOCKSTEP_INJECT_DEVICES_H

#include "agent/inject/loader.h"
#include "agent/inject/writer.h"

/*
 * Writes a gpu_device record for each. It makes no context. Returns false while the driver cannot
 * say, as before cuInit has returned. Never call it from inside a call of the driver.
 */
bool devices__describe(const struct cupti *cupti, struct writer *writer);

#endif
