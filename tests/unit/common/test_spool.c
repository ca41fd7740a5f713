#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/macros.h"
#include "common/segment.h"
#include "tests/unit/common/folder.h"

#define DATA_BYTES 1000
#define ENTRY_BYTES (sizeof(struct entry_header) + sizeof("key") + DATA_BYTES)
#define SPOOL_BYTES (64 << 10)
#define MANY 20000

struct fixture {
	char *dir;
	struct spool_writer *writer;
	struct spool_reader *reader;
};

static int set_up(void **state)
{
	static struct fixture f;

	f.dir = folder__new();
	*state = &f;
	return spool_writer__open(f.dir, SPOOL_BYTES, &f.writer) ||
	       spool_reader__open(f.dir, &f.reader);
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	spool_writer__free(f->writer);
	spool_reader__free(f->reader);
	folder__free(f->dir);
	return 0;
}

static int append(struct fixture *f, int number)
{
	char data[DATA_BYTES] = { 0 };

	memcpy(data, &number, sizeof(number));
	return spool_writer__append(f->writer, TOPIC_CAPTURES, "key", data, sizeof(data));
}

static void append_range(struct fixture *f, int first, int last)
{
	for (int number = first; number <= last; number++)
		assert_int_equal(append(f, number), 0);
}

static struct spool_position expect_range(struct fixture *f, int first, int last)
{
	struct spool_entry entry = { 0 };

	for (int number = first; number <= last; number++) {
		assert_int_equal(spool_reader__next(f->reader, &entry), 1);
		assert_int_equal(entry.topic, TOPIC_CAPTURES);
		assert_string_equal(entry.key, "key");
		assert_int_equal(entry.bytes, DATA_BYTES);
		assert_memory_equal(entry.data, &number, sizeof(number));
	}
	return entry.end;
}

static void expect_end(struct fixture *f, uint64_t damaged)
{
	struct spool_entry entry;

	assert_int_equal(spool_reader__next(f->reader, &entry), 0);
	assert_int_equal(spool_reader__take_damaged(f->reader), damaged);
}

static void restart(struct fixture *f)
{
	spool_writer__free(f->writer);
	spool_reader__free(f->reader);
	assert_int_equal(spool_writer__open(f->dir, SPOOL_BYTES, &f->writer), 0);
	assert_int_equal(spool_reader__open(f->dir, &f->reader), 0);
}

/* Returns the bytes in all segments, and opens the oldest if asked to. */
static uint64_t survey(struct fixture *f, int *oldest_fd)
{
	int dir_fd = segment__open_dir(f->dir);
	struct segment_list list = { 0 };
	char name[SEGMENT_NAME_BYTES];
	uint64_t bytes = 0;

	assert_int_equal(segment__list(dir_fd, &list), 0);
	vector__each(segment, &list)
		bytes += segment->bytes;
	if (oldest_fd && list.count)
		*oldest_fd = openat(dir_fd, segment__name(list.items[0].number, name), O_RDWR);
	vector__free(&list);
	close(dir_fd);
	return bytes;
}

static void overwrite_oldest(struct fixture *f, off_t offset)
{
	int fd = -1;

	survey(f, &fd);
	assert_int_equal(pwrite(fd, "junk", 4, offset), 4);
	close(fd);
}

static void unacknowledged_entries_come_again(void **state)
{
	struct fixture *f = *state;

	append_range(f, 1, 30);
	assert_int_equal(spool_reader__acknowledge(f->reader, expect_range(f, 1, 10)), 0);
	expect_range(f, 11, 30);
	expect_end(f, 0);
	spool_reader__rewind(f->reader);
	expect_range(f, 11, 25);
	restart(f);
	append_range(f, 31, 32);
	expect_range(f, 11, 32);
	expect_end(f, 0);
}

static void a_full_spool_refuses_and_recovers(void **state)
{
	struct fixture *f = *state;
	int count = 0;

	while (!append(f, count + 1))
		count++;
	assert_int_equal(append(f, 0), -ENOBUFS);
	assert_in_range(survey(f, NULL), SPOOL_BYTES - 2 * ENTRY_BYTES, SPOOL_BYTES);
	assert_int_equal(spool_reader__acknowledge(f->reader, expect_range(f, 1, count)), 0);
	expect_end(f, 0);
	assert_int_equal(survey(f, NULL), sizeof(struct segment_header));
	append_range(f, 1, count);
}

static void a_torn_tail_costs_one_entry(void **state)
{
	static const size_t kept[] = { 1, sizeof(struct entry_header), ENTRY_BYTES - 1 };
	struct fixture *f = *state;
	int fd = -1;

	for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
		append_range(f, 1, 3);
		survey(f, &fd);
		assert_int_equal(
			ftruncate(fd, sizeof(struct segment_header) + 2 * ENTRY_BYTES + kept[i]),
			0);
		close(fd);
		expect_range(f, 1, 2);
		expect_end(f, 0); /* the rest may still come */
		restart(f);
		append_range(f, 4, 4);
		expect_range(f, 1, 2);
		assert_int_equal(spool_reader__acknowledge(f->reader, expect_range(f, 4, 4)), 0);
		expect_end(f, 1);
		restart(f);
		expect_end(f, 0);
	}
}

static void damage_is_skipped_and_counted_once(void **state)
{
	struct fixture *f = *state;

	append_range(f, 1, 5);
	overwrite_oldest(f, sizeof(struct segment_header) + ENTRY_BYTES + 12); /* a length */
	overwrite_oldest(f, sizeof(struct segment_header) + 3 * ENTRY_BYTES + 500);
	for (int pass = 0; pass < 2; pass++) {
		for (int number = 1; number <= 5; number += 2)
			expect_range(f, number, number);
		expect_end(f, pass ? 0 : 2);
		spool_reader__rewind(f->reader);
	}
}

static void another_version_is_set_aside(void **state)
{
	struct fixture *f = *state;

	append_range(f, 1, 2);
	overwrite_oldest(f, offsetof(struct segment_header, version));
	restart(f);
	append_range(f, 3, 3);
	expect_range(f, 3, 3);
	expect_end(f, 1);
}

static void a_failed_write_leaves_no_trace(void **state)
{
	struct fixture *f = *state;
	struct rlimit before, tight;
	int err;

	append_range(f, 1, 1);
	getrlimit(RLIMIT_FSIZE, &before);
	tight = (struct rlimit){ ENTRY_BYTES + 100, before.rlim_max };
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &tight);
	err = append(f, 0);
	setrlimit(RLIMIT_FSIZE, &before);
	assert_int_equal(err, -EFBIG);
	append_range(f, 2, 3);
	expect_range(f, 1, 3);
	expect_end(f, 0);
}

static void misuse_is_refused(void **state)
{
	struct fixture *f = *state;
	struct spool_writer *writer;
	struct spool_reader *reader;

	assert_int_equal(spool_writer__open(f->dir, SPOOL_BYTES, &writer), -EBUSY);
	assert_int_equal(spool_reader__open(f->dir, &reader), -EBUSY);
	assert_int_equal(spool_writer__open("/dev/null/x", SPOOL_BYTES, &writer), -ENOTDIR);
	assert_int_equal(
		spool_writer__append(f->writer, TOPIC_STATUS, "", "", SPOOL_MAX_DATA_BYTES + 1),
		-EMSGSIZE);
}

static void *append_many(void *fixture)
{
	for (int number = 1; number <= MANY; number++)
		while (append(fixture, number) == -ENOBUFS)
			usleep(100);
	return NULL;
}

static void a_waiting_reader_misses_nothing(void **state)
{
	struct fixture *f = *state;
	struct pollfd wake = { .fd = spool_reader__fd(f->reader), .events = POLLIN };
	struct spool_entry entry;
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, append_many, f), 0);
	for (int number = 1; number <= MANY; number++) {
		int result;

		while (!(result = spool_reader__next(f->reader, &entry)))
			assert_int_equal(poll(&wake, 1, 120000), 1);
		assert_int_equal(result, 1);
		assert_memory_equal(entry.data, &number, sizeof(number));
		assert_int_equal(spool_reader__acknowledge(f->reader, entry.end), 0);
	}
	pthread_join(thread, NULL);
	expect_end(f, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(unacknowledged_entries_come_again),
		TEST(a_full_spool_refuses_and_recovers),
		TEST(a_torn_tail_costs_one_entry),
		TEST(damage_is_skipped_and_counted_once),
		TEST(another_version_is_set_aside),
		TEST(a_failed_write_leaves_no_trace),
		TEST(misuse_is_refused),
		TEST(a_waiting_reader_misses_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
