#include "agent/rings/ring_reader.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agent/stacks/root.h"
#include "common/macros.h"

#define MAX_RING_BYTES (64 << 20)
#define MAX_DESCRIPTORS_SEARCHED 65536

struct ring_reader {
	int fd; /* holds the lock that keeps other agents out */
	struct ring_header *header;
	size_t mapped_bytes;
	const char *names;
	uint8_t *data;
	uint32_t names_bytes, data_bytes;
	uint64_t tail;
	uint64_t counters[RING_TOPIC_WORDS];
	uint32_t wake;
	bool damaged;
};

/* Opens nothing but a file in memory: opening a tenant's FIFO or device could block or act. */
static int open_memfd(int directory, const char *name)
{
	int place = openat(directory, name, O_PATH | O_CLOEXEC);
	struct statfs filesystem;
	int fd;

	if (place >= 0 && (fstatfs(place, &filesystem) || filesystem.f_type != TMPFS_MAGIC)) {
		close(place);
		return -EBADMSG;
	}
	fd = root__reopen(place, O_RDWR);
	return fd == -ENOEXEC ? -ENOENT : fd; /* it has no size yet */
}

static int check_header(const struct ring_header *header, uint64_t file_bytes, uint32_t own_pid)
{
	if (header->magic != RING_MAGIC)
		return -ENOENT;
	if (header->version != RING_VERSION)
		return -EPROTONOSUPPORT;
	if (header->pid != own_pid)
		return -ENOENT; /* inherited from its parent */
	if (header->names_offset < RING_HEADER_BYTES || header->data_offset < RING_HEADER_BYTES ||
	    (uint64_t)header->names_offset + header->names_bytes > file_bytes ||
	    (uint64_t)header->data_offset + header->data_bytes > file_bytes ||
	    header->data_bytes < RING_MAX_RECORD_BYTES || !powerof2(header->data_bytes) ||
	    header->data_offset % RING_ALIGNMENT || header->tail % RING_ALIGNMENT)
		return -EBADMSG;
	return 0;
}

static int map_ring(struct ring_reader *reader, uint32_t own_pid)
{
	struct ring_header header;
	struct stat status;
	uint8_t *base;
	int seals, err;

	if (pread(reader->fd, &header, sizeof(header), 0) != sizeof(header) ||
	    header.magic != RING_MAGIC)
		return -ENOENT;
	/* Without this seal the workload could cut the file and end the agent with SIGBUS. */
	seals = fcntl(reader->fd, F_GET_SEALS);
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(reader->fd, &status) ||
	    status.st_size > MAX_RING_BYTES)
		return -EBADMSG;
	if (flock(reader->fd, LOCK_EX | LOCK_NB))
		return header.pid == own_pid ? -EBUSY : -ENOENT;
	/* The first copy may have been taken while the header was being written. */
	if (pread(reader->fd, &header, sizeof(header), 0) != sizeof(header))
		return -EBADMSG;
	err = check_header(&header, status.st_size, own_pid);
	if (err)
		return err;

	base = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, reader->fd, 0);
	if (base == MAP_FAILED)
		return -errno;
	reader->header = (struct ring_header *)base;
	reader->mapped_bytes = status.st_size;
	reader->names = (const char *)base + header.names_offset;
	reader->names_bytes = header.names_bytes;
	reader->data = base + header.data_offset;
	reader->data_bytes = header.data_bytes;
	reader->tail = header.tail;
	reader->wake = header.wake;
	if (header.wake) /* an earlier agent reported these */
		memcpy(reader->counters, header.counters, sizeof(reader->counters));
	return 0;
}

static int open_ring(int directory, const char *name, uint32_t own_pid, struct ring_reader **out)
{
	struct ring_reader *reader = calloc(1, sizeof(*reader));
	int err;

	if (!reader)
		return -ENOMEM;
	reader->fd = open_memfd(directory, name);
	err = reader->fd < 0 ? reader->fd : map_ring(reader, own_pid);
	if (err) {
		ring_reader__free(reader);
		return err;
	}
	*out = reader;
	return 0;
}

int ring_reader__find(uint32_t pid, uint32_t own_pid, const char *topic, struct ring_reader **out)
{
	char path[32], wanted[96], target[96];
	int length = snprintf(wanted, sizeof(wanted), RING_PATH_PREFIX "%s (deleted)", topic);
	int err = -ENOENT;
	DIR *directory;

	snprintf(path, sizeof(path), "/proc/%u/fd", pid);
	directory = opendir(path);
	if (!directory)
		return errno == ESRCH ? -ENOENT : -errno;
	for (int i = 0; i < MAX_DESCRIPTORS_SEARCHED && err == -ENOENT; i++) {
		const struct dirent *entry = readdir(directory);

		if (!entry)
			break;
		if (readlinkat(dirfd(directory), entry->d_name, target, sizeof(target)) == length &&
		    !memcmp(target, wanted, length))
			err = open_ring(dirfd(directory), entry->d_name, own_pid, out);
	}
	closedir(directory);
	return err;
}

void ring_reader__free(struct ring_reader *reader)
{
	if (!reader)
		return;
	if (reader->header) {
		ring_reader__lease(reader, 0);
		ring_reader__wake(reader);
		munmap(reader->header, reader->mapped_bytes);
	}
	if (reader->fd >= 0)
		close(reader->fd);
	free(reader);
}

int ring_reader__drain(struct ring_reader *reader, bool writer_gone, ring_handler handler,
		       void *context)
{
	union {
		struct ring_record record;
		uint64_t words[RING_MAX_RECORD_BYTES / sizeof(uint64_t)];
	} copy;
	int skipped = 0;

	for (uint64_t done = 0; done < reader->data_bytes && !reader->damaged;) {
		uint32_t offset = reader->tail & (reader->data_bytes - 1);
		struct ring_record *shared = (struct ring_record *)(reader->data + offset);
		uint32_t kind = __atomic_load_n(&shared->kind, __ATOMIC_ACQUIRE);
		uint32_t size = __atomic_load_n(&shared->size, __ATOMIC_RELAXED);

		if (!kind && (!writer_gone || !size)) {
			uint64_t head = __atomic_load_n(&reader->header->head, __ATOMIC_RELAXED);

			return skipped + (writer_gone && head != reader->tail);
		}
		if (size < sizeof(*shared) || size % RING_ALIGNMENT || size > sizeof(copy) ||
		    size > reader->data_bytes - offset) {
			reader->damaged = true;
			break;
		}
		memcpy(&copy, shared, size);
		copy.record = (struct ring_record){ .size = size, .kind = kind };
		memset(shared, 0, size);
		reader->tail += size;
		done += size;
		__atomic_store_n(&reader->header->tail, reader->tail, __ATOMIC_RELEASE);
		if (!kind)
			skipped++;
		else if (kind != RING_PADDING)
			handler(context, &copy.record);
	}
	return reader->damaged ? -EBADMSG : skipped;
}

size_t ring_reader__name(const struct ring_reader *reader, uint32_t offset,
			 char name[static RING_MAX_NAME_BYTES])
{
	size_t length = 0;

	if (offset && offset < reader->names_bytes) {
		length = strnlen(reader->names + offset,
				 MIN(reader->names_bytes - offset, RING_MAX_NAME_BYTES - 1));
		memcpy(name, reader->names + offset, length);
	}
	name[length] = '\0';
	return length;
}

uint32_t ring_reader__status(const struct ring_reader *reader, unsigned int index)
{
	return __atomic_load_n(&reader->header->status[index], __ATOMIC_ACQUIRE);
}

uint64_t ring_reader__take_count(struct ring_reader *reader, unsigned int index)
{
	uint64_t now = __atomic_load_n(&reader->header->counters[index], __ATOMIC_RELAXED);
	uint64_t before = reader->counters[index];

	reader->counters[index] = now;
	return now > before ? MIN(now - before, UINT32_MAX) : 0;
}

void ring_reader__control(struct ring_reader *reader, unsigned int index, uint32_t value)
{
	__atomic_store_n(&reader->header->controls[index], value, __ATOMIC_RELEASE);
}

void ring_reader__lease(struct ring_reader *reader, uint64_t until_ns)
{
	__atomic_store_n(&reader->header->lease_ns, until_ns, __ATOMIC_RELEASE);
}

void ring_reader__wake(struct ring_reader *reader)
{
	reader->wake = reader->wake == UINT32_MAX ? 1 : reader->wake + 1;
	__atomic_store_n(&reader->header->wake, reader->wake, __ATOMIC_SEQ_CST);
	syscall(SYS_futex, &reader->header->wake, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

bool ring_reader__obeyed(const struct ring_reader *reader)
{
	return __atomic_load_n(&reader->header->woken, __ATOMIC_ACQUIRE) == reader->wake;
}
