/* The test plays a workload that may write anything into its ring. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/rings/ring_reader.h"
#include "tests/unit/unit.h"

#define AREA_BYTES 4096

static struct memory {
	union {
		struct ring_header header;
		char page[RING_HEADER_BYTES];
	};
	uint8_t data[AREA_BYTES];
	char names[AREA_BYTES];
} * memory;
static int fd;
static struct ring_reader *reader;
static size_t handled;

static int set_up(UNUSED void **state)
{
	fd = memfd_create(RING_NAME_PREFIX "test", MFD_ALLOW_SEALING);
	assert_int_equal(ftruncate(fd, sizeof(*memory)), 0);
	memory = mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	memory->header = (struct ring_header){
		.magic = RING_MAGIC,
		.version = RING_VERSION,
		.pid = getpid(),
		.names_offset = offsetof(struct memory, names),
		.names_bytes = AREA_BYTES,
		.data_offset = offsetof(struct memory, data),
		.data_bytes = AREA_BYTES,
	};
	reader = NULL;
	handled = 0;
	return 0;
}

static int tear_down(UNUSED void **state)
{
	ring_reader__free(reader);
	munmap(memory, sizeof(*memory));
	close(fd);
	return 0;
}

static int find(void)
{
	return ring_reader__find(getpid(), getpid(), "test", &reader);
}

static int seal_and_find(void)
{
	assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW), 0);
	return find();
}

static void put(uint32_t size, uint32_t kind)
{
	memcpy(memory->data + memory->header.head % AREA_BYTES, &(struct ring_record){ size, kind },
	       sizeof(struct ring_record));
	memory->header.head += size;
}

static void count(UNUSED void *context, const struct ring_record *record)
{
	assert_in_range(record->size, sizeof(*record), RING_MAX_RECORD_BYTES);
	handled++;
}

static void refuses_unsafe_rings(UNUSED void **state)
{
	const struct ring_header good = memory->header;

	assert_int_equal(find(), -EBADMSG); /* not sealed */
	memory->header.version++;
	assert_int_equal(seal_and_find(), -EPROTONOSUPPORT);
	memory->header = good;
	memory->header.pid++;
	assert_int_equal(find(), -ENOENT);
	memory->header = good;
	memory->header.data_bytes = 1 << 20;
	assert_int_equal(find(), -EBADMSG);
	memory->header = good;
	memory->header.names_offset = UINT32_MAX;
	assert_int_equal(find(), -EBADMSG);
	memory->header = good;
	memory->header.tail = AREA_BYTES - 1;
	assert_int_equal(find(), -EBADMSG);
}

static void has_one_reader_at_a_time(UNUSED void **state)
{
	assert_int_equal(seal_and_find(), 0);
	assert_int_equal(find(), -EBUSY);
	ring_reader__lease(reader, 5);
	ring_reader__free(reader);
	assert_int_equal(memory->header.lease_ns, 0);
	assert_int_equal(find(), 0);
}

static void wraps_and_skips_only_a_dead_writers_record(UNUSED void **state)
{
	assert_int_equal(seal_and_find(), 0);
	put(4000, RING_FIRST_TOPIC_KIND);
	assert_int_equal(ring_reader__drain(reader, false, count, NULL), 0);
	put(96, RING_PADDING);
	put(16, 0);
	put(16, RING_FIRST_TOPIC_KIND);
	assert_int_equal(ring_reader__drain(reader, false, count, NULL), 0);
	assert_int_equal(handled, 1);
	assert_int_equal(ring_reader__drain(reader, true, count, NULL), 1);
	assert_int_equal(handled, 2);
	assert_int_equal(memory->header.tail, memory->header.head);
}

static void stops_for_good_at_a_record_that_runs_over_the_end(UNUSED void **state)
{
	assert_int_equal(seal_and_find(), 0);
	put(4000, RING_FIRST_TOPIC_KIND);
	put(104, RING_FIRST_TOPIC_KIND);
	assert_int_equal(ring_reader__drain(reader, false, count, NULL), -EBADMSG);
	assert_int_equal(ring_reader__drain(reader, false, count, NULL), -EBADMSG);
	assert_int_equal(handled, 1);
}

static void names_end_with_their_table(UNUSED void **state)
{
	char name[RING_MAX_NAME_BYTES];

	assert_int_equal(seal_and_find(), 0);
	memset(memory->names, 'x', AREA_BYTES);
	memory->header.names_bytes = UINT32_MAX;
	assert_int_equal(ring_reader__name(reader, AREA_BYTES - 3, name), 3);
	assert_string_equal(name, "xxx");
	assert_int_equal(ring_reader__name(reader, AREA_BYTES, name), 0);
	assert_int_equal(ring_reader__name(reader, 0, name), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(refuses_unsafe_rings),
		TEST(has_one_reader_at_a_time),
		TEST(wraps_and_skips_only_a_dead_writers_record),
		TEST(stops_for_good_at_a_record_that_runs_over_the_end),
		TEST(names_end_with_their_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
