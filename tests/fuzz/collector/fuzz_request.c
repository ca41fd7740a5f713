/* The control and status topics, and the files of settings that users type. */
#include <errno.h>

#include "collector/cli/capture/kineto_config.h"
#include "collector/cli/watch/profiler_config.h"
#include "collector/coordination/coordinator.h"
#include "common/request.h"
#include "common/text_file.h"
#include "tests/fuzz/collector/readers.h"
#include "tests/fuzz/fuzz.h"

#define NOW_NS BATCH_START_NS
#define REQUEST                                                                                    \
	"{\"version\":1,\"id\":\"c\",\"job\":\"job\",\"ranks\":[0,1],\"steps\":3,\"round_up\":10," \
	"\"wait\":\"2s\",\"labels\":{\"a\":\"b\"},\"max_size\":\"1M\",\"sent\":\"2026-01-31T12:"   \
	"00:00Z\"}"
#define STATUS                                                                                     \
	"{\"version\":1,\"node\":\"n\",\"time\":\"2026-01-31T12:00:00Z\",\"agent_run\":\"1\","     \
	"\"serial\":1,"

static struct ingest ingest;

static void ignore(UNUSED enum log_level level, UNUSED const char *text)
{
}

static void take_json(enum topic topic, struct input input)
{
	char captures[] = "captures", capture[] = "capture?id=c", nodes[] = "nodes";

	require(!store__begin(ingest.store));
	require(!ingest__take(&ingest, &(struct ingest_message){ topic, "fuzz", input.data,
								 input.bytes, NOW_NS }));
	readers__get(ingest.store, captures);
	readers__get(ingest.store, capture);
	readers__get(ingest.store, nodes);
	store__rollback(ingest.store);
}

static void read_request(struct input input)
{
	struct request_error error;
	struct request *request = request__parse(input.data, input.bytes, NOW_NS, &error);

	if (!request)
		return;
	require(request__first_step(request, 9) > 9);
	request__names_labels(request, "\na=b\n");
	request__free(request);
	take_json(TOPIC_CONTROL, input);
}

static void read_status(struct input input)
{
	take_json(TOPIC_STATUS, input);
}

static void read_settings(struct input input)
{
	const struct complaints complaints = { "file", ignore };
	struct kineto_config kineto = { 0 };
	struct profiler_config profiler;
	char *text;

	if (text_file__decode(input.data, input.bytes, &text))
		return;
	if (!profiler_config__parse(text, &complaints, &profiler))
		json_decref(profiler.request);
	kineto_config__parse(text, NOW_NS, &complaints, &kineto);
	kineto_config__clear(&kineto);
	free(text);
}

static void (*const readers[])(struct input input) = { read_request, read_status, read_settings };

void target__start(void)
{
	static const struct kafka_options no_kafka;
	static struct coordinator_options options = { .kafka = &no_kafka, .patience_ns = NS_PER_S };
	static struct coordinator *coordinator;

	ingest.store = readers__new_store("store");
	options.data_dir = getenv("FUZZ_FOLDER");
	require(!coordinator__new(&options, &ingest, &coordinator));
	fuzz__seed_text(0, REQUEST);
	fuzz__seed_text(1, STATUS "\"type\":\"heartbeat\",\"gpu\":true,\"jobs\":{\"job\":[0,1]}}");
	fuzz__seed_text(1, STATUS "\"type\":\"mode\",\"id\":\"c\",\"mode\":\"off\",\"matched\":1}");
	fuzz__seed_text(
		1, STATUS
		"\"type\":\"capture\",\"id\":\"c\",\"state\":\"done\",\"chunks\":1,\"processes\":"
		"[{\"pid\":1,\"job\":\"job\",\"rank\":0,\"step\":4}],\"request\":" REQUEST "}");
	fuzz__seed_text(2, profiler_config_template);
	fuzz__seed_text(2, "ACTIVITIES_DURATION_MSECS=500 # "
			   "a\nACTIVITIES_ITERATIONS=3\nPROFILE_START_TIME=1700000009000\n"
			   "ACTIVITY_TYPES=kernel,cpu_op\nACTIVITIES_LOG_FILE=/"
			   "a.json\nPROFILE_WITH_STACK=true\n");
}

void target__run(struct input input)
{
	uint8_t choice = input__byte(&input);

	readers[choice % ARRAY_SIZE(readers)](input);
}
