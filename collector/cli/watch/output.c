#include "collector/cli/watch/output.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "collector/cli/capture/requests.h"
#include "collector/coordination/fields.h"
#include "common/clock.h"

#define NAME_ROOM 64 /* for what is added to a directory's path */

static const struct file_format {
	const char *name, *suffix;
} profile_formats[EXPORT_COUNT] = {
	[EXPORT_COLLAPSED] = { "collapsed", ".collapsed" },
	[EXPORT_SVG] = { "svg", ".svg" },
	[EXPORT_PPROF] = { "pprof", ".pb.gz" },
	[EXPORT_PSTATS] = { "pstats", ".prof" },
};

int watch_output__resolve(const char *watched_dir, const char *prof_dir, char out[PATH_MAX])
{
	const char *base = watched_dir, *rest = prof_dir;
	int length;

	if (*rest == '/') {
		base = "";
	} else if (*rest == '~' && (!rest[1] || rest[1] == '/') && getenv("HOME")) {
		base = getenv("HOME");
		rest++;
	}
	while (*rest == '/' || (*rest == '.' && (!rest[1] || rest[1] == '/')))
		rest++;
	length = snprintf(out, PATH_MAX, "%s/%s", base, rest);
	if (length >= PATH_MAX - 2 * NAME_ROOM) {
		log_error("the path of prof_dir is too long");
		return -ENAMETOOLONG;
	}
	while (length > 1 && out[length - 1] == '/')
		out[--length] = '\0';
	return 0;
}

int watch_output__make_parents(const char *path)
{
	char part[PATH_MAX];

	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		snprintf(part, sizeof(part), "%.*s", (int)(end - path), path);
		if (mkdir(part, 0777) && errno != EEXIST) {
			log_error("cannot create %s: %s", part, strerror(errno));
			return -errno;
		}
	}
	return 0;
}

int watch_output__create(const char *parent, char out[PATH_MAX])
{
	int err = watch_output__make_parents(parent);
	time_t now = time(NULL);
	char date[32];
	struct tm tm;

	if (err)
		return err;
	strftime(date, sizeof(date), "%Y%m%d-%H%M%S", localtime_r(&now, &tm));
	/* The random part keeps the ids of two watchers apart. */
	do {
		unsigned int salt;

		if (getentropy(&salt, sizeof(salt)))
			salt = (unsigned int)clock__unix_ns();
		snprintf(out, PATH_MAX, "%s/watch-%s-%06x", parent, date, salt & 0xffffff);
		err = mkdir(out, 0777) ? -errno : 0;
	} while (err == -EEXIST);
	if (err)
		log_error("cannot write in %s: %s; set prof_dir to a directory that can be written",
			  parent, strerror(-err));
	return err;
}

static int write_traces(struct client *client, const json_t *capture, const char *dir)
{
	char path[PATH_MAX + NAME_ROOM];
	int status;

	snprintf(path, sizeof(path), "%s/trace.json.gz", dir);
	status = requests__save(client, capture, path, false);
	/* Tools such as HTA want a directory that has nothing but the ranks' traces. */
	snprintf(path, sizeof(path), "%s/ranks/", dir);
	return requests__save(client, capture, path, true) ?: status;
}

struct finished {
	struct client *client;
	const char *job, *id, *dir;
	const json_t *request;
};

/* One file for each type of profile that the capture recorded. */
static int write_profiles(const struct finished *source, struct file_format format)
{
	static const struct {
		const char *field, *type, *stem;
	} types[] = {
		{ "cpu", "cpu", "profile" },
		{ "offcpu", "offcpu", "profile_offcpu" },
		{ "device", "gpu", "profile_gpu" },
		{ "launches", "launch", "profile_launch" },
	};
	char path[PATH_MAX + NAME_ROOM];
	int status = 0;

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		const struct api_parameter parameters[] = {
			{ "job", source->job },
			{ "capture", source->id },
			{ "type", types[i].type },
			{ "format", format.name },
			{ 0 },
		};
		const struct api_request call = { .path = "/api/v1/profile",
						  .parameters = parameters };

		if (!field__flag(source->request, types[i].field))
			continue;
		snprintf(path, sizeof(path), "%s/%s%s", source->dir, types[i].stem, format.suffix);
		status = client__save(source->client, &call, path) ?: status;
	}
	return status;
}

static int write_report(const struct finished *source, const char *format, const char *suffix)
{
	const struct api_parameter parameters[] = {
		{ "job", source->job },
		{ "capture", source->id },
		{ "format", format },
		{ 0 },
	};
	const struct api_request call = { .path = "/api/v1/report", .parameters = parameters };
	char path[PATH_MAX + NAME_ROOM];

	snprintf(path, sizeof(path), "%s/report%s", source->dir, suffix);
	return client__save(source->client, &call, path);
}

int watch_output__write(struct client *client, const json_t *capture, const char *job,
			const struct profiler_config *config, const char *dir)
{
	const struct finished source = { client, job, field__text(capture, "id"), dir,
					 config->request };
	int status = config->exports[EXPORT_TRACE] ? write_traces(client, capture, dir) : 0;

	if (config->analyse) {
		status = write_report(&source, "text", ".txt") ?: status;
		status = write_report(&source, "json", ".json") ?: status;
		status = write_profiles(&source, (struct file_format){ "text", ".txt" }) ?: status;
	}
	for (int type = EXPORT_COLLAPSED; type < EXPORT_COUNT; type++)
		if (config->exports[type])
			status = write_profiles(&source, profile_formats[type]) ?: status;
	return status;
}
