/* import.c - `lockstep import`. */
#include "collector/import/import.h"

#include <inttypes.h>
#include <string.h>

#include "collector/cli/commands.h"
#include "collector/client/progress.h"
#include "collector/client/client.h"
#include "common/heap.h"
#include "common/log.h"
#include "common/utf8.h"

#define JOB_BYTES 256 /* as in the agent */

#define FIELD(name) offsetof(struct import_options, name)

static const struct option_row rows[] = {
	{ "job", OPTION_STRING, FIELD(job), "NAME", .help = "The job to create or add to" },
	{ "data", OPTION_STRING, FIELD(dir), "DIR",
	  .help = "Use this data directory (default $LOCKSTEP_DATA or lockstep-data)" },
	{ "database", OPTION_STRING, FIELD(database), "URL",
	  .help = "Store in a collector's PostgreSQL; DIR then holds only scratch files" },
	{ 0 },
};

static void advance(void *progress, uint64_t bytes)
{
	progress__advance(progress, bytes);
}

static void hide(void *progress)
{
	progress__hide(progress);
}

static bool check_job(const char *job)
{
	char plain[JOB_BYTES];

	if (!job || !*job) {
		log_error("name the job with --job NAME");
		return false;
	}
	snprintf(plain, sizeof(plain), "%s", job);
	utf8__make_valid(plain, strlen(plain));
	if (!strcmp(plain, job))
		return true;
	log_error("--job takes valid UTF-8 of at most %d bytes", JOB_BYTES - 1);
	return false;
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void tell(const char *name, const struct import_outcome *outcome)
{
	char job[JOB_BYTES];

	snprintf(job, sizeof(job), "%s", name);
	utf8__make_printable(job);
	if (outcome->files)
		printf("Imported %zu file%s into job %s: %zu rank%s, %" PRIu64 " event%s, %" PRIu64
		       " kernel%s.\n",
		       outcome->files, plural(outcome->files), job, outcome->ranks,
		       plural(outcome->ranks), outcome->events, plural(outcome->events),
		       outcome->kernels, plural(outcome->kernels));
	if (outcome->known_files)
		printf("Skipped %zu file%s that job %s has already.\n", outcome->known_files,
		       plural(outcome->known_files), job);
}

static int run(struct import_options options, const struct import_files *files)
{
	struct progress progress = progress__begin("importing", files->bytes);
	struct import_outcome outcome;
	int err;

	if (!options.dir && !options.database && !getenv("LOCKSTEP_DATA") &&
	    getenv("LOCKSTEP_COLLECTOR"))
		log_warn("an import does not go to $LOCKSTEP_COLLECTOR; read it with --data %s",
			 client__data_dir(NULL));
	options.dir = client__data_dir(options.dir);
	options.watcher = (struct input_watcher){ advance, &progress };
	options.before_log = hide;
	err = import__run(&options, files, &outcome);
	progress__hide(&progress);
	if (!err)
		tell(options.job, &outcome);
	return err;
}

int command__import(int argc, char **argv)
{
	struct import_options options = { 0 };
	const struct option_group groups[] = { { rows, &options }, { 0 } };
	const struct option_command command = {
		.name = "lockstep import",
		.arguments = "--job NAME [OPTIONS] FILE...",
		.summary =
			"Reads PyTorch profiler traces into a job, for `lockstep report`, `trace` "
			"and\n`profile`. FILE is plain or gzipped JSON, a folder of such files, or "
			"- for\nstandard input.",
		.groups = groups,
		.min_arguments = 1,
		.max_arguments = -1,
	};
	struct import_files files = { 0 };
	int status, first = options__parse(&command, argc, argv, &status), err = 0;

	if (!first)
		return status;
	if (!check_job(options.job))
		return EXIT_USAGE;
	heap__keep_freed_buffers();
	for (int i = first; i < argc && !err; i++)
		err = import_files__add(&files, argv[i]);
	err = err ?: run(options, &files);
	import_files__clear(&files);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
