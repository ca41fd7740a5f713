#include "collector/api/api.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

#include "collector/export/wording.h"
#include "common/clock.h"
#include "common/utf8.h"

#define LINE_BYTES 1024
#define JOBS_LISTED 10
#define GAPS_LISTED 5

static char *format_line(const char *format, va_list args) __attribute__((format(printf, 1, 0)));

static char *format_line(const char *format, va_list args)
{
	char line[LINE_BYTES];

	vsnprintf(line, sizeof(line), format, args);
	utf8__make_printable(line);
	return strdup(line);
}

int api__fail(struct api_call *call, enum api_status status, const char *format, ...)
{
	va_list args;

	free(call->error);
	va_start(args, format);
	call->error = format_line(format, args);
	va_end(args);
	call->status = status;
	return -ECANCELED;
}

void api__note(struct api_call *call, const char *format, ...)
{
	va_list args;
	char *note;

	va_start(args, format);
	note = format_line(format, args);
	va_end(args);
	if (note && vector__push(&call->notes, note))
		free(note);
}

static int fail_with_errno(struct api_call *call, int err)
{
	return api__fail(call, API_FAILED, "cannot answer %s: %s", call->request->path,
			 strerror(-err));
}

void api__dispatch(struct api_call *call, const struct api_route *route)
{
	bool reads = !strcmp(route->method, "GET");
	int err;

	call->status = API_OK;
	call->content_type = "application/json";
	if (route->right == API_RIGHT_NONE) {
		route->handler(call);
		return;
	}
	if (store__connect(call->services->data_dir, call->services->database,
			   reads ? STORE_READ : STORE_WRITE, &call->store)) {
		call->status = API_UNAVAILABLE;
		return;
	}
	err = reads ? store__begin(call->store) : 0;
	err = err ?: route->handler(call);
	if (err && call->status == API_OK)
		fail_with_errno(call, err);
	store__free(call->store);
	call->store = NULL;
}

void api_call__clear(struct api_call *call)
{
	vector__each(note, &call->notes)
		free(*note);
	vector__free(&call->notes);
	free(call->error);
	call->error = NULL;
}

const char *api__parameter(const struct api_call *call, const char *name)
{
	for (const struct api_parameter *p = call->request->parameters; p && p->name; p++)
		if (p->value && !strcmp(p->name, name))
			return p->value;
	return NULL;
}

static int set_field(struct api_call *call, const struct option_row *row, const char *text,
		     void *fields)
{
	char wanted[OPTION_WANTED_BYTES];
	int err = options__set(row, text, (char *)fields + row->offset, wanted);

	if (err == -EINVAL)
		return api__fail(call, API_BAD_REQUEST, "%s takes %s, not '%s'", row->name, wanted,
				 text);
	return err ? fail_with_errno(call, err) : 0;
}

static int set_parameter(struct api_call *call, const struct option_group *groups,
			 const struct api_parameter *parameter)
{
	for (const struct option_group *group = groups; group->rows; group++)
		for (const struct option_row *row = group->rows; row->name; row++)
			if (!strcmp(row->name, parameter->name))
				return set_field(call, row, parameter->value, group->fields);
	return api__fail(call, API_BAD_REQUEST, "%s has no parameter '%s'", call->request->path,
			 parameter->name);
}

int api__parse(struct api_call *call, const struct option_group *groups)
{
	int err = 0;

	for (const struct option_group *group = groups; group->rows; group++)
		for (const struct option_row *row = group->rows; row->name && !err; row++)
			if (row->fallback)
				err = set_field(call, row, row->fallback, group->fields);
	for (const struct api_parameter *p = call->request->parameters; p && p->name && !err; p++)
		if (p->value)
			err = set_parameter(call, groups, p);
	return err;
}

static void list_jobs(const struct store_names *names, char *out, size_t size)
{
	size_t used = (size_t)snprintf(out, size,
				       names->count ? "the jobs are" : "there are no jobs yet");
	size_t i;

	for (i = 0; i < MIN(names->count, JOBS_LISTED) && used < size / 2; i++)
		used += (size_t)snprintf(out + used, size - used, "%s '%.200s'", i ? "," : "",
					 names->items[i]);
	if (i < names->count)
		snprintf(out + used, size - used, " and %zu more, which `lockstep jobs` lists",
			 names->count - i);
}

int api__find_job(struct api_call *call, const char *name, struct store_job *out)
{
	int err = store__job(call->store, name, out);
	struct store_names names;
	char list[LINE_BYTES];

	if (err != -ENOENT)
		return err ? fail_with_errno(call, err) : 0;
	err = store__job_names(call->store, &names);
	if (err)
		return fail_with_errno(call, err);
	list_jobs(&names, list, sizeof(list));
	store_names__clear(&names);
	if (!name)
		return api__fail(call, API_BAD_REQUEST, "name a job; %s", list);
	return api__fail(call, API_NOT_FOUND, "unknown job '%.200s'; %s", name, list);
}

static void note_gap(struct api_call *call, const struct store_gap *gap)
{
	uint64_t count = gap->last_sequence - gap->first_sequence + 1;

	api__note(call,
		  "%" PRIu64 " %s from node %s %s missing (sequence %" PRIu64 " to %" PRIu64
		  "): lost, or still on the way",
		  count, count == 1 ? "message" : "messages", gap->node, count == 1 ? "is" : "are",
		  gap->first_sequence, gap->last_sequence);
}

int api__note_rejections(struct api_call *call)
{
	struct store_rejections rejections;
	int err = store__rejections(call->store, &rejections);

	if (err)
		return fail_with_errno(call, err);
	vector__each(rejection, &rejections)
		api__note(call,
			  "the collector set aside %" PRIu64
			  " %s of no known job: %s (the latest from %s)",
			  rejection->count, rejection->count == 1 ? "message" : "messages",
			  rejection->reason, rejection->origin);
	store_rejections__clear(&rejections);
	return 0;
}

static void note_since(struct api_call *call, const char *job, uint64_t time_ns, const char *what)
{
	time_t seconds = (time_t)(time_ns / NS_PER_S);
	char date[32];
	struct tm tm;

	strftime(date, sizeof(date), "%Y-%m-%d %H:%M UTC", gmtime_r(&seconds, &tm));
	api__note(call, "the windows of job '%.200s' before %s %s", job, date, what);
}

int api__note_upkeep(struct api_call *call, const struct store_selection *selection)
{
	uint64_t rolled_up_ns, deleted_ns;
	int err = store__upkeep_of(call->store, selection, &rolled_up_ns, &deleted_ns);

	if (err)
		return fail_with_errno(call, err);
	if (deleted_ns)
		note_since(call, selection->job, deleted_ns,
			   "were deleted by the collector's retention");
	if (rolled_up_ns)
		note_since(call, selection->job, rolled_up_ns,
			   "were rolled up into ones of 10 minutes: totals are exact, but a time "
			   "range there takes whole ones, and brief events are averaged out");
	return 0;
}

int api__note_losses(struct api_call *call, const struct store_selection *selection)
{
	struct store_losses losses;
	int err = store__losses(call->store, selection, &losses);

	if (err)
		return fail_with_errno(call, err);
	vector__each(loss, &losses.counters)
		api__note(call, "%s", wording__loss(loss).text);
	for (size_t i = 0; i < MIN(losses.gaps.count, GAPS_LISTED); i++)
		note_gap(call, &losses.gaps.items[i]);
	if (losses.gaps.count > GAPS_LISTED)
		api__note(call, "there are %zu more gaps, which `lockstep jobs --json` lists",
			  losses.gaps.count - GAPS_LISTED);
	store_losses__clear(&losses);
	return api__note_upkeep(call, selection) ?: api__note_rejections(call);
}

int api__reply_json(struct api_call *call, json_t *value)
{
	if (!value)
		return fail_with_errno(call, -ENOMEM);
	json_dumpf(value, call->out, JSON_INDENT(2));
	fputc('\n', call->out);
	json_decref(value);
	return 0;
}
