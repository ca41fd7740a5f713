/* fleet.c - plays nodes of 8 ranks into Kafka or straight into a store, and prints what it sent. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "collector/store/sql.h"
#include "collector/store/writer.h"
#include "collector/upkeep/summaries.h"
#include "common/clock.h"
#include "common/kafka.h"
#include "common/log.h"
#include "common/macros.h"
#include "common/request.h"
#include "tests/load/stencil.h"

#define WINDOW_NS (10 * NS_PER_S)
#define NAME_BYTES 32
#define POLL_MS 100
#define PATIENCE_MS 600000

struct fleet {
	const char *recording_dir, *data_dir, *database;
	struct kafka_options kafka;
	int64_t nodes, job_nodes, windows, run;
	uint64_t from_ns, every_ns;
	bool await_summaries, hasten, roll_up;

	struct recording *recording;
	struct stencil stencils[RECORDING_WINDOWS];
	struct store *store;
	rd_kafka_t *producer;
	uint64_t messages, bytes, samples, undelivered;
};

#define FIELD(name) offsetof(struct fleet, name)
static const struct option_row rows[] = {
	{ "recording", OPTION_STRING, FIELD(recording_dir), "DIR", .help = "A real agent's store" },
	{ "data", OPTION_STRING, FIELD(data_dir), "DIR", .help = "The store, without --brokers" },
	{ "database", OPTION_STRING, FIELD(database), "URL", .help = "The same, in PostgreSQL" },
	{ "nodes", OPTION_INTEGER, FIELD(nodes), "N", "8", "Nodes", .min = 1, .max = 100000 },
	{ "job-nodes", OPTION_INTEGER, FIELD(job_nodes), "N", "8",
	  "Nodes in each of job0, job1, ...", .min = 1, .max = 100000 },
	{ "windows", OPTION_INTEGER, FIELD(windows), "N", "0", "Windows from each node",
	  .max = 100000 },
	{ "from", OPTION_TIME, FIELD(from_ns), "TIME", "-10s", .help = "In the first window" },
	{ "every", OPTION_DURATION, FIELD(every_ns), "TIME", "0",
	  .help = "Between windows: 10s is real time, and 0 flat out" },
	{ "run", OPTION_INTEGER, FIELD(run), "N", "1", "The agents' run", .min = 1,
	  .max = INT32_MAX },
	{ "await-summaries", OPTION_FLAG, FIELD(await_summaries),
	  .help = "Wait until a collector has summed every slot that has ended" },
	{ "hasten", OPTION_FLAG, FIELD(hasten), .help = "Have it sum those that have not, too" },
	{ "roll-up", OPTION_FLAG, FIELD(roll_up), .help = "Roll up every slot that is summed" },
	{ 0 },
};

static void count_failure(UNUSED rd_kafka_t *producer, const rd_kafka_message_t *message,
			  void *fleet)
{
	((struct fleet *)fleet)->undelivered += message->err != 0;
}

static int start_producer(struct fleet *f)
{
	static const char *const defaults[] = { "enable.idempotence=true",
						"queue.buffering.max.kbytes=65536", NULL };
	rd_kafka_conf_t *conf;
	int err = kafka__configure(&f->kafka, defaults, &conf);

	if (err)
		return err;
	rd_kafka_conf_set_opaque(conf, f);
	rd_kafka_conf_set_dr_msg_cb(conf, count_failure);
	return kafka__start(RD_KAFKA_PRODUCER, conf, &f->producer);
}

static int produce(struct fleet *f, enum topic topic, const char *key, void *data, size_t bytes)
{
	rd_kafka_resp_err_t err = RD_KAFKA_RESP_ERR__QUEUE_FULL;
	char name[KAFKA_TOPIC_BYTES];

	kafka__topic_name(&f->kafka, topic, name);
	for (int ms = 0; err == RD_KAFKA_RESP_ERR__QUEUE_FULL && ms < PATIENCE_MS; ms += POLL_MS) {
		err = rd_kafka_producev(f->producer, RD_KAFKA_V_TOPIC(name),
					RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
					RD_KAFKA_V_KEY(key, strlen(key)),
					RD_KAFKA_V_VALUE(data, bytes), RD_KAFKA_V_END);
		rd_kafka_poll(f->producer, err ? POLL_MS : 0);
	}
	return err ? -EIO : 0;
}

static int send_heartbeat(struct fleet *f, const Wire__Batch *window, int32_t first_rank)
{
	json_t *beat = recording__heartbeat(f->recording), *ranks = json_array();
	char *text;
	int err;

	for (int32_t i = 0; i < RANKS_PER_NODE; i++)
		json_array_append_new(ranks, json_integer(first_rank + i));
	json_object_update_new(
		beat, json_pack("{ss so sI so s{so} sb}", "node", window->node, "agent_run",
				json_sprintf("%" PRIx64, window->agent_run), "serial",
				(json_int_t)window->sequence, "time", request__time(window->end_ns),
				"jobs", window->job, ranks, "leaving", false));
	text = json_dumps(beat, JSON_COMPACT);
	err = text ? produce(f, TOPIC_STATUS, window->node, text, strlen(text)) : -ENOMEM;
	free(text);
	return err;
}

static int send_copy(struct fleet *f, const struct stencil *stencil)
{
	const Wire__Batch *window = stencil->window;
	char key[2 * NAME_BYTES];
	uint8_t *data;
	size_t bytes;
	int err = stencil__copy(stencil, &data, &bytes);

	if (err)
		return err;
	snprintf(key, sizeof(key), "%s/%s", window->job, window->node);
	err = f->producer ? produce(f, TOPIC_PROFILES, key, data, bytes)
			  : store__add(f->store, window, data, bytes);
	free(data);
	f->messages++;
	f->bytes += bytes;
	f->samples += stencil->samples;
	return err;
}

static int send_window(struct fleet *f, int64_t node, uint64_t number)
{
	uint64_t start_ns = f->from_ns + number * WINDOW_NS;
	struct stencil stencil =
		f->stencils[(start_ns / WINDOW_NS + (uint64_t)node) % RECORDING_WINDOWS];
	int32_t first_rank = (int32_t)(node % f->job_nodes * RANKS_PER_NODE);
	int64_t job_nodes = MIN(f->job_nodes, f->nodes - node / f->job_nodes * f->job_nodes);
	char node_name[NAME_BYTES], job_name[NAME_BYTES];
	Wire__Batch window = *stencil.window;

	snprintf(node_name, sizeof(node_name), "node%" PRId64, node);
	snprintf(job_name, sizeof(job_name), "job%" PRId64, node / f->job_nodes);
	stencil.window = &window;
	window.node = node_name;
	window.job = job_name;
	window.agent_run = (uint64_t)f->run;
	window.sequence = number + 1;
	window.start_ns = start_ns;
	window.end_ns = start_ns + WINDOW_NS;
	for (size_t i = 0; i < window.n_processes; i++) {
		window.processes[i]->rank =
			first_rank + (int32_t)(window.processes[i]->pid - FIRST_PID);
		window.processes[i]->world_size = (uint32_t)job_nodes * RANKS_PER_NODE;
	}
	return send_copy(f, &stencil) ?: f->producer ? send_heartbeat(f, &window, first_rank) : 0;
}

static int play(struct fleet *f)
{
	int err = recording__load(f->recording_dir, &f->recording);
	uint64_t began_ns;

	for (size_t i = 0; i < RECORDING_WINDOWS && !err; i++)
		err = stencil__init(&f->stencils[i], f->recording, i);
	f->from_ns -= f->from_ns % WINDOW_NS;
	began_ns = clock__monotonic_ns();
	for (uint64_t number = 0; number < (uint64_t)f->windows && !err; number++) {
		while (clock__monotonic_ns() < began_ns + number * f->every_ns)
			usleep(POLL_MS * 1000);
		err = f->store ? store__begin(f->store) : 0;
		for (int64_t node = 0; node < f->nodes && !err; node++)
			err = send_window(f, node, number);
		err = f->store ? store__end(f->store, err) : err;
	}
	if (!err && f->producer && (rd_kafka_flush(f->producer, PATIENCE_MS) || f->undelivered))
		err = -EIO;
	printf("{\"messages\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"samples\": %" PRIu64 "}\n",
	       f->messages, f->bytes, f->samples);
	return err;
}

/* The short slots go first, as they do in their own time. */
static int await_summaries(struct fleet *f)
{
	uint64_t ended_ns = f->hasten ? UINT64_MAX : clock__unix_ns();
	int64_t left = 1;
	int err = sql__execute(
		f->store,
		"UPDATE slots SET due_ns = length_ns WHERE due_ns > 0 AND start_ns + length_ns < ?",
		"u", ended_ns);

	for (int ms = 0; left && !err && ms < PATIENCE_MS; ms += POLL_MS) {
		usleep(POLL_MS * 1000);
		err = sql__integer(
			f->store, &left,
			"SELECT count(*) FROM slots WHERE due_ns > 0 AND start_ns + length_ns < ?",
			"u", ended_ns);
	}
	return err ?: left ? -ETIMEDOUT : 0;
}

/* A collector would do this hours later. */
static int roll_up(struct fleet *f)
{
	int result = 1;

	while (result > 0)
		result = summaries__roll_up(f->store, INT64_MAX);
	return result;
}

int main(int argc, char **argv)
{
	struct fleet f = { .data_dir = "." };
	const struct option_group groups[] = { { rows, &f },
					       { kafka_option_rows, &f.kafka },
					       { 0 } };
	const struct option_command command = { .name = "fleet",
						.arguments = "[OPTIONS]",
						.summary = "Plays a fleet of agents.",
						.groups = groups };
	int status, err;

	if (!options__parse(&command, argc, argv, &status))
		return status;
	err = f.kafka.brokers ? start_producer(&f)
			      : store__connect(f.data_dir, f.database, STORE_WRITE, &f.store);
	if (!err && f.windows)
		err = f.recording_dir ? play(&f) : -EINVAL;
	if (!err && f.await_summaries)
		err = f.store ? await_summaries(&f) : -EINVAL;
	if (!err && f.roll_up)
		err = f.store ? roll_up(&f) : -EINVAL;
	if (err)
		log_error("cannot play the fleet: %s", strerror(-err));
	if (f.producer)
		rd_kafka_destroy(f.producer);
	store__free(f.store);
	for (size_t i = 0; i < RECORDING_WINDOWS; i++)
		stencil__clear(&f.stencils[i]);
	recording__free(f.recording);
	vector__free(&f.kafka.settings);
	return err != 0;
}
