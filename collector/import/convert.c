#include "collector/import/convert.h"

#include <errno.h>
#include <jansson.h>

#include "collector/import/launches.h"
#include "collector/import/transfer.h"

#define GLOO_PREFIX "gloo:"

struct converter {
	const struct draft *draft;
	struct launches *launches;
	struct chunker *chunker;
};

/* An event of the main process as a whole. */
static struct chunk_item remark(const struct draft *draft, Wire__Kind kind, const char *name)
{
	struct chunk_item item = { .event = WIRE__EVENT__INIT,
				   .pid = draft->origin.pid,
				   .name = name };

	item.event.kind = kind;
	item.event.start_ns = (int64_t)draft->origin.start_ns;
	return item;
}

static int add_origin(struct converter *c)
{
	struct chunk_item item =
		remark(c->draft, WIRE__KIND__KIND_IMPORTED, basename(c->draft->path));

	item.event.number = c->draft->origin.claimed;
	item.event.correlation = c->draft->origin.digest;
	return chunker__add(c->chunker, &item) ?: chunker__flush(c->chunker, false);
}

static int add_device(struct converter *c, json_t *properties)
{
	static const char *const versions[] = { "cupti_version", "cuda_runtime_version",
						"cuda_driver_version" };
	struct chunk_item item = remark(c->draft, WIRE__KIND__KIND_DEVICE_PROPERTIES, NULL);
	json_t *detail = json_pack("{sO}", "properties", properties);
	char *text;
	int err;

	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		const struct draft_member *member =
			table__find(&c->draft->members, versions[i], strlen(versions[i]));

		if (member)
			json_object_set_new(detail, versions[i],
					    json_integer(slice__integer(SLICE(member->text), 0)));
	}
	item.detail = text = json_dumps(detail, JSON_COMPACT);
	item.event.device = (uint32_t)json_integer_value(json_object_get(properties, "id"));
	err = text ? chunker__add(c->chunker, &item) : -ENOMEM;
	free(text);
	json_decref(detail);
	return err;
}

static int add_member(struct converter *c, const struct draft_member *member)
{
	struct chunk_item item = remark(c->draft, WIRE__KIND__KIND_METADATA, table__key(member));
	json_t *devices, *properties;
	int err = 0;
	size_t i;

	if (strcmp(item.name, "deviceProperties") != 0) {
		item.detail = member->text;
		item.event.number = member->is_json;
		return chunker__add(c->chunker, &item);
	}
	devices = json_loads(member->text, 0, NULL);
	json_array_foreach(devices, i, properties)
		err = err ?: add_device(c, properties);
	json_decref(devices);
	return err;
}

static int add_header(struct converter *c, const char *warning)
{
	const struct draft *draft = c->draft;
	struct chunk_item window = remark(draft, WIRE__KIND__KIND_GPU_WINDOW, NULL);
	struct chunk_item sentence = remark(draft, WIRE__KIND__KIND_WARNING, warning);
	int err = add_origin(c);

	window.event.duration_ns = draft->origin.end_ns - draft->origin.start_ns;
	window.event.number = WIRE__GPU_DETAIL__GPU_DETAIL_DEVICE;
	if (!err && draft->kernels)
		err = chunker__add(c->chunker, &window);
	if (!err && warning)
		err = chunker__add(c->chunker, &sentence);
	table__each(struct draft_member, member, &draft->members)
		err = err ?: add_member(c, member);
	return err;
}

/* Adds the collective that the event in `item` carried out. */
static int add_transfer(struct converter *c, struct chunk_item item, const struct launch *launch)
{
	bool on_device = item.event.kind == WIRE__KIND__KIND_KERNEL;
	struct transfer transfer = transfer__begin(on_device ? "nccl" : "gloo",
						   c->draft->one_group ? c->draft->world_size : 0);
	char text[COLLECTIVE_DETAIL_BYTES];
	const char *name, *detail;

	/* A kernel's own name says least: SendRecv also runs all-to-all. */
	transfer__learn(&transfer, NULL, item.detail);
	if (launches__range(c->launches, launch, &name, &detail))
		transfer__learn(&transfer, name, detail);
	transfer__learn(&transfer, item.name, "");
	transfer.operation = transfer.operation ?: "Group";
	collective_detail__write(&transfer.detail, text);
	item.event.kind = on_device ? WIRE__KIND__KIND_TRANSFER : WIRE__KIND__KIND_COLLECTIVE;
	item.event.number = transfer.sequence;
	item.event.bytes = transfer__bytes(&transfer);
	item.event.shared_bytes = item.event.registers = 0;
	item.name = transfer.operation;
	item.detail = text;
	item.grid = item.block = NULL;
	return chunker__add(c->chunker, &item);
}

static struct chunk_item describe(const struct converter *c, const struct kineto_record *record)
{
	struct chunk_item item = {
		.event = WIRE__EVENT__INIT,
		.pid = record->on_host ? record->pid : c->draft->origin.pid,
		.tid = record->tid,
		.grid = record->grid,
		.block = record->block,
	};

	item.event.kind = record->kind;
	item.event.start_ns = record->start_ns;
	item.event.duration_ns = record->duration_ns;
	item.event.number = record->number;
	item.event.correlation = record->correlation;
	item.event.device = record->device;
	item.event.context = record->context;
	item.event.stream = record->stream;
	item.event.shared_bytes = record->shared_bytes;
	item.event.registers = record->registers;
	item.event.bytes = record->bytes;
	item.event.graph = record->graph;
	return item;
}

static int add_event(void *context, const struct kineto_record *record, const char *name,
		     const char *detail)
{
	struct converter *c = context;
	const struct launch *launch = launches__find(c->launches, record->correlation);
	struct chunk_item item = describe(c, record);
	bool is_collective = false;
	int err;

	item.name = name;
	item.detail = detail;
	switch (record->kind) {
	case WIRE__KIND__KIND_OPERATOR:
		item.call = launches__own_stack(c->launches, record, name, detail);
		is_collective = !strncmp(name, GLOO_PREFIX, strlen(GLOO_PREFIX));
		break;
	case WIRE__KIND__KIND_LAUNCH:
		if (launch && launch__is(launch, record))
			item.call = launch->call;
		else if (launch || !strstr(name, "Launch"))
			item.event.kind = WIRE__KIND__KIND_OPERATOR;
		else
			item.event.number = 1; /* the profiler stopped before its kernel ran */
		break;
	case WIRE__KIND__KIND_KERNEL:
	case WIRE__KIND__KIND_COPY:
	case WIRE__KIND__KIND_MEMSET:
		is_collective =
			record->kind == WIRE__KIND__KIND_KERNEL && collective__is_kernel(name);
		if (launch) {
			item.pid = launch->pid;
			item.tid = launch->tid;
			item.call = launch->call;
		}
		break;
	default:
		break;
	}
	err = chunker__add(c->chunker, &item);
	return err || !is_collective ? err : add_transfer(c, item, launch);
}

int draft__convert(const struct draft *draft, const char *job, const char *warning, chunk_sink sink,
		   void *context)
{
	struct converter c = { draft, NULL, chunker__open(job, draft, sink, context) };
	int err = c.chunker ? launches__load(draft, &c.launches) : -ENOMEM;

	err = err ?: add_header(&c, warning);
	err = err ?: draft__each(draft, add_event, &c);
	err = err ?: chunker__flush(c.chunker, true);
	chunker__free(c.chunker);
	launches__free(c.launches);
	return err;
}
