/*
 * spool.h - a bounded queue of messages on disk, in DATA_DIR/spool. It has one writer and one
 * reader, which may be different processes and may start in either order. An entry stays until the
 * reader acknowledges it, so after a crash some entries are read twice and none is skipped. Entries
 * survive the death of either process; a power cut loses what the kernel had not written yet.
 * One thread per handle.
 */
#ifndef LOCKSTEP_SPOOL_H
#define LOCKSTEP_SPOOL_H

#include <stddef.h>
#include <stdint.h>

#include "common/message.h"

#define SPOOL_MAX_KEY_BYTES 4096
#define SPOOL_MAX_DATA_BYTES (1 << 20)

struct spool_writer;
struct spool_reader;

/* The place just after an entry. */
struct spool_position {
	uint64_t segment, offset;
};

/* `key` and `data` belong to the reader and last until its next spool_reader__next(). */
struct spool_entry {
	enum topic topic;
	const char *key;
	const void *data;
	size_t bytes;
	struct spool_position end;
};

/*
 * Both open calls create the folders, and log their failure. They return 0, -EBUSY if the role is
 * taken, or another -errno. The caller owns *out, set only on success.
 */
int spool_writer__open(const char *data_dir, uint64_t max_bytes, struct spool_writer **out);
void spool_writer__free(struct spool_writer *writer); /* accepts NULL */
/*
 * Returns 0, -ENOBUFS if the spool is at its bound, -EMSGSIZE, or the disk's -errno. It never waits
 * for the reader, and never gives up an earlier entry. The caller counts what was refused.
 */
int spool_writer__append(struct spool_writer *writer, enum topic topic, const char *key,
			 const void *data, size_t bytes);

/* The space that the spool takes now. It lists the folder. */
uint64_t spool_writer__bytes(struct spool_writer *writer);

int spool_reader__open(const char *data_dir, struct spool_reader **out);
void spool_reader__free(struct spool_reader *reader); /* accepts NULL */
/* Returns 1 with the next entry, 0 if there is none yet, or -errno. It skips damaged entries. */
int spool_reader__next(struct spool_reader *reader, struct spool_entry *entry);
/*
 * For poll(): after spool_reader__next() has returned 0, this becomes readable when there may be
 * more. Only spool_reader__next() reads from it.
 */
int spool_reader__fd(const struct spool_reader *reader);
/* Gives up every entry up to `end`, which never moves backwards. Returns 0 or -errno. */
int spool_reader__acknowledge(struct spool_reader *reader, struct spool_position end);
/* Goes back to the first entry that has not been acknowledged. */
void spool_reader__rewind(struct spool_reader *reader);
/* How many torn or damaged stretches were skipped since the last call. */
uint64_t spool_reader__take_damaged(struct spool_reader *reader);

#endif
