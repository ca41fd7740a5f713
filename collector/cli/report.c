/* report.c - `lockstep report`. */
#include "collector/cli/commands.h"
#include "collector/cli/query.h"
#include "collector/report/report_routes.h"

int command__report(int argc, char **argv)
{
	static const struct option_row rows[] = {
		{ "json", OPTION_FLAG, .help = "Print every detail as JSON" },
		{ 0 },
	};
	struct report_query fields = { 0 };
	struct client_options client = { 0 };
	struct query query = { 0 };
	const char *path = NULL;
	bool json = false;
	const struct option_group groups[] = {
		{ rows, &json },
		{ report_query_rows, &fields },
		{ query_output_rows, &path },
		{ client_option_rows, &client },
		{ 0 },
	};
	const struct option_command command = {
		.name = "lockstep report",
		.arguments = "JOB [OPTIONS]",
		.summary = "Says what holds a job up and where its time goes: from its latest "
			   "capture or\nimport, or else from its always-on data.",
		.groups = groups,
		.min_arguments = 1,
		.max_arguments = 1,
	};
	int status, first = options__parse(&command, argc, argv, &status);

	if (!first)
		return status;
	query__add(&query, "job", argv[first]);
	query__add(&query, "format",
		   json || query__path_ends_with(path, ".json") ? "json" : "text");
	query__add_fields(&query, report_query_rows, &fields);
	return query__save(&query, &client, "/api/v1/report", path);
}
