/* engine.h - what a database must do to hold the store. Only for collector/store. */
#ifndef LOCKSTEP_STORE_ENGINE_H
#define LOCKSTEP_STORE_ENGINE_H

#include "collector/store/sql.h"

#define SQL_MAX_ARGUMENTS 24

struct sql_argument {
	enum {
		SQL_INTEGER,
		SQL_REAL,
		SQL_TEXT,
		SQL_BLOB
	} type;
	union {
		int64_t integer;
		double real;
		const void *data; /* NULL is SQL's NULL */
	};
	size_t bytes;
};

struct sql_call {
	const char *sql;
	struct sql_argument arguments[SQL_MAX_ARGUMENTS];
	int count;
	sql_visitor visit; /* may be NULL */
	void *context;
};

/* Each engine's row and connection begin with these. */
struct sql_row {
	const struct engine *engine;
};

struct store {
	const struct engine *engine;
	enum store_mode mode;
	char *name;   /* for messages; holds no secret */
	char *holder; /* of the leases that it takes */
};

/* Functions log their failures, and return 0 or -errno. */
struct engine {
	void (*close)(struct store *store); /* frees all but the members of struct store */
	int (*run)(struct store *store, const struct sql_call *call);
	int (*script)(struct store *store, const char *statements);
	/* A writer that does not take its turn may run beside others, if the engine can. */
	int (*begin)(struct store *store, bool takes_turn);
	int (*commit)(struct store *store);
	void (*roll_back)(struct store *store); /* does nothing outside a transaction */
	bool (*in_transaction)(struct store *store);
	int (*trim)(struct store *store); /* may be NULL */

	/* 0 for an empty database, and -EMEDIUMTYPE for one that belongs to something else. */
	int (*read_version)(struct store *store, int64_t *version);
	int (*write_version)(struct store *store, int64_t version);
	int (*define)(struct store *store, const char *statements); /* of a migration */
	bool is_shared; /* by collectors, and so never read without one that has upgraded it */

	int64_t (*integer)(struct sql_row *row, int column);
	double (*real)(struct sql_row *row, int column);
	const char *(*text)(struct sql_row *row, int column);
	const void *(*blob)(struct sql_row *row, int column, size_t *bytes);
};

/* These set *out even when they fail, unless memory ran out. A reader's -ENOENT is not logged. */
int sqlite__open(const char *dir, enum store_mode mode, struct store **out);
int postgres__open(const char *url, enum store_mode mode, struct store **out);

#endif
