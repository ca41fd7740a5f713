/* postgres_connection.c - reaches the server, and explains failures without showing a password. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "collector/store/postgres.h"
#include "common/log.h"
#include "common/macros.h"

#define MESSAGE_BYTES 512
#define CAUSE_SLOTS 256

/*
 * Tables grow from nothing in seconds, so a plan made at the start must already use the indexes.
 * A message is acknowledged after its commit, so the commit must outlast the server's crash.
 */
#define SETTINGS                                                                                   \
	"SET enable_seqscan = off; SET jit = off; SET lock_timeout = '30s';"                       \
	"SET default_transaction_isolation = 'read committed';"                                    \
	"SELECT set_config('synchronous_commit', 'on', false)"                                     \
	" WHERE current_setting('synchronous_commit') = 'off';"
/* A collector that is frozen or cut off must not keep the others waiting for its locks. */
#define WRITER_SETTINGS SETTINGS "SET idle_in_transaction_session_timeout = '60s'"
#define READER_SETTINGS SETTINGS "SET default_transaction_read_only = on"

/* Anything else would be taken for the name of a database, and printed. */
static bool has_known_form(const char *url)
{
	return !strncmp(url, "postgresql://", strlen("postgresql://")) ||
	       !strncmp(url, "postgres://", strlen("postgres://")) || strchr(url, '=');
}

/* libpq would take the rest of such a password for the host or the database, and print it. */
static bool has_stray_at_sign(const char *url)
{
	const char *rest = strstr(url, "://");

	if (!rest)
		return false;
	rest += strlen("://");
	rest += strcspn(rest, "@/");
	return *rest && strchr(rest + 1, '@');
}

static const char *option(const PQconninfoOption *options, const char *keyword)
{
	for (; options->keyword; options++)
		if (!strcmp(options->keyword, keyword))
			return options->val;
	return NULL;
}

int postgres__name(const char *url, char **out)
{
	/* The parser's own message quotes the text, password and all. */
	PQconninfoOption *options =
		!has_known_form(url) || has_stray_at_sign(url) ? NULL : PQconninfoParse(url, NULL);
	const char *database, *host;
	int length;

	if (!options) {
		log_error("--database takes a URL such as postgresql://USER@HOST:PORT/NAME, with "
			  "any @, / or %% within a part written as %%40, %%2F or %%25");
		return -EINVAL;
	}
	database = option(options, "dbname");
	host = option(options, "host");
	length = asprintf(out, "the PostgreSQL database%s%s%s%s", database ? " " : "",
			  database ?: "", host ? " on " : "", host ?: "");
	PQconninfoFree(options);
	if (length >= 0)
		return 0;
	*out = NULL;
	return -ENOMEM;
}

static const char *one_line(const char *text, char out[MESSAGE_BYTES])
{
	size_t used = 0;

	for (; *text && used < MESSAGE_BYTES - 1; text++)
		if (!strchr("\n\t ", *text))
			out[used++] = *text;
		else if (used && out[used - 1] != ' ')
			out[used++] = ' ';
	out[used - (used && out[used - 1] == ' ')] = '\0';
	return out;
}

static const char *remedy(const char *state)
{
	if (!strcmp(state, "53100"))
		return "; free some space there, or lower --retain-size";
	if (!strcmp(state, "42501"))
		return "; make the collector's user the owner of the database";
	if (!strcmp(state, "42P07"))
		return "; give lockstep an empty database of its own";
	if (!strcmp(state, "25006"))
		return "; name the primary server, or add target_session_attrs=read-write";
	return "";
}

/* Every thread and each query meets an outage, again and again. Each cause is told once a minute.
 */
static enum log_level level_of(const char *cause)
{
	static _Atomic uint64_t told_ns[CAUSE_SLOTS];

	return log__due(&told_ns[XXH3_64bits(cause, strlen(cause)) % CAUSE_SLOTS])
		       ? LOG_LEVEL_ERROR
		       : LOG_LEVEL_DEBUG;
}

int postgres__report(const char *name, const PGconn *connection, const PGresult *result)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE) ?: "";
	const char *cause = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	char line[MESSAGE_BYTES];

	one_line(cause ?: PQerrorMessage(connection), line);
	/* The server chose this transaction to end a deadlock. */
	if (!strcmp(state, "40P01")) {
		log_debug("%s: %s", name, line);
		return -EAGAIN;
	}
	log__write(level_of(*state ? state : line), "%s: %s%s", name, line, remedy(state));
	return -EIO;
}

static void take_notice(UNUSED void *context, const char *text)
{
	char line[MESSAGE_BYTES];

	log_debug("PostgreSQL: %s", one_line(text, line));
}

static int configure(PGconn *connection, const char *name, enum store_mode mode)
{
	const char *encoding = PQparameterStatus(connection, "server_encoding") ?: "";
	PGresult *result;
	int err = 0;

	PQsetNoticeProcessor(connection, take_notice, NULL);
	if (strcmp(encoding, "UTF8") != 0 && strcmp(encoding, "SQL_ASCII") != 0) {
		log_error("%s has the encoding %s; create one with ENCODING 'UTF8'", name,
			  encoding);
		return -EIO;
	}
	result = PQexec(connection, mode == STORE_WRITE ? WRITER_SETTINGS : READER_SETTINGS);
	if (PQresultStatus(result) != PGRES_COMMAND_OK)
		err = postgres__report(name, connection, result);
	PQclear(result);
	return err;
}

PGconn *postgres__connect(const char *url, const char *name, enum store_mode mode)
{
	/* The URL overrides what comes before it. */
	const char *const keywords[] = { "fallback_application_name", "connect_timeout",
					 "keepalives_idle",           "keepalives_interval",
					 "tcp_user_timeout",          "dbname",
					 "client_encoding",           NULL };
	const char *const values[] = { "lockstep", "10", "10", "5", "30000", url, "UTF8", NULL };
	PGconn *connection = PQconnectdbParams(keywords, values, true);
	char line[MESSAGE_BYTES];

	one_line(PQerrorMessage(connection), line);
	if (PQstatus(connection) != CONNECTION_OK)
		log__write(level_of(line), "cannot connect to %s: %s%s", name, line,
			   PQconnectionNeedsPassword(connection)
				   ? "; set PGPASSWORD, or name a password file with PGPASSFILE"
				   : "");
	else if (!configure(connection, name, mode))
		return connection;
	PQfinish(connection);
	return NULL;
}
