#include "common/health.h"

#include <errno.h>
#include <microhttpd.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/listener.h"
#include "common/log.h"

#define STUCK_NS (300 * NS_PER_S)
#define MAX_CONNECTIONS 32
#define MAX_CONNECTIONS_PER_PEER 8
#define IDLE_CONNECTION_S 10
/* Anyone may ask, so metrics are kept for a second, and for this many times what they took. */
#define KEPT_FACTOR 20

struct health {
	struct health_options options;
	struct MHD_Daemon *daemon;
	_Atomic uint64_t beat_ns;
	const char *_Atomic trouble;

	pthread_mutex_t lock; /* for the rest */
	char *text;           /* NULL after a failure */
	uint64_t stale_ns;
};

const struct option_row health_option_rows[] = {
	{ "metrics-listen", OPTION_STRING, offsetof(struct health_options, listen), "HOST:PORT",
	  .help = "Serve /metrics, /healthz and /readyz here, with no token" },
	{ 0 },
};

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned int status,
			     const char *text)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
	enum MHD_Result result;

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				"text/plain; version=0.0.4; charset=utf-8");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static char *render(const struct health *health)
{
	char *text = NULL;
	size_t bytes;
	struct metrics metrics = { .out = open_memstream(&text, &bytes) };
	int err;

	if (!metrics.out)
		return NULL;
	metrics__process(&metrics);
	err = health->options.write_metrics(health->options.context, &metrics);
	if (!fclose(metrics.out) && !err)
		return text;
	free(text);
	return NULL;
}

static enum MHD_Result reply_metrics(struct health *health, struct MHD_Connection *connection)
{
	enum MHD_Result result;
	uint64_t now_ns;

	pthread_mutex_lock(&health->lock);
	now_ns = clock__monotonic_ns();
	if (now_ns >= health->stale_ns) {
		free(health->text);
		health->text = render(health);
		health->stale_ns =
			now_ns + MAX(NS_PER_S, KEPT_FACTOR * (clock__monotonic_ns() - now_ns));
	}
	result = reply(connection, health->text ? MHD_HTTP_OK : MHD_HTTP_INTERNAL_SERVER_ERROR,
		       health->text ?: "the metrics could not be worked out; see the log\n");
	pthread_mutex_unlock(&health->lock);
	return result;
}

static enum MHD_Result reply_state(struct MHD_Connection *connection, const char *trouble)
{
	char line[256];

	snprintf(line, sizeof(line), "%s\n", trouble ?: "ok");
	return reply(connection, trouble ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK, line);
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, UNUSED const char *version,
			      UNUSED const char *body, UNUSED size_t *body_bytes,
			      UNUSED void **slot)
{
	struct health *health = context;
	uint64_t stuck_ns = health->beat_ns + STUCK_NS;
	const char *stuck = clock__monotonic_ns() > stuck_ns ? "the main loop is stuck" : NULL;

	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n");
	if (!strcmp(path, "/healthz"))
		return reply_state(connection, stuck);
	if (!strcmp(path, "/readyz"))
		return reply_state(connection, stuck ?: health->trouble);
	if (!strcmp(path, "/metrics"))
		return reply_metrics(health, connection);
	return reply(connection, MHD_HTTP_NOT_FOUND, "try /metrics, /healthz or /readyz\n");
}

int health__start(const struct health_options *options, struct health **out)
{
	char bound[LISTENER_ADDRESS_BYTES];
	struct health *health;
	int fd;

	if (!options->listen)
		return 0;
	fd = listener__open("--metrics-listen", options->listen, false, bound);
	if (fd < 0)
		return fd;
	health = calloc(1, sizeof(*health));
	if (health) {
		health->options = *options;
		pthread_mutex_init(&health->lock, NULL);
		health__beat(health, "it is starting");
		/* A thread for each connection, so that a slow scrape never delays a probe. */
		health->daemon = MHD_start_daemon(
			MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
			0, NULL, NULL, answer, health, MHD_OPTION_LISTEN_SOCKET, fd,
			MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
			MHD_OPTION_PER_IP_CONNECTION_LIMIT, MAX_CONNECTIONS_PER_PEER,
			MHD_OPTION_CONNECTION_TIMEOUT, IDLE_CONNECTION_S, MHD_OPTION_END);
	}
	if (!health || !health->daemon) {
		log_error("cannot serve metrics on %s: out of memory or threads", bound);
		close(fd);
		free(health);
		return -ENOMEM;
	}
	log_info("metrics at http://%s/metrics", bound);
	*out = health;
	return 0;
}

void health__free(struct health *health)
{
	if (!health)
		return;
	MHD_stop_daemon(health->daemon);
	pthread_mutex_destroy(&health->lock);
	free(health->text);
	free(health);
}

void health__beat(struct health *health, const char *trouble)
{
	if (!health)
		return;
	health->beat_ns = clock__monotonic_ns();
	health->trouble = trouble;
}
