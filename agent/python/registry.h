/* registry.h - which process runs which CPython. It follows the process table and tells BPF. */
#ifndef LOCKSTEP_PYTHON_REGISTRY_H
#define LOCKSTEP_PYTHON_REGISTRY_H

#include "agent/pipeline.h"
#include "agent/python/interpreter.h"

struct mapping;
struct registry;

/* A process's slot, if it has CPython. */
struct python_process {
	struct interpreter *interpreter;
	uint64_t bias, salt;
};

struct registry *registry__new(const struct pipeline_parts *parts); /* NULL: out of memory */
void registry__free(struct registry *registry);                     /* accepts NULL */

/* Tells BPF, for good, of the interpreter in a mapping that no process has yet, if it holds one. */
void registry__expect(struct registry *registry, const struct mapping *mapping);

/* NULL unless the process runs a build that can be walked. */
const struct python_process *python_process__of(const struct process *process);
struct python_runtime python_process__runtime(const struct python_process *slot);

#endif
