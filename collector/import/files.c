#include "collector/import/files.h"

#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "common/log.h"

static int add_file(struct import_files *files, const char *path, bool found, off_t bytes)
{
	char *copy = strdup(path);

	if (!copy || vector__push(files, (struct import_file){ copy, found })) {
		free(copy);
		log_error("out of memory");
		return -ENOMEM;
	}
	files->bytes += (uint64_t)bytes;
	return 0;
}

static int cannot_read(const char *path, int cause)
{
	log_error("cannot read %s: %s", path, strerror(cause));
	return -cause;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static bool may_be_trace(const char *name)
{
	return strcasestr(name, ".json") || strcasestr(name, ".trace") ||
	       !fnmatch("*.gz", name, FNM_CASEFOLD);
}

static int add_folder(struct import_files *files, const char *path)
{
	FTS *walk = fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL, compare_names);
	int err = walk ? 0 : cannot_read(path, errno);
	size_t before = files->count;
	FTSENT *entry;

	while (!err && (entry = fts_read(walk))) {
		if (entry->fts_level && entry->fts_name[0] == '.')
			fts_set(walk, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_F && may_be_trace(entry->fts_name))
			err = add_file(files, entry->fts_path, true, entry->fts_statp->st_size);
		else if (entry->fts_info == FTS_SLNONE && may_be_trace(entry->fts_name))
			err = cannot_read(entry->fts_path, ENOENT);
		else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR ||
			 entry->fts_info == FTS_NS)
			err = cannot_read(entry->fts_path, entry->fts_errno);
	}
	if (walk)
		fts_close(walk);
	if (err || files->count > before)
		return err;
	log_error("%s holds no .json or .gz file; name the profiler's files or their folder", path);
	return -ENOENT;
}

int import_files__add(struct import_files *files, const char *path)
{
	struct stat info = { 0 };

	if (strcmp(path, "-") != 0 && stat(path, &info))
		return cannot_read(path, errno);
	return S_ISDIR(info.st_mode) ? add_folder(files, path)
				     : add_file(files, path, false, info.st_size);
}

void import_files__clear(struct import_files *files)
{
	vector__each(file, files)
		free(file->path);
	vector__free(files);
}
