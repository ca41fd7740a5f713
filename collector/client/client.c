#include "collector/client/client.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/client/remote.h"
#include "collector/client/watched_stream.h"
#include "collector/store/directory.h"
#include "common/log.h"

struct client {
	struct api_services services;
	struct remote *remote; /* NULL for a data directory */
	json_t *shown;         /* the caller's */
};

#define FIELD(name) offsetof(struct client_options, name)
const struct option_row client_option_rows[] = {
	{ "data", OPTION_STRING, FIELD(data), "DIR",
	  .help = "Use this data directory (default $LOCKSTEP_DATA or lockstep-data)" },
	{ "collector", OPTION_STRING, FIELD(collector), "URL",
	  .help = "Use this collector instead (default $LOCKSTEP_COLLECTOR)" },
	{ "token-file", OPTION_STRING, FIELD(token_file), "FILE",
	  .help = "Send the token in this file (default $LOCKSTEP_TOKEN)" },
	{ "ca-file", OPTION_STRING, FIELD(ca_file), "FILE",
	  .help = "Trust the certificate authority in this PEM file" },
	{ 0 },
};

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

const char *client__data_dir(const char *given)
{
	return given ?: variable("LOCKSTEP_DATA") ?: "lockstep-data";
}

int client__open(const struct client_options *options, struct client **out)
{
	const char *url = options->collector;
	struct client *client;
	int err;

	if (options->data && url) {
		log_error("give --data or --collector, not both");
		return EXIT_USAGE;
	}
	if (!url && !options->data && !variable("LOCKSTEP_DATA"))
		url = variable("LOCKSTEP_COLLECTOR");
	client = calloc(1, sizeof(*client));
	if (!client)
		return EXIT_FAILURE;
	client->services.data_dir = client__data_dir(options->data);
	err = url ? remote__open(url, options, &client->remote) : 0;
	if (err) {
		client__free(client);
		return err == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
	}
	*out = client;
	return 0;
}

void client__free(struct client *client)
{
	if (!client)
		return;
	remote__free(client->remote);
	free(client);
}

bool client__has_collector(const struct client *client)
{
	return client->remote || directory__is_locked(client->services.data_dir, "collector.lock");
}

int client__require_collector(const struct client *client)
{
	const char *dir = client->services.data_dir;
	int locked = client->remote ? 1 : directory__is_locked(dir, "collector.lock");

	if (locked < 0)
		log_error(
			"cannot send requests through %s: %s; be the user who runs its collector, "
			"or give --collector the URL in %s/collector.url",
			dir, strerror(-locked), dir);
	else if (!locked)
		log_error("nothing is running in %s; start the job with `lockstep run`, or name a "
			  "running collector with --data DIR or --collector URL",
			  dir);
	return locked > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void answer(struct client *client, struct api_call *call)
{
	const struct api_route *route;

	if (client->remote) {
		remote__call(client->remote, call);
		return;
	}
	route = api__route(call, call->request->body ? "POST" : "GET");
	if (route)
		api__dispatch(call, route);
}

bool client__finds(struct client *client, const struct api_request *request)
{
	struct api_call call = { .request = request,
				 .services = &client->services,
				 .out = fopen("/dev/null", "we") };

	if (!call.out)
		return false;
	answer(client, &call);
	fclose(call.out);
	api_call__clear(&call);
	return call.status == API_OK;
}

void client__skip_notes(struct client *client, json_t *shown)
{
	client->shown = shown;
}

static void show_note(struct client *client, const char *note)
{
	if (!json_object_get(client->shown, note))
		log_info("%s", note);
	json_object_set(client->shown, note, json_true());
}

int client__call(struct client *client, const struct api_request *request, FILE *out)
{
	FILE *watched = watched_stream__open(out);
	struct api_call call = { .request = request,
				 .services = &client->services,
				 .out = watched ?: out };
	int status = EXIT_SUCCESS;

	answer(client, &call);
	if (watched)
		(void)fclose(watched); /* a failure shows on `out` */
	if (fflush(out) || ferror(out)) {
		log_error("cannot write the output: %s", strerror(errno));
		status = EXIT_FAILURE;
	} else if (call.status != API_OK) {
		if (call.error)
			log_error("%s", call.error);
		status = call.status == API_BAD_REQUEST ? EXIT_USAGE : EXIT_FAILURE;
	}
	vector__each(note, &call.notes)
		show_note(client, *note);
	api_call__clear(&call);
	return status;
}

static int cannot_write(const char *path)
{
	log_error("cannot write %s: %s", path, strerror(errno));
	return EXIT_FAILURE;
}

static int call_into(struct client *client, const struct api_request *request, FILE *file,
		     const char *path)
{
	int status;

	if (!file)
		return cannot_write(path);
	status = client__call(client, request, file);
	return fclose(file) && !status ? cannot_write(path) : status;
}

int client__save(struct client *client, const struct api_request *request, const char *path)
{
	char partial[PATH_MAX + 32];
	struct stat info;
	int status;

	if (!path || !strcmp(path, "-"))
		return client__call(client, request, stdout);
	/* A rename would replace a device, a pipe or a link instead of writing to it. */
	if (!lstat(path, &info) && !S_ISREG(info.st_mode))
		return call_into(client, request, fopen(path, "we"), path);
	snprintf(partial, sizeof(partial), "%s.%d.partial", path, getpid());
	status = call_into(client, request, fopen(partial, "wxe"), path);
	if (!status && rename(partial, path))
		status = cannot_write(path);
	if (status)
		unlink(partial);
	return status;
}

int client__json(struct client *client, const struct api_request *request, json_t **out)
{
	char *text = NULL;
	size_t bytes = 0;
	int status = call_into(client, request, open_memstream(&text, &bytes), "the reply");

	*out = status ? NULL : json_loadb(text, bytes, 0, NULL);
	free(text);
	if (!status && !*out) {
		log_error("the reply to %s is not JSON; is that the collector's URL?",
			  request->path);
		return EXIT_FAILURE;
	}
	return status;
}
