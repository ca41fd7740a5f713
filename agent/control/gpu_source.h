/* gpu_source.h - traces a process's launches and device work while a capture asks for them. */
#ifndef LOCKSTEP_GPU_SOURCE_H
#define LOCKSTEP_GPU_SOURCE_H

#include "agent/control/control.h"
#include "agent/gpu/gpu.h"

struct capture_source gpu_source__make(struct gpu *gpu);

#endif
