/* report.c - `lockstep report`. */
#include <unistd.h>

#include "collector/cli/commands.h"
#include "collector/cli/query.h"
#include "collector/report/report_routes.h"
#include "common/log.h"

struct form {
	bool json, html;
};

static int save_page(const struct query *query, const struct client_options *client,
		     const char *path)
{
	bool unnamed = !path && isatty(STDOUT_FILENO);
	int status =
		query__save(query, client, "/api/v1/report/html", unnamed ? "report.html" : path);

	if (!status && unnamed)
		puts("report.html");
	return status;
}

int command__report(int argc, char **argv)
{
	static const struct option_row rows[] = {
		{ "json", OPTION_FLAG, offsetof(struct form, json),
		  .help = "Print every detail as JSON" },
		{ "html", OPTION_FLAG, offsetof(struct form, html),
		  .help = "Write one self-contained page; on a terminal, to report.html" },
		{ 0 },
	};
	struct report_query fields = { 0 };
	struct client_options client = { 0 };
	struct query query = { 0 };
	const char *path = NULL;
	struct form form = { 0 };
	const struct option_group groups[] = {
		{ rows, &form },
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
	query__add_fields(&query, report_query_rows, &fields);
	if (form.json && form.html) {
		log_error("give --json or --html, not both");
		return EXIT_USAGE;
	}
	if (form.html || (!form.json && query__path_ends_with(path, ".html")))
		return save_page(&query, &client, path);
	query__add(&query, "format",
		   form.json || query__path_ends_with(path, ".json") ? "json" : "text");
	return query__save(&query, &client, "/api/v1/report", path);
}
