/* store_batches.c - `store-batches DIR FILE` stores what tests/e2e/harness/batches.py describes. */
#include <jansson.h>
#include <string.h>

#include "collector/analysis/table.h"
#include "common/log.h"
#include "tests/unit/collector/batches.h"

static const char *text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static json_int_t number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static bool flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static uint32_t string(struct batch *batch, const json_t *object, const char *key)
{
	return batch__string(batch, text(object, key) ?: "");
}

static Wire__Kind kind_of(const json_t *item)
{
	const ProtobufCEnumValue *kind = protobuf_c_enum_descriptor_get_value_by_name(
		&wire__kind__descriptor, text(item, "kind"));

	if (!kind)
		abort();
	return kind->value;
}

static uint32_t thread_of(struct batch *batch, const json_t *item)
{
	return batch__thread(batch, (struct batch_thread){
					    .pid = number(item, "pid"),
					    .tid = number(item, "tid"),
					    .rank = (int32_t)number(item, "rank"),
					    .world_size = number(item, "world_size"),
					    .helper = flag(item, "helper"),
					    .name = text(item, "thread"),
				    });
}

static void add_total(struct batch *batch, const json_t *item)
{
	Wire__Total *total = batch__total(batch, kind_of(item), thread_of(batch, item),
					  text(item, "stack"), number(item, "count"));

	total->name = string(batch, item, "name");
	total->action = string(batch, item, "action");
	total->detail = string(batch, item, "detail");
	total->bytes = number(item, "bytes");
	total->seen_ns = number(item, "seen_ns");
	total->weight = json_number_value(json_object_get(item, "weight"));
	total->duration_ns = json_number_value(json_object_get(item, "duration_ns"));
}

static void add_event(struct batch *batch, const json_t *item)
{
	Wire__Event *event =
		batch__event(batch, kind_of(item), thread_of(batch, item), text(item, "stack"),
			     number(item, "start_ns"), number(item, "duration_ns"));
	uint32_t grid[3], block[3];

	event->name = string(batch, item, "name");
	event->action = string(batch, item, "action");
	event->detail = string(batch, item, "detail");
	event->number = number(item, "number");
	event->correlation = number(item, "correlation");
	event->device = number(item, "device");
	event->stream = number(item, "stream");
	event->bytes = number(item, "bytes");
	if (!json_unpack((json_t *)item, "{s[iii]s[iii]}", "grid", &grid[0], &grid[1], &grid[2],
			 "block", &block[0], &block[1], &block[2]))
		batch__shape(batch, event, grid, block);
}

/* A process's start is a Unix time, so it moves with the offset. */
static void set_clock(Wire__Batch *wire, const json_t *description)
{
	wire->monotonic_offset_ns = number(description, "monotonic_offset_ns");
	wire->clock_error_ns = number(description, "clock_error_ns");
	for (size_t i = 0; i < wire->n_processes; i++)
		wire->processes[i]->start_ns += wire->monotonic_offset_ns;
}

/* Leaves one of each frame, as an agent does. */
static void share_frames(Wire__Batch *wire)
{
	struct table distinct = TABLE(Wire__Frame *);

	for (size_t i = 0; i < wire->n_stacks; i++) {
		for (size_t at = 0; at < wire->stacks[i]->n_frames; at++) {
			Wire__Frame *f = wire->frames[wire->stacks[i]->frames[at]];
			uint64_t key[] = { f->kind, f->name, f->library,    f->offset,
					   f->file, f->line, f->first_line, f->scanned };
			Wire__Frame **kept = table__get(&distinct, key, sizeof(key));

			if (!kept)
				abort();
			*kept = f;
			wire->stacks[i]->frames[at] = table__number(kept);
		}
	}
	wire->n_frames = 0;
	table__each(Wire__Frame *, kept, &distinct)
		wire->frames[wire->n_frames++] = *kept;
	table__clear(&distinct);
}

static struct batch *build(const json_t *description)
{
	struct batch *batch = batch__new((struct batch_header){
		.node = text(description, "node"),
		.job = text(description, "job"),
		.agent_run = number(description, "agent_run"),
		.sequence = number(description, "sequence"),
		.start_ns = number(description, "start_ns"),
		.end_ns = number(description, "end_ns"),
		.capture = text(description, "capture"),
		.chunk = number(description, "chunk"),
		.last = flag(description, "last"),
	});
	const char *name;
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(description, "items"), i, item)
		(text(description, "capture") ? add_event : add_total)(batch, item);
	json_object_foreach(json_object_get(description, "losses"), name, item)
		batch__loss(batch, name, json_integer_value(item))->unknown = json_is_null(item);
	if (flag(description, "share_frames"))
		share_frames(batch__wire(batch));
	set_clock(batch__wire(batch), description);
	return batch;
}

int main(int argc, char **argv)
{
	json_t *batches = argc == 3 ? json_load_file(argv[2], 0, NULL) : NULL, *description;
	struct store *store = NULL;
	size_t i;
	int err;

	if (!batches) {
		log_error("usage: store-batches DIR JSON_FILE");
		return EXIT_FAILURE;
	}
	err = store__open(argv[1], STORE_WRITE, &store) ?: store__begin(store);
	json_array_foreach(batches, i, description)
		err = err ?: batch__store(build(description), store);
	err = err ?: store__commit(store);
	if (err)
		log_error("cannot store the batches: %s", strerror(-err));
	store__free(store);
	json_decref(batches);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
