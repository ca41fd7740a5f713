/* trace.c - `lockstep trace`. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/cli/commands.h"
#include "collector/cli/query.h"
#include "collector/cli/trace.h"
#include "common/log.h"

#define PER_RANK_SUFFIX ".trace.json.gz"

struct trace_options {
	const char *path;
	bool per_rank;
};

static const struct option_row trace_rows[] = {
	{ "output", OPTION_STRING, offsetof(struct trace_options, path), "PATH", NULL,
	  "The file to write, gzipped if it ends in .gz; - for standard output", .letter = 'o' },
	{ "per-rank", OPTION_FLAG, offsetof(struct trace_options, per_rank),
	  .help = "Write NAME_rankN" PER_RANK_SUFFIX "; PATH is NAME, or a directory" },
	{ 0 },
};

int trace__save(struct client *client, const struct trace_query *fields, const char *path)
{
	struct query query = { 0 };
	struct api_request request = { .path = "/api/v1/trace", .parameters = query.parameters };

	query__add(&query, "job", fields->job);
	query__add(&query, "gzip", query__path_ends_with(path, ".gz") ? "true" : NULL);
	query__add_fields(&query, capture_query_rows, fields);
	query__add_fields(&query, trace_format_rows, fields);
	query__add_fields(&query, stack_view_rows, &fields->view);
	return client__save(client, &request, path);
}

/* What comes before "_rankN". A job's name is not trusted to be a file name. */
static int make_prefix(const char *path, const char *job, char *prefix, size_t size)
{
	static const char *const suffixes[] = { ".gz", ".json", ".trace" };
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

static int save_rank(struct client *client, const struct trace_query *fields, const char *prefix)
{
	char path[PATH_MAX + 64];
	int status;

	snprintf(path, sizeof(path), "%s_rank%" PRId64 PER_RANK_SUFFIX, prefix,
		 MAX(fields->rank, 0));
	status = trace__save(client, fields, path);
	if (!status)
		puts(path);
	return status;
}

static int save_listed(struct client *client, struct trace_query fields, const json_t *summary,
		       const char *prefix)
{
	size_t i, unranked = 0;
	json_t *process;
	int status = 0;

	/* By its id, in case a newer capture arrives meanwhile. */
	fields.capture = json_string_value(json_object_get(summary, "capture"));
	fields.rank = -1;
	json_array_foreach(json_object_get(summary, "processes"), i, process) {
		const json_t *rank = json_object_get(process, "rank");

		unranked += !json_is_integer(rank);
		if (status || !json_is_integer(rank) || json_integer_value(rank) == fields.rank)
			continue;
		fields.rank = json_integer_value(rank);
		status = save_rank(client, &fields, prefix);
	}
	if (fields.rank < 0) /* a job with no ranks is its own rank 0 */
		return save_rank(client, &fields, prefix);
	if (!status && unranked)
		log_info("processes with no rank (%zu), such as a launcher, are only in the merged "
			 "trace",
			 unranked);
	return status;
}

int trace__save_per_rank(struct client *client, const struct trace_query *fields, const char *path)
{
	struct query query = { 0 };
	struct api_request request = { .path = "/api/v1/trace/summary",
				       .parameters = query.parameters };
	char prefix[PATH_MAX];
	json_t *summary = NULL;
	int status;

	query__add(&query, "job", fields->job);
	query__add_fields(&query, capture_query_rows, fields);
	status = client__json(client, &request, &summary)
			 ?: make_prefix(path, fields->job, prefix, sizeof(prefix))
				    ?: save_listed(client, *fields, summary, prefix);
	json_decref(summary);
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
