#include "agent/journal.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"

#define JOURNAL_VERSION 1

json_t *journal__load(const char *data_dir, const char *name)
{
	char path[PATH_MAX];
	json_t *journal, *content = NULL;

	snprintf(path, sizeof(path), "%s/%s.json", data_dir, name);
	if (access(path, F_OK))
		return NULL;
	journal = json_load_file(path, 0, NULL);
	if (json_integer_value(json_object_get(journal, "version")) == JOURNAL_VERSION)
		content = json_incref(json_object_get(journal, name));
	if (!content)
		log_warn("%s is damaged or from a newer release; earlier %s are forgotten", path,
			 name);
	json_decref(journal);
	return content;
}

void journal__save(const char *data_dir, const char *name, const json_t *content)
{
	json_t *journal = json_pack("{s:i, s:O}", "version", JOURNAL_VERSION, name, content);
	char path[PATH_MAX], draft[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s.json", data_dir, name);
	snprintf(draft, sizeof(draft), "%s.part", path);
	if (json_dump_file(journal, draft, JSON_COMPACT) || rename(draft, path))
		log_warn_limited("cannot write %s: %s", path, strerror(errno));
	json_decref(journal);
}
