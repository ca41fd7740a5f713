/*
 * report_page.c - /api/v1/report/html: the page as one file, with the replies that it needs for one
 * job inside. It takes the parameters of /api/v1/report.
 */
#include <errno.h>
#include <string.h>

#include "collector/views/views.h"
#include "common/clock.h"

#define FLAME_NODES "8000" /* keeps the file small enough for a ticket */
#define MAX_CULPRITS 2

struct snapshot {
	struct api_call *call;
	json_t *replies;
	const char *from; /* unless it is given, the report may leave out most of a long job */
	char start[32];
};

static json_t *describe_reply(const struct api_call *call, const char *body, size_t bytes)
{
	json_t *parameters = json_object(), *notes = json_array();

	for (const struct api_parameter *p = call->request->parameters; p->name; p++)
		if (p->value)
			json_object_set_new(parameters, p->name, json_string(p->value));
	vector__each(note, &call->notes)
		json_array_append_new(notes, json_string(*note));
	return json_pack("{ss so so so}", "path", call->request->path, "parameters", parameters,
			 "notes", notes, "body", json_loadb(body, bytes, 0, NULL));
}

/* Runs a route within this call's transaction. */
static int include(struct snapshot *snapshot, const char *path,
		   const struct api_parameter *parameters)
{
	struct api_request request = { .path = path, .parameters = parameters };
	struct api_call call = { .request = &request,
				 .services = snapshot->call->services,
				 .store = snapshot->call->store,
				 .status = API_OK };
	const struct api_route *route = api__route(&call, "GET");
	char *body = NULL;
	size_t bytes = 0;
	int err = -ENOMEM;

	call.out = route ? open_memstream(&body, &bytes) : NULL;
	if (call.out) {
		err = route->handler(&call);
		if (fclose(call.out))
			err = -ENOMEM;
	}
	if (call.error)
		err = api__fail(snapshot->call, call.status, "%s", call.error);
	if (!err && json_array_append_new(snapshot->replies, describe_reply(&call, body, bytes)))
		err = -ENOMEM;
	api_call__clear(&call);
	free(body);
	return err;
}

/* Of all ranks, or of one against its peers. */
static int include_flames(struct snapshot *snapshot, const char *job, const char *capture,
			  const char *rank)
{
	static const char *const types[] = { "cpu", "offcpu", "gpu", "launch" };
	int err = 0;

	for (size_t i = 0; i < ARRAY_SIZE(types) && !err; i++) {
		const struct api_parameter parameters[] = {
			{ "job", job },
			{ "type", types[i] },
			{ "capture", capture },
			{ "from", capture ? NULL : snapshot->from },
			{ "to", capture ? NULL : api__parameter(snapshot->call, "to") },
			{ "rank", rank },
			{ "vs-peers", rank ? "true" : NULL },
			{ "group-unnamed", "true" },
			{ "max-nodes", FLAME_NODES },
			{ 0 },
		};

		err = include(snapshot, "/api/v1/flame", parameters);
	}
	return err;
}

static int include_culprits(struct snapshot *snapshot, const char *job, const char *capture,
			    const json_t *findings)
{
	json_int_t done[MAX_CULPRITS];
	size_t count = 0, i;
	json_t *finding;
	int err = 0;

	json_array_foreach(findings, i, finding) {
		json_t *first = json_array_get(json_object_get(finding, "ranks"), 0);
		json_int_t rank = json_integer_value(first);
		bool skip = err || !first || count == MAX_CULPRITS;
		char text[24];

		for (size_t j = 0; j < count; j++)
			skip |= done[j] == rank;
		if (skip)
			continue;
		done[count++] = rank;
		snprintf(text, sizeof(text), "%" JSON_INTEGER_FORMAT, rank);
		err = include_flames(snapshot, job, capture, text);
		if (err && snapshot->call->status == API_NOT_FOUND) { /* it never sent anything */
			snapshot->call->status = API_OK;
			err = 0;
		}
	}
	return err;
}

static int gather(struct snapshot *snapshot)
{
	const struct api_call *call = snapshot->call;
	const char *job, *capture;
	uint64_t start_ns;
	json_t *report;
	int err = include(snapshot, "/api/v1/report",
			  call->request->parameters ?: &(struct api_parameter){ 0 });

	if (err)
		return err;
	report = json_object_get(json_array_get(snapshot->replies, 0), "body");
	job = json_string_value(json_object_get(report, "job"));
	capture = json_string_value(json_object_get(report, "capture"));
	start_ns = (uint64_t)json_integer_value(json_object_get(report, "start_ns"));
	snprintf(snapshot->start, sizeof(snapshot->start), "%llu.%09llu", start_ns / NS_PER_S,
		 start_ns % NS_PER_S);
	snapshot->from = api__parameter(call, "from") ?: snapshot->start;
	err = include(snapshot, "/api/v1/job", (struct api_parameter[]){ { "job", job }, { 0 } });
	if (!err && !capture)
		err = include(snapshot, "/api/v1/series",
			      (struct api_parameter[]){ { "job", job },
							{ "from", snapshot->from },
							{ "to", api__parameter(call, "to") },
							{ 0 } });
	err = err ?: include_flames(snapshot, job, capture, NULL);
	return err ?: include_culprits(snapshot, job, capture, json_object_get(report, "findings"));
}

/* With no '<' in it, no name can end the element or open a comment. */
static int write_escaped(const char *text, size_t bytes, void *out)
{
	for (size_t i = 0; i < bytes; i++) {
		if (text[i] == '<')
			fputs("\\u003c", out);
		else
			fputc(text[i], out);
	}
	return 0;
}

int api__report_page(struct api_call *call)
{
	struct snapshot snapshot = { .call = call, .replies = json_array() };
	json_t *whole = json_pack("{si sI so}", "version", 1, "made_ns",
				  (json_int_t)clock__unix_ns(), "replies", snapshot.replies);
	int err = whole ? 0 : -ENOMEM;

	if (api__parameter(call, "format"))
		err = api__fail(call, API_BAD_REQUEST, "%s has no parameter 'format'",
				call->request->path);
	err = err ?: gather(&snapshot);
	if (!err) {
		call->content_type = "text/html; charset=utf-8";
		assets__write_report(call->out);
		fputs("<script type=\"application/json\" id=\"snapshot\">", call->out);
		json_dump_callback(whole, write_escaped, call->out,
				   JSON_COMPACT | JSON_REAL_PRECISION(12));
		fputs("</script></body></html>\n", call->out);
	}
	json_decref(whole);
	return err;
}
