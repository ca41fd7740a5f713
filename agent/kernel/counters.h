/* counters.h - which loss each counter of the BPF programs stands for. */
#ifndef LOCKSTEP_COUNTERS_H
#define LOCKSTEP_COUNTERS_H

#include "bpf/records.h"
#include "common/losses.h"

enum loss counter__loss(enum counter counter);

#endif
