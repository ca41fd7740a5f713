/*
 * interpreter.h - what we know of one file that holds CPython. Nothing here needs a symbol table,
 * so a stripped build gives the same.
 */
#ifndef LOCKSTEP_PYTHON_INTERPRETER_H
#define LOCKSTEP_PYTHON_INTERPRETER_H

#include "agent/stacks/object.h"
#include "bpf/python_records.h"
#include "common/vector.h"

/* The types of object that the qualifier looks into. */
enum owner_type {
	OWNER_FUNCTION,
	OWNER_CELL,
	OWNER_PROPERTY,
	OWNER_STATIC_METHOD,
	OWNER_CLASS_METHOD,
	OWNER_TYPE_COUNT,
};

/* Addresses are the object's. */
struct interpreter {
	struct object *object;
	char unsupported[64]; /* why it cannot be walked, such as "a debug build"; else empty */
	struct python_runtime runtime; /* without a salt */
	uint64_t eval, cold_eval;      /* the eval loop's two parts; cold_eval may be 0 */
	VECTOR(uint64_t) collector;    /* see interpreter__may_collect() */
	bool collector_known;
	uint64_t owner_types[OWNER_TYPE_COUNT];
	/* For the owner. */
	unsigned int references;
	struct python_file file;
};

bool interpreter__is_in(struct object *object);
/* Holds the object, and has one reference. NULL when out of memory. */
struct interpreter *interpreter__new(struct object *object);
void interpreter__free(struct interpreter *interpreter);

/*
 * Whether the function that starts at this address is at most two calls from PyGC_Collect(). The
 * collector's own function is one of these, whatever the compiler has inlined.
 */
bool interpreter__may_collect(struct interpreter *interpreter, uint64_t function);

#endif
