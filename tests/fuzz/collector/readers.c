#include "tests/fuzz/collector/readers.h"

#include <string.h>
#include <sys/stat.h>

#include "collector/api/api.h"
#include "common/clock.h"
#include "tests/fuzz/fuzz.h"

#define MAX_PARAMETERS 16
#define LAST_KIND 45

const char *const readers__urls[] = {
	"jobs",
	"job?job=job",
	"profile?job=job&format=text&by=function&limit=0.5",
	"profile?job=job&type=gpu&format=svg&python-only=true",
	"profile?job=job&type=offcpu&format=pprof&rank=0&from=1700000000&to=-5m",
	"profile?job=job&type=launch&format=pstats&capture=c",
	"profile?job=job&type=sync&format=collapsed&action=name&node=node0",
	"diff?job=job&rank=0&vs-rank=1",
	"devices?job=job",
	"trace?job=job",
	"trace?job=job&format=perfetto",
	"trace/ranks?job=job",
	"trace/summary?job=job",
	"stacks?job=job",
	"report?job=job&top=3",
	"report?job=job&format=text",
	"report?job=job&always-on=true",
	"findings?job=job&open=true&limit=5",
	"fleet?period=60s&ended=5",
	"series?job=job&rows=2&columns=3&first-rank=0&last-rank=9",
	"flame?job=job&rank=0&vs-peers=true&max-nodes=1000",
	"timeline?job=job&capture=c&ranks=0-1&host=true&from-ns=0&to-ns=90000&max-slices=1000",
	"captures",
	"capture?id=c",
	"mode?id=c",
	"nodes",
	NULL,
};

struct store *readers__new_store(const char *name)
{
	struct store *store;

	mkdir(fuzz__path(name), 0700);
	require(!store__open(fuzz__path(name), STORE_WRITE, &store));
	return store;
}

struct batch *readers__sample(const char *capture, int32_t rank)
{
	static const char frames[] = "main;step (/a.py:7);unk_libm.so@0x10;[GIL wait];schedule_[k]";
	struct batch *batch =
		batch__new((struct batch_header){ .sequence = 1 + rank + (capture ? 8 : 0),
						  .capture = capture,
						  .chunk = rank,
						  .last = true });
	uint32_t thread = batch__thread(
		batch, (struct batch_thread){ 7 + rank, 7 + rank, rank, 2, false, NULL });
	uint32_t name = batch__string(batch, "AllReduce");
	uint32_t detail = batch__string(
		batch, "{\"communicator\":\"a\",\"rank\":0,\"size\":2,\"cat\":\"x\",\"args\":{}}");

	for (int kind = 0; kind <= LAST_KIND; kind++) {
		if (!protobuf_c_enum_descriptor_get_value(&wire__kind__descriptor, kind))
			continue;
		if (capture && kind != WIRE__KIND__KIND_THREAD) {
			Wire__Event *event =
				batch__event(batch, kind, thread, frames, kind * 1000L, 500);

			event->name = name;
			event->detail = detail;
			event->correlation = event->stream = event->bytes = event->number = 1;
		} else if (!capture) {
			Wire__Total *total = batch__total(batch, kind, thread, frames, 3);

			total->name = name;
			total->detail = detail;
		}
	}
	batch__loss(batch, "samples_dropped", 1);
	return batch;
}

static void answer(struct api_call *call)
{
	const struct api_route *route = api__route(call, "GET");
	char *reply = NULL;
	size_t bytes;
	json_t *json;
	int err;

	if (!route)
		return;
	call->out = open_memstream(&reply, &bytes);
	err = route->handler(call);
	require(!fclose(call->out));
	if (!err && !strcmp(call->content_type, "application/json")) {
		json = json_loadb(reply, bytes, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
		require(json);
		json_decref(json);
	}
	free(reply);
}

void readers__get(struct store *store, char *url)
{
	struct api_parameter parameters[MAX_PARAMETERS + 1] = { 0 };
	char path[64];
	struct api_call call = { .request = &(struct api_request){ path, parameters, NULL, 0 },
				 .services = &(
					 struct api_services){ .data_dir = getenv("FUZZ_FOLDER") },
				 .store = store,
				 .content_type = "application/json",
				 .status = API_OK };

	snprintf(path, sizeof(path), "/api/v1/%s", strsep(&url, "?"));
	for (size_t i = 0; i < MAX_PARAMETERS && url; i++) {
		char *value = strsep(&url, "&");

		parameters[i].name = strsep(&value, "=");
		parameters[i].value = value;
	}
	answer(&call);
	api_call__clear(&call);
}

void readers__get_some(struct store *store, size_t choice)
{
	for (size_t i = choice % 3; i < ARRAY_SIZE(readers__urls) - 1; i += 3) {
		char *url = strdup(readers__urls[i]);

		readers__get(store, url);
		free(url);
	}
}
