#include "collector/http/server.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "collector/http/exchange.h"
#include "collector/http/guard.h"
#include "common/listener.h"
#include "common/clock.h"
#include "common/log.h"

#define MAX_CONNECTIONS 256U
#define MAX_HANDLERS 4                      /* at once; each may hold a whole job's profile */
#define CONNECTION_BYTES ((size_t)64 << 10) /* bounds a request's headers */
#define STALLED_READER_S 120U
#define MAX_PEM_BYTES (1 << 20)
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

/* The library's own time-out starts again with every byte, so a trickle would never meet it. */
struct peer {
	int fd;
	_Atomic uint64_t deadline_ns; /* 0 while we are answering */
	struct peer *prev, *next;
};

struct server {
	struct server_options options;
	struct MHD_Daemon *daemon;
	struct tokens *tokens;
	char *certificate, *key;
	char url[LISTENER_ADDRESS_BYTES + 16];
	sem_t handlers;
	pthread_mutex_t lock; /* over `peers` */
	struct peer *peers;
};

static void track_peer(void *context, struct MHD_Connection *connection, void **slot,
		       enum MHD_ConnectionNotificationCode code)
{
	struct server *server = context;
	bool started = code == MHD_CONNECTION_NOTIFY_STARTED;
	struct peer *peer = started ? calloc(1, sizeof(*peer)) : *slot;

	if (!peer)
		return;
	pthread_mutex_lock(&server->lock);
	if (started) {
		peer->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
				   ->connect_fd;
		peer->deadline_ns = clock__monotonic_ns() + server->options.request_timeout_ns;
		DL_APPEND(server->peers, peer);
		*slot = peer;
	} else {
		DL_DELETE(server->peers, peer);
		free(peer);
		*slot = NULL;
	}
	pthread_mutex_unlock(&server->lock);
}

static void set_deadline(struct MHD_Connection *connection, uint64_t deadline_ns)
{
	struct peer *peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
				    ->socket_context;

	if (peer)
		peer->deadline_ns = deadline_ns;
}

void server__tick(struct server *server)
{
	uint64_t now_ns = clock__monotonic_ns();
	struct peer *peer;

	pthread_mutex_lock(&server->lock);
	DL_FOREACH(server->peers, peer) {
		uint64_t deadline_ns = peer->deadline_ns;

		if (deadline_ns && deadline_ns < now_ns)
			shutdown(peer->fd, SHUT_RDWR);
	}
	pthread_mutex_unlock(&server->lock);
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
	return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result admit(struct server *server, struct exchange *exchange, const char *method)
{
	struct MHD_Connection *connection = exchange->connection;
	const struct guard_headers headers = {
		.host = header(connection, "Host"),
		.origin = header(connection, "Origin"),
		.fetch_site = header(connection, "Sec-Fetch-Site"),
		.authorization = header(connection, "Authorization"),
		.content_type = header(connection, "Content-Type"),
		.content_length = header(connection, "Content-Length"),
	};

	exchange->route =
		server->options.route(&exchange->call, strcmp(method, "HEAD") ? method : "GET");
	if (!exchange->route ||
	    guard__check(&exchange->call, exchange->route, &headers, server->tokens))
		return exchange__reply(exchange);
	return MHD_YES;
}

/* Called after the headers, for each piece of the body, and at the request's end. */
static enum MHD_Result advance(void *context, struct MHD_Connection *connection, const char *path,
			       const char *method, UNUSED const char *version, const char *data,
			       size_t *bytes, void **slot)
{
	struct server *server = context;
	struct exchange *exchange = *slot;

	if (!exchange) {
		*slot = exchange = exchange__new(connection, path, server->options.services);
		return exchange ? admit(server, exchange, method) : MHD_NO;
	}
	if (*bytes) {
		/* The library cannot reply in the middle of a body. The deadline ends an endless
		 * one. */
		exchange__add_body(exchange, data, *bytes);
		*bytes = 0;
		return MHD_YES;
	}
	set_deadline(connection, 0);
	if (exchange->call.status == API_OK) {
		bool takes_turns = exchange->route->right != API_RIGHT_NONE;

		if (takes_turns)
			TEMP_FAILURE_RETRY(sem_wait(&server->handlers));
		exchange__run(exchange);
		if (takes_turns)
			sem_post(&server->handlers);
	}
	return exchange__reply(exchange);
}

static void finish(void *context, struct MHD_Connection *connection, void **slot,
		   UNUSED enum MHD_RequestTerminationCode code)
{
	const struct server *server = context;

	exchange__free(*slot);
	*slot = NULL;
	set_deadline(connection, clock__monotonic_ns() + server->options.request_timeout_ns);
}

__attribute__((format(printf, 2, 0))) static void log_library(UNUSED void *context,
							      const char *format, va_list args)
{
	log__vwrite(LOG_LEVEL_DEBUG, format, args);
}

static int read_pem(const char *path, char **out)
{
	FILE *file = fopen(path, "re");

	if (!file) {
		log_error("cannot read %s: %s", path, strerror(errno));
		return -EIO;
	}
	*out = malloc(MAX_PEM_BYTES);
	if (*out)
		(*out)[fread(*out, 1, MAX_PEM_BYTES - 1, file)] = '\0';
	fclose(file);
	return *out ? 0 : -ENOMEM;
}

static int load_secrets(struct server *server)
{
	const struct server_options *options = &server->options;
	int err = options->tokens_file ? tokens__load(options->tokens_file, &server->tokens) : 0;

	if (err || (!options->tls_cert && !options->tls_key))
		return err;
	if (!options->tls_cert || !options->tls_key) {
		log_error("TLS needs both --tls-cert and --tls-key");
		return -EINVAL;
	}
	return read_pem(options->tls_cert, &server->certificate)
		       ?: read_pem(options->tls_key, &server->key);
}

static int start_daemon(struct server *server, int fd)
{
	struct MHD_OptionItem tls[] = {
		{ server->key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, server->key },
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, server->certificate },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
		{ MHD_OPTION_END, 0, NULL },
	};
	unsigned int flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
			     MHD_USE_ITC | MHD_USE_ERROR_LOG | (server->key ? MHD_USE_TLS : 0);

	/* clang-format off */
	server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, advance, server,
		MHD_OPTION_EXTERNAL_LOGGER, log_library, NULL,
		MHD_OPTION_LISTEN_SOCKET, fd,
		MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
		MHD_OPTION_CONNECTION_TIMEOUT, STALLED_READER_S,
		MHD_OPTION_NOTIFY_CONNECTION, track_peer, server,
		MHD_OPTION_NOTIFY_COMPLETED, finish, server,
		MHD_OPTION_ARRAY, tls,
		MHD_OPTION_END);
	/* clang-format on */
	if (server->daemon)
		return 0;
	if (server->key)
		log_error("cannot serve TLS; check that %s is a PEM certificate and %s its "
			  "unencrypted key",
			  server->options.tls_cert, server->options.tls_key);
	else
		log_error("cannot start the HTTP server; --log-level debug shows why");
	return -EIO;
}

static int serve(struct server *server)
{
	char bound[LISTENER_ADDRESS_BYTES];
	int fd = listener__open("--listen", server->options.listen, !server->tokens, bound);

	if (fd < 0)
		return fd;
	snprintf(server->url, sizeof(server->url), "%s://%s", server->key ? "https" : "http",
		 bound);
	if (!server->key && !listener__is_loopback(bound))
		log_warn("tokens and profiles will cross the network in clear; give --tls-cert and "
			 "--tls-key");
	return start_daemon(server, fd);
}

int server__start(const struct server_options *options, struct server **out)
{
	struct server *server = calloc(1, sizeof(*server));
	int err;

	if (!server)
		return -ENOMEM;
	server->options = *options;
	sem_init(&server->handlers, 0, MAX_HANDLERS);
	pthread_mutex_init(&server->lock, NULL);
	err = load_secrets(server) ?: serve(server);
	if (err) {
		server__free(server);
		return err;
	}
	*out = server;
	return 0;
}

void server__free(struct server *server)
{
	if (!server)
		return;
	if (server->daemon)
		MHD_stop_daemon(server->daemon);
	sem_destroy(&server->handlers);
	pthread_mutex_destroy(&server->lock);
	tokens__free(server->tokens);
	free(server->certificate);
	free(server->key);
	free(server);
}

const char *server__url(const struct server *server)
{
	return server->url;
}
