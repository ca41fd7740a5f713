/* watch.c - `lockstep watch`: one capture for each save of a file, one at a time. */
#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "collector/cli/capture/requests.h"
#include "collector/cli/commands.h"
#include "collector/cli/query.h"
#include "collector/cli/watch/file.h"
#include "collector/cli/watch/output.h"
#include "collector/coordination/fields.h"
#include "common/request.h"

#define TURN_NS (100 * NS_PER_MS)
#define RETRY_NS (5 * NS_PER_S)
#define MAX_RETRIES 60

struct watch_options {
	const char *job;
	uint64_t wait_ns;
	bool dry_run;
};

static const struct option_row watch_rows[] = {
	{ "job", OPTION_STRING, offsetof(struct watch_options, job), "JOB",
	  .help = "The job to capture (default the only one that runs at the time)" },
	{ "wait-for-target", OPTION_DURATION, offsetof(struct watch_options, wait_ns), "DURATION",
	  .help = "How long the job may take to appear or to take its first step",
	  .max = 600 * NS_PER_S },
	{ "dry-run", OPTION_FLAG, offsetof(struct watch_options, dry_run),
	  .help = "Print the request that the file stands for, and end; DIR may be the file" },
	{ 0 },
};

struct watcher {
	struct watch_options options;
	struct client *client;
	const char *dir;
	char path[PATH_MAX];

	/* Each has a request only while it is in use. */
	struct profiler_config next, current;
	char output[PATH_MAX]; /* the directory of `current`, named after its id */
	uint64_t ask_ns;
	int retries;
};

static void forget(struct profiler_config *config)
{
	json_decref(config->request);
	config->request = NULL;
}

static int add_options(const struct watch_options *options, json_t *request)
{
	json_t *wait = options->wait_ns ? json_real((double)options->wait_ns / NS_PER_S) : NULL;

	if (!json_object_update_new(request, json_pack("{siss*so*}", "version", REQUEST_VERSION,
						       "job", options->job, "wait", wait)))
		return 0;
	log_error("--job takes a name in UTF-8");
	return EXIT_USAGE;
}

static int submit(struct watcher *w, json_t *request)
{
	char parent[PATH_MAX];
	json_t *reply = NULL;
	int failed;

	if (add_options(&w->options, request) ||
	    (!w->options.job && requests__default_target(w->client, request)) ||
	    watch_output__resolve(w->dir, w->current.prof_dir, parent) ||
	    watch_output__create(parent, w->output))
		return EXIT_FAILURE;
	failed = json_object_set_new(request, "id", json_string(strrchr(w->output, '/') + 1)) ||
		 requests__submit(w->client, request, &reply);
	json_decref(reply);
	if (failed)
		rmdir(w->output);
	return failed ? EXIT_FAILURE : 0;
}

static void start_next(struct watcher *w)
{
	json_t *request = w->next.request;
	json_int_t steps = json_integer_value(json_object_get(request, "steps"));

	w->current = w->next;
	w->next.request = NULL;
	w->ask_ns = 0;
	w->retries = 0;
	if (submit(w, request)) {
		log_info("no capture was started; save the file to try again");
		forget(&w->current);
		return;
	}
	log_info("capturing %lld step%s of %s as %s", steps, steps == 1 ? "" : "s",
		 field__text(request, "job"), field__text(request, "id"));
}

static void abandon(struct watcher *w)
{
	const char *id = field__text(w->current.request, "id");

	log_warn("no longer following %s; `lockstep trace %s --capture %s -o FILE` fetches it", id,
		 field__text(w->current.request, "job"), id);
	rmdir(w->output);
	forget(&w->current);
}

static void finish(struct watcher *w, const json_t *capture)
{
	const char *id = field__text(w->current.request, "id");

	if (requests__report(capture)) {
		rmdir(w->output);
		log_info("%s recorded nothing; save the file to try again", id);
	} else if (watch_output__write(w->client, capture, field__text(w->current.request, "job"),
				       &w->current, w->output)) {
		log_error("%s is over, but some files are missing from %s", id, w->output);
	} else {
		log_info("%s is %s; its files are in %s", id, field__text(capture, "state"),
			 w->output);
	}
	fflush(stdout);
	forget(&w->current);
}

static void follow(struct watcher *w)
{
	json_t *capture = NULL;

	if (clock__monotonic_ns() < w->ask_ns)
		return;
	if (requests__poll(w->client, field__text(w->current.request, "id"), &capture)) {
		/* A collector that restarts still has the capture. */
		w->ask_ns = clock__monotonic_ns() + RETRY_NS;
		if (++w->retries > MAX_RETRIES)
			abandon(w);
		return;
	}
	w->retries = 0;
	if (requests__is_over(capture))
		finish(w, capture);
	else if (!client__has_collector(w->client))
		log_warn_limited("the collector has gone; %s stays open until it is back",
				 field__text(capture, "id"));
	json_decref(capture);
}

static void take_save(struct watcher *w, const char *text)
{
	const struct complaints complaints = { .path = w->path };
	struct profiler_config config;

	if (profiler_config__parse(text, &complaints, &config)) {
		log_info("nothing has changed; correct the file and save it again");
		return;
	}
	if (w->current.request)
		log_info("this save will start when %s is over%s",
			 field__text(w->current.request, "id"),
			 w->next.request ? ", instead of the save before it" : "");
	forget(&w->next);
	w->next = config;
}

static volatile sig_atomic_t ended;

static void end(int signal_number UNUSED)
{
	ended = true;
}

static int run(struct watcher *w)
{
	/* A second signal ends the process at once, even while it waits for the collector. */
	const struct sigaction action = { .sa_handler = end,
					  .sa_flags = SA_RESETHAND | SA_RESTART };
	const struct timespec turn = { .tv_nsec = TURN_NS };
	struct watch_file *file = watch_file__new(w->path);

	if (!file)
		return EXIT_FAILURE;
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	log_info("watching %s; each save starts a capture", w->path);
	while (!ended) {
		const char *text = watch_file__check(file, clock__monotonic_ns());

		if (text)
			take_save(w, text);
		if (w->current.request)
			follow(w);
		if (!w->current.request && w->next.request)
			start_next(w);
		nanosleep(&turn, NULL);
	}
	if (w->current.request)
		abandon(w);
	if (w->next.request)
		log_warn("the last save has started no capture");
	forget(&w->next);
	watch_file__free(file);
	return 0;
}

static int create_default(const struct watcher *w)
{
	struct stat status;
	FILE *file;
	bool failed;

	if (!lstat(w->path, &status))
		return 0;
	if (watch_output__make_parents(w->dir))
		return EXIT_FAILURE;
	file = fopen(w->path, "wxe");
	failed = !file || fputs(profiler_config_template, file) < 0;
	if ((file && fclose(file)) || failed) {
		log_error("cannot create %s: %s", w->path, strerror(errno));
		return EXIT_FAILURE;
	}
	log_info("created %s", w->path);
	return 0;
}

static int read_config(const char *path, struct profiler_config *config)
{
	const struct complaints complaints = { .path = path };
	char *text = NULL;
	int err = watch_file__read(path, &text);

	if (err)
		log_error("cannot read %s: %s", path, watch_file__explain(err));
	else
		err = profiler_config__parse(text, &complaints, config);
	free(text);
	return err ? EXIT_FAILURE : 0;
}

static int dry_run(struct watcher *w)
{
	struct profiler_config config = { 0 };
	char parent[PATH_MAX], dir[PATH_MAX];
	struct stat status;
	int result;

	snprintf(dir, sizeof(dir), "%s", w->dir);
	if (!stat(w->dir, &status) && !S_ISDIR(status.st_mode)) {
		snprintf(w->path, sizeof(w->path), "%s", w->dir);
		w->dir = dirname(dir);
	}
	result = read_config(w->path, &config) ?: add_options(&w->options, config.request);
	if (!result && watch_output__resolve(w->dir, config.prof_dir, parent))
		result = EXIT_FAILURE;
	if (!result) {
		json_dumpf(config.request, stdout, JSON_INDENT(2) | JSON_SORT_KEYS);
		putchar('\n');
		log_info("a capture's files would go under %s", parent);
	}
	forget(&config);
	return result;
}

static int start(struct watcher *w, const struct client_options *client_options)
{
	struct profiler_config config = { 0 };
	int status = client__open(client_options, &w->client) ?: create_default(w);

	if (!status) {
		/* Only to tell of its faults now, and not at the first save. */
		read_config(w->path, &config);
		forget(&config);
		status = run(w);
	}
	client__free(w->client);
	return status;
}

int command__watch(int argc, char **argv)
{
	struct client_options client_options = { 0 };
	struct watcher watcher = { 0 };
	const struct option_group groups[] = {
		{ watch_rows, &watcher.options },
		{ client_option_rows, &client_options },
		{ 0 },
	};
	const struct option_command command = {
		.name = "lockstep watch",
		.arguments = "DIR [OPTIONS]",
		.summary = "Starts a capture whenever DIR/" PROFILER_CONFIG_NAME " is saved.",
		.groups = groups,
		.min_arguments = 1,
		.max_arguments = 1,
	};
	int status, first = options__parse(&command, argc, argv, &status);

	if (!first)
		return status;
	watcher.dir = argv[first];
	if (!*watcher.dir || strlen(watcher.dir) > PATH_MAX / 2) {
		log_error("DIR must be the path of a directory");
		return EXIT_USAGE;
	}
	snprintf(watcher.path, sizeof(watcher.path), "%s%s" PROFILER_CONFIG_NAME, watcher.dir,
		 query__path_ends_with(watcher.dir, "/") ? "" : "/");
	return watcher.options.dry_run ? dry_run(&watcher) : start(&watcher, &client_options);
}
