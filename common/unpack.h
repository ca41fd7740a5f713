/*
 * unpack.h - unpacks a protobuf into an arena. Decoding is most of a collector's work, and
 * protobuf-c scans each message twice. This reads in one pass what an encoder usually writes, and
 * leaves any other input, valid or not, to protobuf-c. Fields that it does not know may be dropped.
 */
#ifndef LOCKSTEP_UNPACK_H
#define LOCKSTEP_UNPACK_H

#include <protobuf-c/protobuf-c.h>

#include "common/arena.h"

/* The type is proto3 and does not contain itself. NULL for invalid bytes or a lack of memory. */
void *protobuf__unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t bytes,
		       struct arena *arena);

#endif
