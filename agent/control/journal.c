#include "agent/control/journal.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"

#define JOURNAL_VERSION 1
#define JOURNAL_NAME "captures.json"

json_t *journal__load(const char *data_dir)
{
	char path[PATH_MAX];
	json_t *journal, *captures = NULL;

	snprintf(path, sizeof(path), "%s/" JOURNAL_NAME, data_dir);
	if (access(path, F_OK))
		return NULL;
	journal = json_load_file(path, 0, NULL);
	if (json_integer_value(json_object_get(journal, "version")) == JOURNAL_VERSION)
		captures = json_incref(json_object_get(journal, "captures"));
	if (!captures)
		log_warn("%s is damaged or from a newer release; a recent capture may run again",
			 path);
	json_decref(journal);
	return captures;
}

void journal__save(const char *data_dir, const json_t *captures)
{
	json_t *journal = json_pack("{s:i, s:O}", "version", JOURNAL_VERSION, "captures", captures);
	char path[PATH_MAX], draft[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" JOURNAL_NAME, data_dir);
	snprintf(draft, sizeof(draft), "%s.part", path);
	if (json_dump_file(journal, draft, JSON_COMPACT) || rename(draft, path))
		log_warn_limited("cannot write %s: %s", path, strerror(errno));
	json_decref(journal);
}
