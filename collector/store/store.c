#include "collector/store/store.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/store/engine.h"
#include "collector/store/schema.h"
#include "common/log.h"

/* One collector at a time has a data directory, so the directory names the collector. */
static int name_holder(struct store *store, const char *dir)
{
	char host[HOST_NAME_MAX + 1] = "", boot[40] = "";
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	struct stat info = { 0 };

	if (file) {
		if (fscanf(file, "%39s", boot) != 1)
			*boot = '\0';
		fclose(file);
	}
	gethostname(host, sizeof(host) - 1);
	stat(dir, &info);
	if (asprintf(&store->holder, "%s %s %ju:%ju", host, boot, (uintmax_t)info.st_dev,
		     (uintmax_t)info.st_ino) >= 0)
		return 0;
	store->holder = NULL;
	return -ENOMEM;
}

int store__connect(const char *dir, const char *database, enum store_mode mode, struct store **out)
{
	struct store *store = NULL;
	int err =
		database ? postgres__open(database, mode, &store) : sqlite__open(dir, mode, &store);

	err = err ?: schema__prepare(store);
	if (!err && mode == STORE_WRITE)
		err = name_holder(store, dir);
	if (err == -ENOENT && database)
		log_error("%s holds no store of this version; restart the collector", store->name);
	else if (err == -ENOENT && mode == STORE_READ)
		log_error("%s holds no profiles; make some with `lockstep run`, or name another "
			  "source with --data DIR or --collector URL",
			  dir);
	if (err) {
		store__free(store);
		return err;
	}
	*out = store;
	return 0;
}

int store__open(const char *dir, enum store_mode mode, struct store **out)
{
	return store__connect(dir, NULL, mode, out);
}

void store__free(struct store *store)
{
	int cause = errno; /* of a reply that could not be written, which is told later */

	if (!store)
		return;
	free(store->name);
	free(store->holder);
	store->engine->close(store);
	errno = cause;
}

int store__begin(struct store *store)
{
	return store->engine->begin(store, true);
}

int store__commit(struct store *store)
{
	int err = store->engine->commit(store);

	if (err)
		store__rollback(store);
	return err;
}

void store__rollback(struct store *store)
{
	store->engine->roll_back(store);
}

int store__end(struct store *store, int err)
{
	if (!err)
		return store__commit(store);
	store__rollback(store);
	return err;
}

int store__trim(struct store *store)
{
	return store->engine->trim ? store->engine->trim(store) : 0;
}

bool store__is_shared(const struct store *store)
{
	return store->engine->is_shared;
}

const char *store__name(const struct store *store)
{
	return store->name;
}
