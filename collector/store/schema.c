#include "collector/store/schema.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "collector/store/engine.h"
#include "collector/store/migrations.h"
#include "common/log.h"

static int read_version(struct store *store, int64_t *version)
{
	int err = store->engine->read_version(store, version);

	if (err || *version <= STORE_VERSION)
		return err;
	log_error("%s was written by a newer lockstep (store version %" PRId64
		  ", and this release reads %d); upgrade, or use another %s",
		  store->name, *version, STORE_VERSION,
		  store->engine->is_shared ? "--database" : "--data directory");
	return -EPROTONOSUPPORT;
}

static int stand_in(struct store *store, const struct change *change)
{
	static const char create[] = "CREATE TABLE ";
	const char *rest = change->sql + strlen(create);
	char *sql;
	int err;

	if (change->stand_in)
		return sql__script(store, change->stand_in);
	if (strncmp(change->sql, create, strlen(create)) != 0)
		return 0;
	/* An index goes where its table is, but any further table must be temporary too. */
	for (err = 0; rest && !err;) {
		const char *next = strstr(rest, create);

		if (asprintf(&sql, "CREATE TEMP TABLE %.*s",
			     (int)(next ? (size_t)(next - rest) : strlen(rest)), rest) < 0)
			return -ENOMEM;
		err = sql__script(store, sql);
		free(sql);
		rest = next ? next + strlen(create) : NULL;
	}
	return err;
}

static int apply_steps(struct store *store, int64_t version)
{
	int err = 0;

	for (; version < STORE_VERSION; version++)
		for (const struct change *c = migrations[version]; c->sql && !err; c++)
			err = store->mode == STORE_READ ? stand_in(store, c)
							: store->engine->define(store, c->sql);
	return err;
}

static int upgrade(struct store *store)
{
	int64_t version = 0;
	/* Another writer may have done it while this one waited for its turn. */
	int err = store__begin(store) ?: read_version(store, &version);

	err = err ?: apply_steps(store, version);
	err = err ?: store->engine->write_version(store, STORE_VERSION);
	err = err ?: store__commit(store);
	store__rollback(store);
	if (!err && version && version < STORE_VERSION)
		log_info("upgraded %s from store version %" PRId64 " to %d", store->name, version,
			 STORE_VERSION);
	return err;
}

int schema__prepare(struct store *store)
{
	int64_t version = 0;
	int err = read_version(store, &version);

	if (err || version == STORE_VERSION)
		return err;
	if (store->mode == STORE_WRITE)
		return upgrade(store);
	if (!version || store->engine->is_shared)
		return -ENOENT;
	return sql__script(store, "PRAGMA temp_store = MEMORY") ?: apply_steps(store, version);
}
