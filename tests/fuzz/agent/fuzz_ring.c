/* The library's three rings, from the shared memory to the message that the agent sends. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/collectives/plugin.h"
#include "agent/gpu/library/library.h"
#include "agent/inject/nccl_ring.h"
#include "agent/marks/feed.h"
#include "agent/processes/entry.h"
#include "agent/stacks/stacks.h"
#include "common/clock.h"
#include "tests/fuzz/fuzz.h"

#define AREA_BYTES 4096
#define NAME_BYTES 64
#define RAW_HEADER 0x80

struct memory {
	union {
		struct ring_header header;
		char page[RING_HEADER_BYTES];
	};
	uint8_t data[AREA_BYTES];
	char names[AREA_BYTES];
};

static struct processes_options options;
static struct recorder *recorder;
static struct process *process;

/* Whatever a workload writes, the collector must be able to read what the agent makes of it. */
static int check_message(UNUSED void *context, UNUSED enum topic topic, UNUSED const char *key,
			 const void *data, size_t bytes)
{
	Wire__Batch *batch;
	const char *reason;

	require(!message__decode(data, bytes, &batch, &reason));
	message__free(batch);
	return 0;
}

static void take_work(UNUSED void *context, const struct gpu_event *work)
{
	recorder__add(recorder, &work->event);
}

static void take_call(UNUSED void *context, const struct collective_call *call)
{
	require(call->thread);
}

static void read_gpu(void)
{
	struct library *library = NULL;

	library__open(
		&(struct library_options){ options.pool, recorder, process, NULL, take_work, NULL },
		&library);
	library__close(library, true);
}

static void read_nccl(void)
{
	struct plugin *plugin = NULL;

	plugin__open(
		&(struct plugin_options){ options.pool, recorder, process, 0, take_call, NULL },
		&plugin);
	plugin__close(plugin, true);
}

static void read_marks(void)
{
	struct ring_reader *ring;
	struct feed feed;

	if (ring_reader__find(getpid(), getpid(), MARKS_TOPIC, &ring))
		return;
	feed = (struct feed){ .names = { .pool = options.pool, .process = process, .ring = ring } };
	feed__read(&feed, ring, true);
	feed__deliver(&feed, recorder);
	feed__release(&feed);
	ring_reader__free(ring);
}

static const struct topic_reader {
	const char *name;
	void (*read)(void);
} topics[] = { { RING_NAME_PREFIX GPU_RING_TOPIC, read_gpu },
	       { RING_NAME_PREFIX NCCL_RING_TOPIC, read_nccl },
	       { RING_NAME_PREFIX MARKS_TOPIC, read_marks } };

/* Two records of the kind, whose every 64-bit field is a plausible time, name or count. */
static void seed(uint8_t topic, uint32_t kind)
{
	struct {
		struct ring_record head;
		uint64_t fields[11];
	} record = { { sizeof(record), kind }, { 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1 } };
	uint8_t bytes[1 + NAME_BYTES + 2 * sizeof(record)] = "?\0_Z1kv\0AllReduce\0ncclFloat32";

	bytes[0] = topic;
	memcpy(bytes + 1 + NAME_BYTES, &record, sizeof(record));
	memcpy(bytes + 1 + NAME_BYTES + sizeof(record), &record, sizeof(record));
	fuzz__seed(bytes, sizeof(bytes));
}

void target__start(void)
{
	struct process_facts facts;

	options = (struct processes_options){ .pool = pool__new(), .job = "job" };
	options.stacks = stacks__new(options.pool, NULL);
	recorder = recorder__new(options.pool, outbox__new("node", check_message, NULL), 1);
	require(!procfs__read_facts(getpid(), &facts));
	process = &entry__found(&options, getpid(), &facts, NULL)->process;
	for (size_t topic = 0; topic < ARRAY_SIZE(topics); topic++)
		for (uint32_t kind = RING_FIRST_TOPIC_KIND; kind < 12; kind++)
			seed(topic, kind);
}

static void fill(struct memory *memory, bool raw_header, struct input input)
{
	struct ring_header noise;

	input__take(&input, &noise, raw_header ? sizeof(noise) : 0);
	input__take(&input, memory->names, NAME_BYTES);
	memory->header = (struct ring_header){ .magic = RING_MAGIC,
					       .version = RING_VERSION,
					       .pid = getpid(),
					       .names_offset = offsetof(struct memory, names),
					       .names_bytes = AREA_BYTES,
					       .data_offset = offsetof(struct memory, data),
					       .data_bytes = AREA_BYTES,
					       .head = MIN(input.bytes, AREA_BYTES) & ~7UL };
	input__take(&input, memory->data, AREA_BYTES);
	for (size_t i = offsetof(struct ring_header, names_offset); raw_header && i < sizeof(noise);
	     i++)
		((uint8_t *)memory)[i] ^= ((uint8_t *)&noise)[i];
}

void target__run(struct input input)
{
	uint8_t choice = input__byte(&input);
	const struct topic_reader *topic = &topics[choice % RAW_HEADER % ARRAY_SIZE(topics)];
	int fd = memfd_create(topic->name, MFD_ALLOW_SEALING);
	static struct memory memory;

	fill(&memory, choice & RAW_HEADER, input);
	require(write(fd, &memory, sizeof(memory)) == sizeof(memory));
	require(!fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW));
	topic->read();
	close(fd);
	recorder__flush(recorder, clock__monotonic_ns());
	pool__sweep(options.pool);
}
