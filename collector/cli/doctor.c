/* doctor.c - `lockstep doctor`: the agent's report on this machine, then what lies beyond it. */
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/cli/commands.h"
#include "collector/cli/programs.h"
#include "collector/client/client.h"
#include "common/clock.h"
#include "common/kafka.h"
#include "common/log.h"
#include "common/utf8.h"

enum verdict {
	VERDICT_OK,
	VERDICT_WARNING,
	VERDICT_MISSING,
};

struct doctor {
	struct client_options source;
	struct kafka_options kafka;
	uint64_t timeout_ns;
};

static const struct option_row rows[] = {
	{ "timeout", OPTION_DURATION, offsetof(struct doctor, timeout_ns), "TIME", "10s",
	  "How long to wait for the brokers", .min = NS_PER_MS, .max = 3600 * NS_PER_S },
	{ 0 },
};

/* Prints a line in the columns of the agent's report. Returns whether lockstep can work. */
PRINTF(4)
static bool report(enum verdict verdict, const char *subject, const char *remedy,
		   const char *format, ...)
{
	static const char *const words[] = { "ok", "warning", "missing" };
	char text[PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	utf8__make_printable(text);
	printf("%-8s %-12s %s\n", words[verdict], subject, text);
	if (remedy)
		printf("%-21s fix: %s\n", "", remedy);
	fflush(stdout);
	return verdict != VERDICT_MISSING;
}

static bool check_machine(void)
{
	char path[PATH_MAX];
	int status, err;
	pid_t pid;

	if (programs__find_ours("lockstep-agent", path))
		return false;
	signal(SIGCHLD, SIG_DFL);
	err = posix_spawn(&pid, path, NULL, NULL, (char *[]){ path, "--check", NULL }, environ);
	if (err)
		return report(VERDICT_MISSING, "agent", "install it again", "cannot run %s: %s",
			      path, strerror(err));
	return waitpid(pid, &status, 0) == pid && WIFEXITED(status) && !WEXITSTATUS(status);
}

static bool check_installation(void)
{
	char path[PATH_MAX];

	if (programs__find_library(path))
		report(VERDICT_WARNING, "library",
		       "put it in ../lib from lockstep, or name it in CUDA_INJECTION64_PATH",
		       "liblockstep.so was not found, so `run` has no device times");
	else
		report(VERDICT_OK, "library", NULL, "%s", path);
	return !programs__find_ours("lockstep-collector", path);
}

static void check_topic(const struct kafka_options *options, const rd_kafka_metadata_t *cluster,
			enum topic topic)
{
	const rd_kafka_metadata_topic_t *found = NULL;
	char name[KAFKA_TOPIC_BYTES];

	kafka__topic_name(options, topic, name);
	for (int i = 0; i < cluster->topic_cnt; i++)
		if (!strcmp(cluster->topics[i].topic, name))
			found = &cluster->topics[i];
	if (!found)
		report(VERDICT_WARNING, "topic",
		       "start lockstep-collector with these brokers, which creates it",
		       "%s does not exist, or this user may not see it", name);
	else if (topic == TOPIC_CONTROL && found->partition_cnt != 1)
		report(VERDICT_WARNING, "topic", "delete it, and restart lockstep-collector",
		       "%s has %d partitions, and must have one", name, found->partition_cnt);
	else
		report(VERDICT_OK, "topic", NULL, "%s", name);
}

static bool check_brokers(const struct doctor *doctor)
{
	const rd_kafka_metadata_t *cluster;
	rd_kafka_resp_err_t err;
	rd_kafka_conf_t *conf;
	rd_kafka_t *kafka;

	if (kafka__configure(&doctor->kafka, (const char *const[]){ NULL }, &conf) ||
	    kafka__start(RD_KAFKA_PRODUCER, conf, &kafka))
		return false;
	err = rd_kafka_metadata(kafka, true, NULL, &cluster, (int)(doctor->timeout_ns / NS_PER_MS));
	rd_kafka_poll(kafka, 0); /* logs why a connection or a login failed */
	if (err) {
		report(VERDICT_MISSING, "brokers",
		       "check --brokers, and give TLS and SASL settings with --kafka-config",
		       "no answer from %s: %s", doctor->kafka.brokers, rd_kafka_err2str(err));
	} else {
		report(VERDICT_OK, "brokers", NULL, "%s, in a cluster of %d", doctor->kafka.brokers,
		       cluster->broker_cnt);
		for (int topic = 0; topic < TOPIC_COUNT; topic++)
			check_topic(&doctor->kafka, cluster, topic);
		rd_kafka_metadata_destroy(cluster);
	}
	rd_kafka_destroy(kafka);
	return !err;
}

static bool check_store(const struct client_options *source)
{
	const char *subject = source->collector ? "collector" : "store";
	const char *place = source->collector ?: source->data;
	const struct api_request request = { .path = "/api/v1/health" };
	struct client *client = NULL;
	json_t *health, *item;
	size_t i;
	bool failed = client__open(source, &client) || client__json(client, &request, &health);

	client__free(client);
	if (failed)
		return report(VERDICT_MISSING, subject, NULL, "%s cannot be read", place);
	report(VERDICT_OK, subject, NULL, "%s", place);
	json_array_foreach(json_object_get(health, "set_aside"), i, item)
		report(VERDICT_WARNING, subject, NULL,
		       "%lld set aside because %s; the latest is from %s",
		       json_integer_value(json_object_get(item, "count")),
		       json_string_value(json_object_get(item, "reason")) ?: "?",
		       json_string_value(json_object_get(item, "origin")) ?: "?");
	json_decref(health);
	return true;
}

static int examine(const struct doctor *doctor)
{
	bool well;

	if (kafka__check_options(&doctor->kafka))
		return EXIT_USAGE;
	well = check_machine();
	well &= check_installation();
	if (doctor->kafka.brokers)
		well &= check_brokers(doctor);
	if (doctor->source.collector || doctor->source.data)
		well &= check_store(&doctor->source);
	return well ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command__doctor(int argc, char **argv)
{
	struct doctor doctor = { 0 };
	const struct option_group groups[] = {
		{ kafka_option_rows, &doctor.kafka },
		{ rows, &doctor },
		{ client_option_rows, &doctor.source },
		{ 0 },
	};
	const struct option_command command = {
		.name = "lockstep doctor",
		.arguments = "[OPTIONS]",
		.summary = "Says what this machine supports, and how to fix what it lacks.\n"
			   "Also checks the brokers, collector or data directory that you name.",
		.groups = groups,
	};
	int status;

	if (options__parse(&command, argc, argv, &status))
		status = examine(&doctor);
	vector__free(&doctor.kafka.settings);
	return status;
}
