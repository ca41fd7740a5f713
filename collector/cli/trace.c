/* trace.c - `lockstep trace`. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/cli/commands.h"
#include "collector/cli/query.h"
#include "collector/cli/trace.h"
#include "collector/export/trace/rank_stream.h"
#include "common/log.h"

#define PER_RANK_SUFFIX ".trace.json.gz"
#define PERFETTO_SUFFIX ".pftrace"

struct trace_options {
	const char *path;
	bool per_rank;
};

static const struct option_row trace_rows[] = {
	{ "output", OPTION_STRING, offsetof(struct trace_options, path), "PATH", NULL,
	  "The file to write, gzipped if it ends in .gz; - for standard output", .letter = 'o' },
	{ "per-rank", OPTION_FLAG, offsetof(struct trace_options, per_rank),
	  .help = "Write NAME_rankN" PER_RANK_SUFFIX " or " PERFETTO_SUFFIX
		  "; PATH is NAME, or a directory" },
	{ 0 },
};

/* The rank's file that is being written. It gets its name once it is whole. */
struct rank_files {
	char prefix[PATH_MAX];
	const char *suffix;
	char path[PATH_MAX + 64], partial[PATH_MAX + 96];
	FILE *file;
	int err;
};

static bool is_perfetto(const struct trace_query *fields, const char *path)
{
	static const char *const suffixes[] = { PERFETTO_SUFFIX, PERFETTO_SUFFIX ".gz",
						".perfetto-trace", ".perfetto-trace.gz" };

	for (size_t i = 0; fields->format < 0 && i < ARRAY_SIZE(suffixes); i++)
		if (query__path_ends_with(path, suffixes[i]))
			return true;
	return fields->format == TRACE_PERFETTO;
}

static void fill_query(struct query *query, struct trace_query fields, const char *path)
{
	fields.format = is_perfetto(&fields, path) ? TRACE_PERFETTO : TRACE_CHROME;
	query__add(query, "job", fields.job);
	query__add_fields(query, capture_query_rows, &fields);
	query__add_fields(query, trace_format_rows, &fields);
	query__add_fields(query, stack_view_rows, &fields.view);
}

int trace__save(struct client *client, const struct trace_query *fields, const char *path)
{
	struct query query = { 0 };
	struct api_request request = { .path = "/api/v1/trace", .parameters = query.parameters };

	fill_query(&query, *fields, path);
	query__add(&query, "gzip", query__path_ends_with(path, ".gz") ? "true" : NULL);
	return client__save(client, &request, path);
}

/* What comes before "_rankN". A job's name is not trusted to be a file name. */
static int make_prefix(const char *path, const char *job, char *prefix, size_t size)
{
	static const char *const suffixes[] = { ".gz", ".json", ".trace", PERFETTO_SUFFIX };
	bool has_slash = query__path_ends_with(path, "/");
	struct stat status;

	if (has_slash && mkdir(path, 0777) && errno != EEXIST) {
		log_error("cannot create %s: %s", path, strerror(errno));
		return EXIT_FAILURE;
	}
	if (!stat(path, &status) && S_ISDIR(status.st_mode)) {
		snprintf(prefix, size, "%s%s%.200s", path, has_slash ? "" : "/", job);
		for (char *at = prefix + MIN(strlen(path) + !has_slash, size - 1); *at; at++)
			if (!isalnum((unsigned char)*at) && *at != '-' && *at != '.')
				*at = '_';
		return 0;
	}
	snprintf(prefix, size, "%s", path);
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (query__path_ends_with(prefix, suffixes[i]))
			prefix[strlen(prefix) - strlen(suffixes[i])] = '\0';
	return 0;
}

/* Before the work starts, which may take minutes. */
static int check_directory(const char *prefix)
{
	char directory[PATH_MAX];

	snprintf(directory, sizeof(directory), "%s", prefix);
	if (!access(dirname(directory), W_OK | X_OK))
		return 0;
	log_error("cannot write %s_rankN: %s", prefix, strerror(errno));
	return EXIT_FAILURE;
}

/* The client reports it, as a failure of its output. */
static int cannot_write(struct rank_files *files)
{
	files->err = errno ? -errno : -EIO;
	return files->err;
}

static int open_rank(int32_t rank, void *context)
{
	struct rank_files *files = context;

	snprintf(files->path, sizeof(files->path), "%s_rank%" PRId32 "%s", files->prefix, rank,
		 files->suffix);
	snprintf(files->partial, sizeof(files->partial), "%s.%d.partial", files->path, getpid());
	files->file = fopen(files->partial, "wxe");
	return files->file ? 0 : cannot_write(files);
}

static int write_rank(const char *data, size_t count, void *context)
{
	struct rank_files *files = context;

	return fwrite(data, 1, count, files->file) == count ? 0 : cannot_write(files);
}

static int close_rank(void *context)
{
	struct rank_files *files = context;

	if (fclose(files->file) || rename(files->partial, files->path)) {
		cannot_write(files);
		unlink(files->partial);
	} else {
		puts(files->path);
	}
	files->file = NULL;
	return files->err;
}

int trace__save_per_rank(struct client *client, const struct trace_query *fields, const char *path)
{
	struct query query = { 0 };
	struct api_request request = { .path = "/api/v1/trace/ranks",
				       .parameters = query.parameters };
	struct rank_files files = { .suffix = is_perfetto(fields, path) ? PERFETTO_SUFFIX
									: PER_RANK_SUFFIX };
	int status = make_prefix(path, fields->job, files.prefix, sizeof(files.prefix));
	FILE *stream;

	status = status ?: check_directory(files.prefix);
	if (status)
		return status;
	stream = rank_stream__split(
		(struct rank_stream_sink){ open_rank, write_rank, close_rank, &files });
	if (!stream) {
		log_error("cannot write the traces: %s", strerror(ENOMEM));
		return EXIT_FAILURE;
	}
	fill_query(&query, *fields, path);
	status = client__call(client, &request, stream);
	if (fclose(stream) && !status) {
		log_error("the collector's reply is cut short or of another release; try again");
		status = EXIT_FAILURE;
	}
	if (files.file) {
		(void)fclose(files.file);
		unlink(files.partial);
	}
	return status;
}

static int check_output(const struct trace_options *options)
{
	if (options->per_rank && (!options->path || !strcmp(options->path, "-"))) {
		log_error("--per-rank writes files; give their name or directory with -o PATH");
		return EXIT_USAGE;
	}
	if (!options->path && isatty(STDOUT_FILENO)) {
		log_error("name the trace's file with -o PATH, such as -o trace.json.gz");
		return EXIT_USAGE;
	}
	return 0;
}

int command__trace(int argc, char **argv)
{
	struct trace_query fields = TRACE_QUERY_INIT;
	struct client_options client_options = { 0 };
	struct trace_options options = { 0 };
	const struct option_group groups[] = {
		{ trace_rows, &options },
		{ capture_query_rows, &fields },
		{ trace_format_rows, &fields },
		{ stack_view_rows, &fields.view },
		{ client_option_rows, &client_options },
		{ 0 },
	};
	const struct option_command command = {
		.name = "lockstep trace",
		.arguments = "JOB -o PATH [OPTIONS]",
		.summary = "Writes a capture as one trace of all ranks, for Perfetto or "
			   "chrome://tracing.",
		.groups = groups,
		.min_arguments = 1,
		.max_arguments = 1,
	};
	struct client *client = NULL;
	int status, first = options__parse(&command, argc, argv, &status);

	if (!first)
		return status;
	fields.job = argv[first];
	status = check_output(&options) ?: client__open(&client_options, &client);
	if (!status)
		status = (options.per_rank ? trace__save_per_rank : trace__save)(client, &fields,
										 options.path);
	client__free(client);
	return status;
}
