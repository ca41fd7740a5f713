/* main.c - lockstep-collector: wires a source of messages, the store and the HTTP server. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "collector/client/client.h"
#include "collector/coordination/coordinator.h"
#include "collector/http/server.h"
#include "collector/ingest/kafka_source.h"
#include "collector/ingest/spool_source.h"
#include "collector/metrics/meter.h"
#include "collector/monitor/monitor.h"
#include "collector/store/directory.h"

#include "collector/upkeep/upkeep.h"
#include "common/clock.h"
#include "common/heap.h"
#include "common/log.h"

#define RETRY_MS 2000
#define LOCK_WAIT_NS (2 * NS_PER_S) /* for a predecessor that is just ending */
#define FAREWELL_S 2

struct settings {
	struct api_services services;
	struct kafka_source_options source;
	struct server_options server;
	struct coordinator_options coordinator;
	struct upkeep_options upkeep;
	struct health_options health;
	struct meter meter;
	struct monitor_options monitor;
	int64_t ready_fd;
	enum log_level log_level;
};

struct collector {
	struct settings settings;
	int signal_fd, lock_fd;
	struct ingest ingest;
	struct ingest_counters counters;
	struct health *health;
	struct coordinator *coordinator;
	struct source *source;
	struct server *server;
	struct upkeep *upkeep;
	struct monitor *monitor;
	struct monitor_counters monitor_counters;
};

#define FIELD(name) offsetof(struct settings, name)
static const struct option_row rows[] = {
	{ "data", OPTION_STRING, FIELD(services.data_dir), "DIR",
	  .help = "Keep the store here (default $LOCKSTEP_DATA or lockstep-data)" },
	{ "database", OPTION_STRING, FIELD(services.database), "URL",
	  .help = "Keep the store in this PostgreSQL database, which collectors can share" },
	{ "listen", OPTION_STRING, FIELD(server.listen), "HOST:PORT", "127.0.0.1:7465",
	  .help = "Serve HTTP here; port 0 picks a free one" },
	{ "tokens", OPTION_STRING, FIELD(server.tokens_file), "FILE",
	  .help = "Require these tokens; needed on any address but loopback" },
	{ "tls-cert", OPTION_STRING, FIELD(server.tls_cert), "FILE",
	  .help = "Serve HTTPS with this PEM certificate chain" },
	{ "tls-key", OPTION_STRING, FIELD(server.tls_key), "FILE",
	  .help = "The certificate's private key" },
	{ "request-timeout", OPTION_DURATION, FIELD(server.request_timeout_ns), "TIME", "10s",
	  "Hang up if a request takes longer to arrive", .min = NS_PER_S / 10,
	  .max = 100 * NS_PER_S },
	{ "answer-timeout", OPTION_DURATION, FIELD(coordinator.patience_ns), "TIME", "10s",
	  "Close a capture as partial when a node is this late", .min = NS_PER_S / 10,
	  .max = 3600 * NS_PER_S },
	{ "group", OPTION_STRING, FIELD(source.group), "NAME",
	  .help = "Kafka consumer group (default PREFIX-collector)" },
	{ "partitions", OPTION_INTEGER, FIELD(source.partitions), "N", "8",
	  "Partitions of the topics that it creates", .min = 1, .max = 10000 },
	{ "ready-fd", OPTION_INTEGER, FIELD(ready_fd), "N",
	  .help = "Write a byte to this descriptor and close it once serving", .max = INT_MAX },
	{ "log-level", OPTION_CHOICE, FIELD(log_level), NULL, "info", "How much to log",
	  .choices = log_level_names },
	{ 0 },
};

static volatile sig_atomic_t exit_status;

static bool parse_settings(struct settings *settings, int argc, char **argv, int *status)
{
	const struct option_group groups[] = { { rows, settings },
					       { upkeep_option_rows, &settings->upkeep },
					       { monitor_option_rows, &settings->monitor },
					       { kafka_option_rows, &settings->source.kafka },
					       { health_option_rows, &settings->health },
					       { meter_option_rows, &settings->meter },
					       { 0 } };
	const struct option_command command = {
		.name = "lockstep-collector",
		.arguments = "[OPTIONS]",
		.summary = "Stores what agents send, merged by job, and serves it over HTTP.\n"
			   "Without --brokers it reads the spool in its data directory.",
		.groups = groups,
		.variable_prefix = "LOCKSTEP_COLLECTOR_",
	};

	settings->ready_fd = -1;
	settings->upkeep.roll_up_after_ns = UPKEEP_UNSET;
	if (!options__parse(&command, argc, argv, status))
		return false;
	log__set_level(settings->log_level);
	settings->services.data_dir = client__data_dir(settings->services.data_dir);
	if (settings->services.database && !*settings->services.database)
		settings->services.database = NULL;
	settings->server.services = &settings->services;
	settings->coordinator.data_dir = settings->services.data_dir;
	settings->coordinator.kafka = &settings->source.kafka;
	settings->server.route = api__route;
	*status = EXIT_USAGE;
	return !upkeep_options__settle(&settings->upkeep, settings->source.kafka.brokers) &&
	       !kafka__check_options(&settings->source.kafka);
}

/* Comes before any thread, since threads inherit the mask. */
static int catch_signals(struct collector *c)
{
	sigset_t stop;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigaddset(&stop, SIGINT);
	sigprocmask(SIG_SETMASK, &stop, NULL);
	c->signal_fd = signalfd(-1, &stop, SFD_CLOEXEC);
	return c->signal_fd < 0 ? -errno : 0;
}

static int claim_directory(struct collector *c, const char *dir)
{
	int err = directory__create(dir);

	if (err)
		return err;
	c->lock_fd = directory__lock(dir, "collector.lock", LOCK_WAIT_NS);
	if (c->lock_fd == -EBUSY)
		log_error("another collector is using %s; stop it, or use another --data directory",
			  dir);
	return c->lock_fd < 0 ? c->lock_fd : directory__publish_url(dir, NULL);
}

/* Stores all that waits in the local spool. Kafka keeps its messages for the next start. */
static int drain(struct collector *c)
{
	int result = !c->settings.source.kafka.brokers;

	while (result > 0)
		result = c->source->pump(c->source);
	return result;
}

static int start_metrics(struct collector *c)
{
	struct settings *settings = &c->settings;

	settings->meter.services = &settings->services;
	settings->meter.counters = c->ingest.counters = &c->counters;
	settings->meter.monitor = &c->monitor_counters;
	settings->health.write_metrics = meter__write;
	settings->health.context = &settings->meter;
	return health__start(&settings->health, &c->health);
}

/* A broker or a store that fails shows in the metrics, and leaves the collector ready. */
static void note_turn(struct collector *c, int result)
{
	c->counters.failing = result < 0;
	if (!result) {
		c->counters.lag_ns = 0;
		monitor__note_caught_up(c->monitor);
	}
	health__beat(c->health, NULL);
}

static int start(struct collector *c)
{
	const struct settings *settings = &c->settings;
	const char *dir = settings->services.data_dir;
	int err = catch_signals(c);

	err = err ?: claim_directory(c, dir) ?: start_metrics(c);
	err = err
		      ?: store__connect(dir, settings->services.database, STORE_WRITE,
					&c->ingest.store);
	err = err ?: coordinator__new(&settings->coordinator, &c->ingest, &c->coordinator);
	err = err ?: server__start(&settings->server, &c->server);
	if (err)
		return err;
	if (settings->source.kafka.brokers)
		err = kafka_source__open(&settings->source, &c->ingest, &c->source);
	else
		err = spool_source__open(dir, &c->ingest, &c->source);
	err = err ?: drain(c);
	err = err ?: upkeep__start(&settings->upkeep, dir, settings->services.database, &c->upkeep);
	if (!err)
		err = monitor__start(&settings->monitor, &settings->services, &c->monitor_counters,
				     &c->monitor);
	err = err ?: directory__publish_url(dir, server__url(c->server));
	if (err)
		return err;
	log_info("serving %s at %s",
		 settings->services.database ? store__name(c->ingest.store) : dir,
		 server__url(c->server));
	if (settings->ready_fd >= 0) {
		if (write((int)settings->ready_fd, "\n", 1) < 0)
			log_warn("cannot write to --ready-fd: %s", strerror(errno));
		close((int)settings->ready_fd);
	}
	return 0;
}

static int serve(struct collector *c)
{
	struct pollfd fds[] = { { c->signal_fd, POLLIN, 0 },
				{ c->source->fd, POLLIN, 0 },
				{ coordinator__fd(c->coordinator), POLLIN, 0 } };

	while (!fds[0].revents) {
		int result = c->source->pump(c->source);

		if (result == -ENOTRECOVERABLE)
			return result;
		note_turn(c, result);
		server__tick(c->server);
		if (result >= 0) {
			int idle_ms = coordinator__tick(c->coordinator, !result);

			poll(fds, ARRAY_SIZE(fds), result ? 0 : idle_ms);
			continue;
		}
		log_warn_limited(
			"cannot store messages (%s); they wait, and the collector keeps trying",
			strerror(-result));
		poll(fds, 1, RETRY_MS);
	}
	return drain(c);
}

static void leave_now(UNUSED int signal_number)
{
	_exit(exit_status);
}

static void stop(struct collector *c)
{
	bool drained = !exit_status && !c->settings.source.kafka.brokers;

	if (c->lock_fd >= 0)
		directory__publish_url(c->settings.services.data_dir, NULL);
	store__free(c->ingest.store);
	/* The data is safe. A broker that hangs, or a long export, is not worth waiting for. */
	signal(SIGALRM, leave_now);
	alarm(MONITOR_STOP_S + (drained ? MONITOR_LAST_PASS_S : 0));
	monitor__stop(c->monitor, drained);
	alarm(FAREWELL_S);

	coordinator__free(c->coordinator);
	if (c->source)
		c->source->close(c->source);
	server__free(c->server);
	upkeep__free(c->upkeep);
	health__free(c->health);
}

int main(int argc, char **argv)
{
	struct collector c = { .lock_fd = -1 };
	int status, err;

	heap__keep_freed_buffers();
	if (parse_settings(&c.settings, argc, argv, &status)) {
		err = start(&c) ?: serve(&c);
		status = err == -EINVAL ? EXIT_USAGE : err != 0;
		exit_status = status;
		stop(&c);
	}
	vector__free(&c.settings.source.kafka.settings);
	return status;
}
