/*
 * segment.h - the files of a spool, shared by its writer and its reader.
 *
 * A segment is named by its number, as 16 hex digits and ".seg". It holds a segment_header and then
 * entries: an entry_header, the key with its NUL, and the data. Fields are little-endian. Only the
 * segment with the highest number grows, and that one is never deleted.
 */
#ifndef LOCKSTEP_SEGMENT_H
#define LOCKSTEP_SEGMENT_H

#include <stdbool.h>

#include "common/spool.h"
#include "common/vector.h"

#define SEGMENT_MAGIC "LOCKSPOL"
#define SEGMENT_VERSION 1
#define SEGMENT_NAME_BYTES 32
#define ENTRY_MAGIC 0xe7a1c05eU

struct segment_header {
	char magic[8];
	uint32_t version;
	uint32_t reserved;
};

struct entry_header {
	uint64_t body_check;
	uint32_t magic;
	uint32_t data_bytes;
	uint16_t key_bytes; /* with the NUL */
	uint16_t topic;
	uint32_t header_check;
};

_Static_assert(sizeof(struct segment_header) == 16 && sizeof(struct entry_header) == 24, "format");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

struct segment {
	uint64_t number, bytes;
};

struct segment_list {
	struct segment *items;
	size_t count, capacity;
};

/* Creates DATA_DIR/spool if need be. Returns its descriptor, or -errno after logging. */
int segment__open_dir(const char *data_dir);
/* Opens a regular file in the spool. With O_CREAT it gets the folder's owner. Or -errno. */
int segment__open_file(int dir_fd, const char *name, int flags);
const char *segment__name(uint64_t number, char name[SEGMENT_NAME_BYTES]);
/* Replaces the list with the segments that exist, oldest first. Returns 0 or -errno. */
int segment__list(int dir_fd, struct segment_list *list);
bool segment__has_our_header(int fd);

/* Covers the entry's place too, so data that looks like an entry is never taken for one. */
uint32_t segment__header_check(const struct entry_header *header, struct spool_position start);
uint64_t segment__body_check(const char *key, size_t key_bytes, const void *data, size_t bytes);

#endif
