#include "common/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/segment.h"

/* Space comes back a segment at a time, so a spool has several. */
#define MIN_SEGMENTS 8
#define MAX_SEGMENT_BYTES (16ULL << 20)
#define EMPTY_BYTES sizeof(struct segment_header)

struct spool_writer {
	int dir_fd; /* locked */
	int fd;     /* the newest segment, or -1 before one is started */
	struct spool_position end;
	uint64_t used_bytes; /* never too low: the reader's deletions are seen by measure() */
	uint64_t max_bytes;
	struct segment_list segments;
};

static int measure(struct spool_writer *writer)
{
	int err = segment__list(writer->dir_fd, &writer->segments);

	if (err)
		return err;
	writer->used_bytes = 0;
	vector__each(segment, &writer->segments) {
		writer->used_bytes += segment->bytes;
		writer->end.segment = MAX(writer->end.segment, segment->number);
	}
	return 0;
}

/* Goes on after a short write, so that the error is the disk's own. */
static int write_parts(int fd, struct iovec *parts, int count, uint64_t offset)
{
	while (count) {
		ssize_t done = pwritev(fd, parts, count, (off_t)offset);

		if (done < 0 && errno == EINTR)
			continue;
		if (done <= 0)
			return done ? -errno : -EIO;
		offset += done;
		for (; count && (size_t)done >= parts->iov_len; parts++, count--)
			done -= (ssize_t)parts->iov_len;
		if (count) {
			parts->iov_base = (char *)parts->iov_base + done;
			parts->iov_len -= done;
		}
	}
	return 0;
}

/*
 * A segment gets its name once it has its header. Numbers follow the clock so that none comes back
 * after someone has emptied the folder, where the reader's old position would then apply to it.
 */
static int start_segment(struct spool_writer *writer)
{
	static const char draft[] = "new";
	struct segment_header header = { .version = SEGMENT_VERSION };
	struct iovec part = { &header, sizeof(header) };
	uint64_t now_ns = clock__unix_ns(), number = MAX(writer->end.segment + 1, now_ns);
	char name[SEGMENT_NAME_BYTES];
	int fd, err;

	memcpy(header.magic, SEGMENT_MAGIC, sizeof(header.magic));
	unlinkat(writer->dir_fd, draft, 0);
	fd = segment__open_file(writer->dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL);
	if (fd < 0)
		return fd;
	err = write_parts(fd, &part, 1, 0);
	if (!err && renameat(writer->dir_fd, draft, writer->dir_fd, segment__name(number, name)))
		err = -errno;
	if (err) {
		close(fd);
		return err;
	}
	if (writer->fd >= 0)
		close(writer->fd);
	writer->fd = fd;
	writer->end = (struct spool_position){ number, EMPTY_BYTES };
	writer->used_bytes += EMPTY_BYTES;
	return 0;
}

/* Lets the reader delete what the newest segment holds. A failure only delays that. */
static void seal(struct spool_writer *writer)
{
	if (writer->fd >= 0 && writer->end.offset > EMPTY_BYTES)
		start_segment(writer);
}

int spool_writer__open(const char *data_dir, uint64_t max_bytes, struct spool_writer **out)
{
	struct spool_writer *writer = calloc(1, sizeof(*writer));
	int err;

	if (!writer)
		return -ENOMEM;
	writer->fd = -1;
	writer->max_bytes = max_bytes;
	writer->dir_fd = segment__open_dir(data_dir);
	if (writer->dir_fd < 0) {
		err = writer->dir_fd;
		goto fail;
	}
	err = flock(writer->dir_fd, LOCK_EX | LOCK_NB) ? -errno : measure(writer);
	if (err == -EWOULDBLOCK) {
		err = -EBUSY;
		log_error("another agent is using %s; stop it, or give another folder with --data",
			  data_dir);
	} else if (err) {
		log_error("cannot open %s/spool: %s", data_dir, strerror(-err));
	}
	if (err)
		goto fail;
	/* Seals what a crash left. If the disk is full, each append tries again. */
	start_segment(writer);
	*out = writer;
	return 0;
fail:
	spool_writer__free(writer);
	return err;
}

void spool_writer__free(struct spool_writer *writer)
{
	if (!writer)
		return;
	seal(writer);
	if (writer->fd >= 0)
		close(writer->fd);
	if (writer->dir_fd >= 0)
		close(writer->dir_fd);
	vector__free(&writer->segments);
	free(writer);
}

static bool fits(const struct spool_writer *writer, uint64_t bytes)
{
	/* A segment may start before the entry, and another after it. */
	return writer->used_bytes + bytes + 2 * EMPTY_BYTES <= writer->max_bytes;
}

static int make_room(struct spool_writer *writer, uint64_t bytes)
{
	uint64_t segment_bytes = MIN(writer->max_bytes / MIN_SEGMENTS, MAX_SEGMENT_BYTES);

	if (!fits(writer, bytes)) {
		int err = measure(writer);

		if (err)
			return err;
	}
	if (!fits(writer, bytes)) {
		seal(writer);
		return -ENOBUFS;
	}
	if (writer->fd < 0 ||
	    (writer->end.offset > EMPTY_BYTES && writer->end.offset + bytes > segment_bytes))
		return start_segment(writer);
	return 0;
}

int spool_writer__append(struct spool_writer *writer, enum topic topic, const char *key,
			 const void *data, size_t bytes)
{
	size_t key_bytes = strlen(key) + 1;
	struct entry_header header = { .magic = ENTRY_MAGIC, .topic = topic };
	struct iovec parts[] = {
		{ &header, sizeof(header) },
		{ (void *)key, key_bytes },
		{ (void *)data, bytes },
	};
	uint64_t total = sizeof(header) + key_bytes + bytes;
	int err;

	if (key_bytes > SPOOL_MAX_KEY_BYTES || bytes > SPOOL_MAX_DATA_BYTES)
		return -EMSGSIZE;
	err = make_room(writer, total);
	if (err)
		return err;
	header.key_bytes = key_bytes;
	header.data_bytes = bytes;
	header.body_check = segment__body_check(key, key_bytes, data, bytes);
	header.header_check = segment__header_check(&header, writer->end);

	err = write_parts(writer->fd, parts, ARRAY_SIZE(parts), writer->end.offset);
	if (!err) {
		writer->end.offset += total;
		writer->used_bytes += total;
	} else if (ftruncate(writer->fd, (off_t)writer->end.offset)) {
		/* Nothing may follow half an entry. */
		close(writer->fd);
		writer->fd = -1;
		writer->used_bytes += total;
	} else {
		seal(writer);
	}
	return err;
}

uint64_t spool_writer__bytes(struct spool_writer *writer)
{
	measure(writer);
	return writer->used_bytes;
}
