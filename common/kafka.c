#include "common/kafka.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/prctl.h>
#include <syslog.h>

#include "common/log.h"
#include "common/text_file.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define MAX_PREFIX_BYTES 200
#define TIMER_SLACK_NS 1000000UL
#define FIRST_SOUND_SCRAM_VERSION 0x02060100

const struct option_row kafka_option_rows[] = {
	{ .name = "brokers",
	  .type = OPTION_STRING,
	  .offset = offsetof(struct kafka_options, brokers),
	  .value = "HOST:PORT,...",
	  .help = "Kafka brokers; without them, messages go through the data folder" },
	{ .name = "kafka",
	  .type = OPTION_LIST,
	  .offset = offsetof(struct kafka_options, settings),
	  .value = "KEY=VALUE",
	  .help = "any librdkafka setting; may repeat" },
	{ .name = "kafka-config",
	  .type = OPTION_STRING,
	  .offset = offsetof(struct kafka_options, config_file),
	  .value = "FILE",
	  .help = "librdkafka settings, one KEY=VALUE on each line; keep passwords here" },
	{ .name = "kafka-secrets",
	  .type = OPTION_STRING,
	  .offset = offsetof(struct kafka_options, secrets_dir),
	  .value = "DIR",
	  .help = "librdkafka settings, one in each file, such as DIR/sasl.password" },
	{ .name = "topic-prefix",
	  .type = OPTION_STRING,
	  .offset = offsetof(struct kafka_options, topic_prefix),
	  .value = "NAME",
	  .fallback = "lockstep",
	  .help = "the topics are NAME.profiles, NAME.captures and so on" },
	{ 0 },
};

static const char *const shared_defaults[] = {
	"socket.keepalive.enable=true",
	"reconnect.backoff.max.ms=5000",
	"log.connection.close=false",
	NULL,
};

/* A password may really have these, so they stay. */
static void warn_of_decoration(const char *key, const char *value, const char *origin)
{
	size_t length = strlen(value);

	if (strstr(value, " #") || strstr(value, "\t#"))
		log_warn("%s: the value of %s includes a '#' and what follows; a comment needs a "
			 "line of its own",
			 origin, key);
	else if (length > 1 && strchr("\"'", value[0]) && value[length - 1] == value[0])
		log_warn(
			"%s: the value of %s includes its quotes; remove them unless you mean that",
			origin, key);
}

/* A value may be a secret, and so may a malformed line. librdkafka's reasons often quote it. */
static int apply_in_place(rd_kafka_conf_t *conf, char *setting, const char *origin)
{
	char *value = strchr(setting, '='), *key = setting, reason[512] = "";
	rd_kafka_conf_res_t result;

	if (value) {
		*value = '\0';
		key = text_file__trim(setting);
		value = text_file__trim(value + 1);
	}
	if (!value || !*key || key[strspn(key, NAME_CHARACTERS)]) {
		log_error("%s: expected KEY=VALUE", origin);
		return -EINVAL;
	}
	warn_of_decoration(key, value, origin);
	result = rd_kafka_conf_set(conf, key, value, reason, sizeof(reason));
	if (result == RD_KAFKA_CONF_OK)
		return 0;
	log_error("%s: %s %s; see librdkafka's CONFIGURATION.md for version %s", origin,
		  result == RD_KAFKA_CONF_UNKNOWN ? "there is no setting named"
						  : "invalid or unsupported value for",
		  key, rd_kafka_version_str());
	return -EINVAL;
}

static int apply(rd_kafka_conf_t *conf, const char *setting, const char *origin)
{
	char *copy = strdup(setting);
	int err = copy ? apply_in_place(conf, copy, origin) : -ENOMEM;

	free(copy);
	return err;
}

static int apply_defaults(rd_kafka_conf_t *conf, const char *const *defaults)
{
	int err = 0;

	for (; !err && defaults && *defaults; defaults++)
		err = apply(conf, *defaults, "Kafka defaults");
	return err;
}

static int apply_lines(rd_kafka_conf_t *conf, char *text, const char *path)
{
	char origin[512];
	int err = 0;

	for (int number = 1; !err && text; number++) {
		char *line = text_file__trim(strsep(&text, "\n"));

		snprintf(origin, sizeof(origin), "%s:%d", path, number);
		if (*line && *line != '#')
			err = apply_in_place(conf, line, origin);
	}
	return err;
}

static int apply_file(rd_kafka_conf_t *conf, const char *path)
{
	char *text = NULL;
	int err = text_file__read(path, &text);

	if (err)
		log_error("--kafka-config: cannot read %s: %s", path, text_file__explain(err));
	else
		err = apply_lines(conf, text, path);
	free(text);
	return err;
}

static int apply_secret(rd_kafka_conf_t *conf, const char *dir, const char *key)
{
	char path[PATH_MAX], *value = NULL, *setting;
	int err;

	snprintf(path, sizeof(path), "%s/%s", dir, key);
	err = text_file__read(path, &value);
	if (err) {
		log_error("--kafka-secrets: cannot read %s: %s", path, text_file__explain(err));
		return err;
	}
	err = asprintf(&setting, "%s=%s", key, value) < 0 ? -ENOMEM : 0;
	if (!err) {
		err = apply_in_place(conf, setting, path);
		free(setting);
	}
	free(value);
	return err;
}

/* Kubernetes keeps folders of its own in a Secret's, under names that start with a dot. */
static int apply_secrets(rd_kafka_conf_t *conf, const char *dir)
{
	DIR *listing = opendir(dir);
	int err = 0;

	if (!listing) {
		log_error("--kafka-secrets: cannot list %s: %s", dir, strerror(errno));
		return -EIO;
	}
	for (const struct dirent *entry; !err && (entry = readdir(listing));) {
		if (entry->d_name[0] != '.')
			err = apply_secret(conf, dir, entry->d_name);
	}
	closedir(listing);
	return err;
}

void kafka__log(const rd_kafka_t *client UNUSED, int level, const char *facility, const char *text)
{
	/* These also reach kafka__report_error(), which says what to do about them. */
	bool reported = !strcmp(facility, "FAIL") || !strcmp(facility, "ERROR");
	/* A broker that has just started says this to every producer. */
	bool passing =
		strstr(text, rd_kafka_err2str(RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS));
	/* One set of --kafka settings serves a program's consumer and its producer. */
	bool other_role = !strcmp(facility, "CONFWARN") && strstr(text, "will be ignored by this");

	if (level <= LOG_WARNING && !reported && !passing && !other_role)
		log_warn_limited("Kafka: %s", text);
	else
		log_debug("Kafka: %s: %s", facility, text);
}

/* Older releases repeat their nonce, which Kafka 4 answers as it does a wrong password. */
static const char *scram_hint(const char *reason)
{
	if (rd_kafka_version() >= FIRST_SOUND_SCRAM_VERSION || !strstr(reason, "SCRAM"))
		return "";
	return ". Kafka 4 also refuses the right password from this librdkafka: SCRAM needs 2.6.1 "
	       "or later there, as Debian 13 and lockstep's image have. Use one of those, or PLAIN "
	       "over TLS";
}

void kafka__report_error(rd_kafka_t *client, int error, const char *reason, void *opaque UNUSED)
{
	char brokers[512] = "";
	size_t bytes = sizeof(brokers);

	log_debug("Kafka: %s", reason);
	rd_kafka_conf_get(rd_kafka_conf(client), "bootstrap.servers", brokers, &bytes);
	brokers[sizeof(brokers) - 1] = '\0';
	switch (error) {
	case RD_KAFKA_RESP_ERR__TRANSPORT:
	case RD_KAFKA_RESP_ERR__RESOLVE:
		log_warn_limited("cannot reach Kafka at %s (%s); retrying. Check --brokers, the "
				 "network and security.protocol",
				 brokers, reason);
		break;
	case RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN: /* follows the error that has the cause */
		break;
	case RD_KAFKA_RESP_ERR__AUTHENTICATION:
	case RD_KAFKA_RESP_ERR__SSL:
		log_warn_limited(
			"cannot log in to Kafka at %s (%s); retrying. Check the sasl.* and "
			"ssl.* settings%s",
			brokers, reason, scram_hint(reason));
		break;
	default:
		log_warn_limited("Kafka: %s", reason);
	}
}

int kafka__configure(const struct kafka_options *options, const char *const *defaults,
		     rd_kafka_conf_t **out)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	int err;

	rd_kafka_conf_set_log_cb(conf, kafka__log);
	rd_kafka_conf_set_error_cb(conf, kafka__report_error);
	rd_kafka_conf_set(conf, "client.id", program_invocation_short_name, NULL, 0);
	err = apply_defaults(conf, shared_defaults);
	if (!err)
		err = apply_defaults(conf, defaults);
	if (!err && options->config_file)
		err = apply_file(conf, options->config_file);
	if (!err && options->secrets_dir)
		err = apply_secrets(conf, options->secrets_dir);
	for (size_t i = 0; !err && i < options->settings.count; i++)
		err = apply(conf, options->settings.items[i], "--kafka");
	if (err) {
		rd_kafka_conf_destroy(conf);
		return err;
	}
	rd_kafka_conf_set(conf, "bootstrap.servers", options->brokers, NULL, 0);
	*out = conf;
	return 0;
}

int kafka__check_options(const struct kafka_options *options)
{
	const char *prefix = options->topic_prefix;
	rd_kafka_conf_t *conf;

	if (!*prefix || prefix[strspn(prefix, NAME_CHARACTERS)] ||
	    strlen(prefix) > MAX_PREFIX_BYTES) {
		log_error("--topic-prefix takes 1 to %d letters, digits, '.', '_' or '-'",
			  MAX_PREFIX_BYTES);
		return -EINVAL;
	}
	if (!options->brokers) {
		if (!options->settings.count && !options->config_file && !options->secrets_dir)
			return 0;
		log_error("%s --brokers", options->secrets_dir ? "--kafka-secrets needs"
							       : "--kafka and --kafka-config need");
		return -EINVAL;
	}
	if (!options->brokers[strspn(options->brokers, ", ")]) {
		log_error("--brokers is empty; give HOST:PORT, or leave it out to work without "
			  "Kafka");
		return -EINVAL;
	}
	if (kafka__configure(options, NULL, &conf))
		return -EINVAL;
	rd_kafka_conf_destroy(conf);
	return 0;
}

int kafka__start(rd_kafka_type_t type, rd_kafka_conf_t *conf, rd_kafka_t **out)
{
	char reason[512] = "";
	rd_kafka_t *client;

	/*
	 * Before 2.4, librdkafka rounds its sleeps down and spins through the rest of the
	 * millisecond. Its threads inherit this slack, and so wake late enough.
	 */
	prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
	client = rd_kafka_new(type, conf, reason, sizeof(reason));
	prctl(PR_SET_TIMERSLACK, 0UL); /* our own default again */
	if (!client) {
		log_error("cannot start the Kafka client: %s; check --kafka and --kafka-config",
			  reason);
		rd_kafka_conf_destroy(conf);
		return -EINVAL;
	}
	*out = client;
	return 0;
}

const char *kafka__topic_name(const struct kafka_options *options, enum topic topic,
			      char name[KAFKA_TOPIC_BYTES])
{
	snprintf(name, KAFKA_TOPIC_BYTES, "%s.%s", options->topic_prefix, topic__suffix(topic));
	return name;
}
