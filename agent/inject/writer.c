#include "agent/inject/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "agent/inject/system.h"
#include "common/macros.h"

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
#define VITAL_BYTES 4096
#define NAME_SLOTS 32768
#define MAX_NAME_PROBES 64

struct writer {
	struct ring_header *header;
	char *names, *data;
	void *doorbell; /* no child inherits it */
	uint32_t names_bytes, data_bytes;
	size_t total_bytes;
	int fd;
	uint32_t names_used;
	uint32_t slots[NAME_SLOTS]; /* open addressing; a slot is set once */
};

static int create_file(const char *topic, size_t bytes)
{
	struct rlimit limit;
	char name[64];
	int first, fd, err;

	/* Growing a file past this limit would raise SIGXFSZ, which kills. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < bytes)
		return -EFBIG;
	snprintf(name, sizeof(name), RING_NAME_PREFIX "%s", topic);
	first = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (first < 0)
		return -errno;
	/* A process that closed its stdout must not print into the ring. */
	fd = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	err = fd < 0 || ftruncate(fd, (off_t)bytes) || fcntl(fd, F_ADD_SEALS, SEALS) ? -errno : 0;
	close(first);
	if (err && fd >= 0)
		close(fd);
	return err ?: fd;
}

static void publish(struct writer *writer, const struct writer_options *options)
{
	struct ring_header *header = writer->header;

	header->version = RING_VERSION;
	header->pid = getpid();
	header->names_offset = RING_HEADER_BYTES;
	header->names_bytes = writer->names_bytes;
	header->data_offset = RING_HEADER_BYTES + writer->names_bytes;
	header->data_bytes = writer->data_bytes;
	memcpy(header->status, options->status, sizeof(header->status));
	writer->names = (char *)header + header->names_offset;
	writer->data = (char *)header + header->data_offset;
	STORE(header->magic, RING_MAGIC);
}

int writer__open(const struct writer_options *options, struct writer **out)
{
	struct writer *writer = calloc(1, sizeof(*writer));
	int err;

	if (!writer)
		return -ENOMEM;
	writer->names_bytes = options->names_bytes;
	writer->data_bytes = options->data_bytes;
	writer->total_bytes =
		(size_t)RING_HEADER_BYTES + options->names_bytes + options->data_bytes;
	writer->names_used = 1;
	writer->fd = create_file(options->topic, writer->total_bytes);
	if (writer->fd < 0) {
		err = writer->fd;
		goto fail;
	}
	writer->header =
		mmap(NULL, writer->total_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, writer->fd, 0);
	if (writer->header == MAP_FAILED) {
		err = -errno;
		close(writer->fd);
		goto fail;
	}
	publish(writer, options);
	*out = writer;
	return 0;
fail:
	free(writer);
	return err;
}

void writer__abandon(struct writer *writer)
{
	if (!writer)
		return;
	/* The workload may have closed the descriptor and used its number again. */
	if (fcntl(writer->fd, F_GET_SEALS) >= 0 &&
	    (fcntl(writer->fd, F_GET_SEALS) & SEALS) == SEALS) {
		uint64_t magic = 0;

		if (pread(writer->fd, &magic, sizeof(magic), 0) > 0 && magic == RING_MAGIC)
			close(writer->fd);
	}
	munmap(writer->header, writer->total_bytes);
	free(writer);
}

struct ring_header *writer__header(const struct writer *writer)
{
	return writer->header;
}

bool writer__ring_doorbell(struct writer *writer)
{
	const int protection = PROT_READ | PROT_EXEC;

	if (!writer->doorbell)
		writer->doorbell =
			mmap(NULL, RING_HEADER_BYTES, protection, MAP_PRIVATE, writer->fd, 0);
	else if (writer->doorbell != MAP_FAILED &&
		 mprotect(writer->doorbell, RING_HEADER_BYTES, protection))
		return false;
	/* Some kernels show a mapping only as the thread begins its next change, which this is. */
	return writer->doorbell != MAP_FAILED &&
	       !madvise(writer->doorbell, RING_HEADER_BYTES, MADV_DONTFORK);
}

void writer__count(struct writer *writer, unsigned int counter, uint64_t amount)
{
	if (amount)
		ADD(writer->header->counters[counter], amount);
}

static struct ring_record *record_at(const struct writer *writer, uint64_t position)
{
	return (struct ring_record *)(writer->data + (position & (writer->data_bytes - 1)));
}

static bool put(struct writer *writer, const struct ring_record *record, uint32_t spare_bytes)
{
	struct ring_header *header = writer->header;
	struct ring_record *place;
	uint64_t head, tail, padding;

	do {
		/* In this order the tail is never ahead of the head. */
		tail = LOAD(header->tail);
		head = LOAD(header->head);
		padding = writer->data_bytes - (head & (writer->data_bytes - 1));
		if (padding >= record->size)
			padding = 0;
		if (head - tail + padding + record->size + spare_bytes > writer->data_bytes) {
			writer__count(writer, RING_LOST_RECORDS, 1);
			return false;
		}
	} while (!SWAP_IF(header->head, head, head + padding + record->size));

	if (padding) {
		place = record_at(writer, head);
		__atomic_store_n(&place->size, padding, __ATOMIC_RELAXED);
		__atomic_store_n(&place->kind, RING_PADDING, __ATOMIC_RELEASE);
	}
	place = record_at(writer, head + padding);
	__atomic_store_n(&place->size, record->size, __ATOMIC_RELAXED);
	memcpy(place + 1, record + 1, record->size - sizeof(*record));
	__atomic_store_n(&place->kind, record->kind, __ATOMIC_RELEASE);
	return true;
}

bool writer__put(struct writer *writer, const struct ring_record *record)
{
	return put(writer, record, VITAL_BYTES);
}

bool writer__put_vital(struct writer *writer, const struct ring_record *record)
{
	return put(writer, record, 0);
}

static uint64_t hash_text(const char *text, size_t length)
{
	uint64_t hash = length, word;

	for (; length >= sizeof(word); text += sizeof(word), length -= sizeof(word)) {
		memcpy(&word, text, sizeof(word));
		hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
		hash ^= hash >> 32;
	}
	word = 0;
	memcpy(&word, text, length);
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ULL;
	return hash >> 32;
}

/* Returns 0 when the table is full. Its unused bytes are zero, which ends the string. */
static uint32_t append_name(struct writer *writer, const char *text, size_t length)
{
	uint32_t name = LOAD(writer->names_used);

	do {
		if (length >= writer->names_bytes - name)
			return 0;
	} while (!SWAP_IF(writer->names_used, name, name + length + 1));
	memcpy(writer->names + name, text, length);
	return name;
}

uint32_t writer__name(struct writer *writer, const char *text)
{
	size_t length = text ? strnlen(text, RING_MAX_NAME_BYTES - 1) : 0;
	uint32_t added = 0;
	uint64_t hash;

	if (!length)
		return 0;
	hash = hash_text(text, length);
	for (int probe = 0; probe < MAX_NAME_PROBES; probe++) {
		uint32_t *slot = &writer->slots[(hash + probe) % NAME_SLOTS];
		uint32_t name = LOAD(*slot);

		if (!name) {
			added = added ?: append_name(writer, text, length);
			if (!added)
				break;
			if (SWAP_IF(*slot, name, added))
				return added;
		}
		if (!strncmp(writer->names + name, text, length) && !writer->names[name + length])
			return name;
	}
	writer__count(writer, RING_LOST_NAMES, 1);
	return 0;
}
