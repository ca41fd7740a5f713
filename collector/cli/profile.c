/* profile.c - `lockstep profile` and `lockstep diff`. */
#include <string.h>
#include <unistd.h>

#include "collector/cli/commands.h"
#include "collector/cli/query.h"
#include "collector/export/profile/routes.h"
#include "common/log.h"

static enum profile_format format_for_path(const char *path)
{
	static const struct {
		const char *suffix;
		enum profile_format format;
	} formats[] = {
		{ ".collapsed", FORMAT_COLLAPSED },
		{ ".folded", FORMAT_COLLAPSED },
		{ ".svg", FORMAT_SVG },
		{ ".pprof", FORMAT_PPROF },
		{ ".pb.gz", FORMAT_PPROF },
		{ ".prof", FORMAT_PSTATS },
		{ ".pstats", FORMAT_PSTATS },
	};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (query__path_ends_with(path, formats[i].suffix))
			return formats[i].format;
	return FORMAT_TEXT;
}

static int run(struct option_command command, const struct option_row *own_rows, const char *route,
	       int argc, char **argv)
{
	struct profile_query fields = PROFILE_QUERY_INIT;
	struct client_options client = { 0 };
	struct query query = { 0 };
	const char *path = NULL;
	const struct option_group groups[] = {
		{ profile_query_rows, &fields }, { stack_view_rows, &fields.view },
		{ own_rows, &fields },           { query_output_rows, &path },
		{ client_option_rows, &client }, { 0 },
	};
	int status, first;

	command.groups = groups;
	first = options__parse(&command, argc, argv, &status);
	if (!first)
		return status;
	if (fields.format == FORMAT_UNSET)
		fields.format = format_for_path(path);
	if (fields.format >= FORMAT_PPROF && own_rows == diff_rows) {
		log_error("a diff cannot be written as %s; use --format text, collapsed or svg",
			  path);
		return EXIT_USAGE;
	}
	if (fields.format >= FORMAT_PPROF && (!path || !strcmp(path, "-")) &&
	    isatty(STDOUT_FILENO)) {
		log_error("this format is binary; write it to a file with -o FILE");
		return EXIT_USAGE;
	}
	query__add(&query, "job", argv[first]);
	query__add(&query, "vs-job", first + 1 < argc ? argv[first + 1] : NULL);
	query__add_fields(&query, profile_query_rows, &fields);
	query__add_fields(&query, stack_view_rows, &fields.view);
	query__add_fields(&query, own_rows, &fields);
	return query__save(&query, &client, route, path);
}

int command__profile(int argc, char **argv)
{
	const struct option_command command = {
		.name = "lockstep profile",
		.arguments = "JOB [OPTIONS]",
		.summary = "Shows where a job's time goes.",
		.min_arguments = 1,
		.max_arguments = 1,
	};

	return run(command, profile_format_rows, "/api/v1/profile", argc, argv);
}

int command__diff(int argc, char **argv)
{
	const struct option_command command = {
		.name = "lockstep diff",
		.arguments = "JOB [OTHER_JOB] [OPTIONS]",
		.summary = "Compares two jobs, ranks, nodes, actions or time ranges. The second "
			   "side is\n"
			   "like the first, except for OTHER_JOB and the --vs options.",
		.min_arguments = 1,
		.max_arguments = 2,
	};

	return run(command, diff_rows, "/api/v1/diff", argc, argv);
}
