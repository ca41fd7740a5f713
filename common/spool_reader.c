#include "common/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/segment.h"

#define MAX_BODY_BYTES (SPOOL_MAX_KEY_BYTES + SPOOL_MAX_DATA_BYTES)
#define FALLBACK_POLL_NS (100 * NS_PER_MS)

/* The file "cursor". If it is lost or damaged, the oldest segment is read again from its start. */
struct cursor {
	struct spool_position acknowledged;
	uint64_t check; /* seeded with the format's version */
};

struct spool_reader {
	int dir_fd;
	int cursor_fd; /* locked */
	int wake_fd;
	int fd;                         /* the segment of `next`, or -1 */
	bool sealed;                    /* that segment will not grow */
	struct spool_position next;     /* where reading goes on */
	struct spool_position returned; /* the end of the last entry handed out */
	struct spool_position acknowledged;
	struct spool_position counted; /* damage up to here is not counted again after a rewind */
	uint64_t damaged;
	struct segment_list segments;
	char *body;
};

static bool is_before(struct spool_position a, struct spool_position b)
{
	return a.segment != b.segment ? a.segment < b.segment : a.offset < b.offset;
}

static uint64_t cursor_check(const struct cursor *cursor)
{
	return XXH3_64bits_withSeed(&cursor->acknowledged, sizeof(cursor->acknowledged),
				    SEGMENT_VERSION);
}

static int claim_cursor(struct spool_reader *reader)
{
	struct cursor cursor;

	reader->cursor_fd = segment__open_file(reader->dir_fd, "cursor", O_RDWR | O_CREAT);
	if (reader->cursor_fd < 0)
		return reader->cursor_fd;
	if (flock(reader->cursor_fd, LOCK_EX | LOCK_NB))
		return errno == EWOULDBLOCK ? -EBUSY : -errno;
	if (pread(reader->cursor_fd, &cursor, sizeof(cursor), 0) == sizeof(cursor) &&
	    cursor.check == cursor_check(&cursor))
		reader->acknowledged = cursor.acknowledged;
	return 0;
}

/* A busy node can run out of inotify instances; a timer then stands in. */
static int open_wake_fd(const char *data_dir)
{
	const struct timespec period = { .tv_nsec = FALLBACK_POLL_NS };
	int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/spool", data_dir);
	if (fd >= 0 && inotify_add_watch(fd, path, IN_MODIFY | IN_MOVED_TO) >= 0)
		return fd;
	if (fd >= 0)
		close(fd);
	fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	timerfd_settime(fd, 0, &(struct itimerspec){ period, period }, NULL);
	return fd;
}

int spool_reader__open(const char *data_dir, struct spool_reader **out)
{
	struct spool_reader *reader = calloc(1, sizeof(*reader));
	int err;

	if (!reader)
		return -ENOMEM;
	reader->fd = reader->cursor_fd = reader->wake_fd = -1;
	reader->dir_fd = segment__open_dir(data_dir);
	if (reader->dir_fd < 0) {
		err = reader->dir_fd;
		goto fail;
	}
	reader->body = malloc(MAX_BODY_BYTES);
	err = reader->body ? claim_cursor(reader) : -ENOMEM;
	if (!err) {
		reader->wake_fd = open_wake_fd(data_dir);
		err = MIN(reader->wake_fd, 0);
	}
	if (err == -EBUSY)
		log_error("a collector, or an agent with --brokers, is already reading %s/spool; "
			  "stop it, or give another folder with --data",
			  data_dir);
	else if (err)
		log_error("cannot read %s/spool: %s", data_dir, strerror(-err));
	if (err)
		goto fail;
	spool_reader__rewind(reader);
	*out = reader;
	return 0;
fail:
	spool_reader__free(reader);
	return err;
}

static void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

void spool_reader__free(struct spool_reader *reader)
{
	if (!reader)
		return;
	close_fd(&reader->fd);
	close_fd(&reader->wake_fd);
	close_fd(&reader->cursor_fd);
	close_fd(&reader->dir_fd);
	vector__free(&reader->segments);
	free(reader->body);
	free(reader);
}

static void count_damage(struct spool_reader *reader, const char *what)
{
	char name[SEGMENT_NAME_BYTES];

	if (!is_before(reader->counted, reader->next))
		return;
	reader->counted = reader->next;
	reader->damaged++;
	log_warn_limited("spool: %s %s", segment__name(reader->next.segment, name), what);
}

/* Keeps a file that another release may be able to read. */
static int set_aside(struct spool_reader *reader, const char *name)
{
	char aside[SEGMENT_NAME_BYTES + sizeof(".unread")];

	snprintf(aside, sizeof(aside), "%s.unread", name);
	if (renameat(reader->dir_fd, name, reader->dir_fd, aside))
		return -errno;
	count_damage(reader, "is damaged or from a newer release; it was renamed to *.unread");
	return 0;
}

/* Opens the oldest segment from number `first` on. Returns 1, 0 if there is none, or -errno. */
static int open_segment(struct spool_reader *reader, uint64_t first)
{
	int err = segment__list(reader->dir_fd, &reader->segments);
	char name[SEGMENT_NAME_BYTES];

	if (err)
		return err;
	vector__each(segment, &reader->segments) {
		int fd;

		if (segment->number < first)
			continue;
		fd = segment__open_file(reader->dir_fd, segment__name(segment->number, name),
					O_RDONLY);
		if (fd < 0)
			return fd;
		close_fd(&reader->fd);
		reader->sealed = false;
		reader->next =
			(struct spool_position){ segment->number, sizeof(struct segment_header) };
		if (segment__has_our_header(fd)) {
			if (segment->number == reader->acknowledged.segment)
				reader->next = reader->acknowledged;
			reader->fd = fd;
			return 1;
		}
		close(fd);
		err = set_aside(reader, name);
		if (err)
			return err;
	}
	return 0;
}

static bool is_header(const struct entry_header *header, struct spool_position start)
{
	return header->magic == ENTRY_MAGIC &&
	       header->header_check == segment__header_check(header, start) && header->key_bytes &&
	       header->key_bytes <= SPOOL_MAX_KEY_BYTES &&
	       header->data_bytes <= SPOOL_MAX_DATA_BYTES && header->topic < TOPIC_COUNT;
}

/* Returns 1, 0 at the segment's end, -EAGAIN for half an entry, -EBADMSG, or another -errno. */
static int read_entry(struct spool_reader *reader, struct spool_entry *entry)
{
	struct entry_header header;
	ssize_t got = pread(reader->fd, &header, sizeof(header), (off_t)reader->next.offset);
	const char *key = reader->body;
	size_t bytes;

	if (got <= 0)
		return got ? -errno : 0;
	if (got != sizeof(header))
		return -EAGAIN;
	if (!is_header(&header, reader->next))
		return -EBADMSG;
	bytes = header.key_bytes + header.data_bytes;
	got = pread(reader->fd, reader->body, bytes, (off_t)(reader->next.offset + sizeof(header)));
	if ((size_t)got != bytes)
		return got < 0 ? -errno : -EAGAIN;
	if (key[header.key_bytes - 1] ||
	    header.body_check != segment__body_check(key, header.key_bytes, key + header.key_bytes,
						     header.data_bytes))
		return -EBADMSG;

	reader->next.offset += sizeof(header) + bytes;
	reader->returned = reader->next;
	*entry = (struct spool_entry){ header.topic, key, key + header.key_bytes, header.data_bytes,
				       reader->next };
	return 1;
}

/*
 * Moves to the next intact header, or else to the segment's end. In a growing segment the last few
 * bytes may be the start of an entry, so there it stays put and returns 0 until a header follows.
 */
static int skip_damage(struct spool_reader *reader)
{
	struct spool_position at = { reader->next.segment, reader->next.offset + 1 };
	struct entry_header header;
	bool found = false;
	ssize_t got;

	do {
		got = pread(reader->fd, reader->body, MAX_BODY_BYTES, (off_t)at.offset);
		if (got < 0)
			return -errno;
		for (size_t i = 0; !found && i + sizeof(header) <= (size_t)got; i++) {
			memcpy(&header, reader->body + i, sizeof(header));
			found = is_header(&header, at);
			at.offset += !found;
		}
	} while (!found && (size_t)got >= sizeof(header));

	if (!found && !reader->sealed)
		return 0;
	count_damage(reader, "has a torn or damaged message, which was skipped");
	reader->next.offset = at.offset + (found ? 0 : got);
	return 1;
}

/* Returns 1 if a newer segment exists, 0 if not, or -errno. */
static int check_sealed(struct spool_reader *reader)
{
	const struct segment_list *list = &reader->segments;
	int err = segment__list(reader->dir_fd, &reader->segments);

	if (err)
		return err;
	reader->sealed = list->count && list->items[list->count - 1].number > reader->next.segment;
	return reader->sealed;
}

/*
 * A listing may miss a file made while it runs and still show a later one. So a segment is always
 * chosen from a second listing, begun after check_sealed() has seen that there is one to choose.
 */
static int open_oldest(struct spool_reader *reader)
{
	int result;

	spool_reader__rewind(reader);
	result = check_sealed(reader);
	return result > 0 ? open_segment(reader, 0) : result;
}

/* Deletes the segments that hold nothing unacknowledged. */
static int delete_finished(struct spool_reader *reader)
{
	bool caught_up = !is_before(reader->acknowledged, reader->returned);
	uint64_t keep = caught_up ? reader->next.segment : reader->acknowledged.segment;
	char name[SEGMENT_NAME_BYTES];

	vector__each(segment, &reader->segments) {
		if (segment->number < keep &&
		    unlinkat(reader->dir_fd, segment__name(segment->number, name), 0) &&
		    errno != ENOENT)
			return -errno;
	}
	return 0;
}

/* Acts on a result of read_entry() other than an entry. Returns 1 to read again, 0 or -errno. */
static int move_on(struct spool_reader *reader, int result)
{
	int err;

	if (result && result != -EAGAIN && result != -EBADMSG)
		return result;
	if (!reader->sealed) {
		/* Entries may have come before the seal did, so a new seal means reading again. */
		err = check_sealed(reader);
		return err || result != -EBADMSG ? err : skip_damage(reader);
	}
	if (result)
		return skip_damage(reader);
	result = open_segment(reader, reader->next.segment + 1);
	err = result > 0 ? delete_finished(reader) : 0;
	return err ? err : result;
}

int spool_reader__next(struct spool_reader *reader, struct spool_entry *entry)
{
	char events[4096];
	int result;

	/* Before looking, so that whatever comes later makes the descriptor readable. */
	while (read(reader->wake_fd, events, sizeof(events)) > 0)
		;
	result = reader->fd < 0 ? open_oldest(reader) : 1;
	while (result > 0) {
		result = read_entry(reader, entry);
		/* After a failed write, the writer may have replaced the entry as we read it. */
		if (result == -EBADMSG)
			result = read_entry(reader, entry);
		if (result > 0)
			break;
		result = move_on(reader, result);
	}
	return result;
}

int spool_reader__fd(const struct spool_reader *reader)
{
	return reader->wake_fd;
}

int spool_reader__acknowledge(struct spool_reader *reader, struct spool_position end)
{
	struct cursor cursor = { .acknowledged = end };
	int err;

	reader->acknowledged = end;
	cursor.check = cursor_check(&cursor);
	/* Deleting first frees a full disk, and leaves no finished segment behind the cursor. */
	err = delete_finished(reader);
	if (pwrite(reader->cursor_fd, &cursor, sizeof(cursor), 0) < 0 && !err)
		err = -errno;
	return err;
}

void spool_reader__rewind(struct spool_reader *reader)
{
	close_fd(&reader->fd);
	reader->next = reader->returned = (struct spool_position){ 0 };
}

uint64_t spool_reader__take_damaged(struct spool_reader *reader)
{
	uint64_t damaged = reader->damaged;

	reader->damaged = 0;
	return damaged;
}
