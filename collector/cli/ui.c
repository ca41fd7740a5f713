/* ui.c - `lockstep ui`: serves the page and the API for a data directory. It needs no privilege. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "collector/cli/commands.h"
#include "collector/client/client.h"
#include "collector/http/server.h"
#include "collector/store/directory.h"
#include "common/clock.h"
#include "common/log.h"

#define REQUEST_TIMEOUT_NS (10 * NS_PER_S)

struct settings {
	struct api_services services;
	struct server_options server;
	const char *collector;
};

#define FIELD(name) offsetof(struct settings, name)
static const struct option_row rows[] = {
	{ "data", OPTION_STRING, FIELD(services.data_dir), "DIR",
	  .help = "Show this data directory (default $LOCKSTEP_DATA or lockstep-data)" },
	{ "collector", OPTION_STRING, FIELD(collector), "URL",
	  .help = "Only print the page of this collector, which serves it itself" },
	{ "listen", OPTION_STRING, FIELD(server.listen), "HOST:PORT", "127.0.0.1:0",
	  .help = "Serve here; port 0 picks a free one" },
	{ "tokens", OPTION_STRING, FIELD(server.tokens_file), "FILE",
	  .help = "Require these tokens; needed on any address but loopback" },
	{ 0 },
};

/* A request for the agents would wait in the directory, and surprise the next run. */
static const struct api_route *route_if_possible(struct api_call *call, const char *method)
{
	const struct api_route *route = api__route(call, method);
	int locked;

	if (!route || route->right != API_RIGHT_CAPTURE)
		return route;
	locked = directory__is_locked(call->services->data_dir, "collector.lock");
	if (locked > 0)
		return route;
	api__fail(call, API_CONFLICT, "%s",
		  locked ? "another user runs this directory's collector; open its own page, whose "
			   "address is in the file collector.url"
			 : "nothing is running in this data directory; start the job with "
			   "`lockstep run`, or open the page of a running collector");
	return NULL;
}

static int check_store(const struct api_services *services)
{
	struct client *client = NULL;
	json_t *health = NULL;
	int status =
		client__open(&(struct client_options){ .data = services->data_dir }, &client)
			?: client__json(client, &(struct api_request){ .path = "/api/v1/health" },
					&health);

	json_decref(health);
	client__free(client);
	return status;
}

static int serve(struct settings *settings)
{
	struct server *server;
	sigset_t stop;
	int err;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigaddset(&stop, SIGINT);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	err = server__start(&settings->server, &server);
	if (err)
		return err == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
	printf("%s/\n", server__url(server));
	fflush(stdout);
	log_info("serving %s; Ctrl-C ends it", settings->services.data_dir);
	while (sigtimedwait(&stop, NULL, &(struct timespec){ .tv_sec = 1 }) < 0)
		server__tick(server);
	/* A second signal does not wait for a long export. */
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	server__free(server);
	return EXIT_SUCCESS;
}

int command__ui(int argc, char **argv)
{
	struct settings settings = { .server = { .request_timeout_ns = REQUEST_TIMEOUT_NS,
						 .services = &settings.services,
						 .route = route_if_possible } };
	const struct option_command command = {
		.name = "lockstep ui",
		.arguments = "[OPTIONS]",
		.summary = "Serves the web page for a local run or import, and prints its URL.",
		.groups = (const struct option_group[]){ { rows, &settings }, { 0 } },
	};
	int status;

	if (!options__parse(&command, argc, argv, &status))
		return status;
	if (settings.collector && settings.services.data_dir) {
		log_error("give --data or --collector, not both");
		return EXIT_USAGE;
	}
	if (settings.collector) {
		puts(settings.collector);
		return EXIT_SUCCESS;
	}
	settings.services.data_dir = client__data_dir(settings.services.data_dir);
	/* `sudo lockstep run` leaves a directory that its user can only read. */
	if (access(settings.services.data_dir, W_OK))
		settings.services.reply_dir = getenv("TMPDIR") ?: P_tmpdir;
	return check_store(&settings.services) ?: serve(&settings);
}
