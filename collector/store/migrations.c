#include "collector/store/migrations.h"

static const struct change version_1[] = {
	/* One start of one agent. */
	{ .sql = "CREATE TABLE runs (id INTEGER PRIMARY KEY, node TEXT NOT NULL,"
		 "  agent_run INTEGER NOT NULL, UNIQUE (node, agent_run))" },

	/*
	 * The sequence numbers that are stored, as unbroken ranges: a healthy run needs one row,
	 * and what lies between two rows is a gap. The times are the end of the range's first
	 * message and the start of its last, which bound the gaps on either side.
	 */
	{ .sql = "CREATE TABLE received (run INTEGER NOT NULL, first INTEGER NOT NULL,"
		 "  last INTEGER NOT NULL, first_ns INTEGER NOT NULL, last_ns INTEGER NOT NULL,"
		 "  PRIMARY KEY (run, first)) WITHOUT ROWID" },

	{ .sql = "CREATE TABLE jobs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,"
		 "  start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, samples INTEGER NOT NULL,"
		 "  world_size INTEGER NOT NULL)" },

	{ .sql = "CREATE TABLE job_runs (job INTEGER NOT NULL, run INTEGER NOT NULL,"
		 "  start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,"
		 "  PRIMARY KEY (job, run)) WITHOUT ROWID" },

	/* A job's struct overhead_sum. The source '' has its observed_ns, as busiest_ns. */
	{ .sql = "CREATE TABLE overheads (job INTEGER NOT NULL, source TEXT NOT NULL,"
		 "  all_ns INTEGER NOT NULL, busiest_ns INTEGER NOT NULL,"
		 "  PRIMARY KEY (job, source)) WITHOUT ROWID" },

	{ .sql = "CREATE TABLE ranks (job INTEGER NOT NULL, rank INTEGER NOT NULL, node TEXT NOT "
		 "NULL,"
		 "  PRIMARY KEY (job, rank, node)) WITHOUT ROWID" },

	/* Messages as they were sent. `capture` is NULL for a profile window. */
	{ .sql = "CREATE TABLE batches (id INTEGER PRIMARY KEY, job INTEGER NOT NULL, capture TEXT,"
		 "  run INTEGER NOT NULL, sequence INTEGER NOT NULL, start_ns INTEGER NOT NULL,"
		 "  end_ns INTEGER NOT NULL, data BLOB NOT NULL);"
		 "CREATE INDEX batches_by_time ON batches (job, capture, start_ns, end_ns)" },

	/* One agent's share of a capture. `expected` is 0 until its last chunk has come. */
	{ .sql = "CREATE TABLE capture_parts (job INTEGER NOT NULL, capture TEXT NOT NULL,"
		 "  run INTEGER NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,"
		 "  events INTEGER NOT NULL, chunks INTEGER NOT NULL, expected INTEGER NOT NULL,"
		 "  dump INTEGER NOT NULL, PRIMARY KEY (job, capture, run)) WITHOUT ROWID;"
		 "CREATE INDEX capture_parts_by_id ON capture_parts (capture, run)" },

	/* Each node's latest heartbeat. `time_ns` is on its clock, and `seen_ns` on ours. */
	{ .sql = "CREATE TABLE nodes (name TEXT PRIMARY KEY, agent_run TEXT NOT NULL,"
		 "  serial INTEGER NOT NULL, time_ns INTEGER NOT NULL, seen_ns INTEGER NOT NULL,"
		 "  leaving INTEGER NOT NULL, heartbeat TEXT NOT NULL);"
		 "CREATE INDEX nodes_by_age ON nodes (seen_ns)" },

	/* Requests, and each node's latest status for them; see coordination/dossier.h. */
	{ .sql = "CREATE TABLE captures (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, "
		 "request TEXT,"
		 "  requested INTEGER NOT NULL, dump INTEGER NOT NULL, opened_ns INTEGER NOT NULL,"
		 "  changed_ns INTEGER NOT NULL, chunks INTEGER NOT NULL DEFAULT 0, assignment "
		 "TEXT,"
		 "  closed INTEGER NOT NULL DEFAULT 0);"
		 "CREATE INDEX open_captures ON captures (number) WHERE closed = 0;"
		 "CREATE TABLE answers (capture TEXT NOT NULL, node TEXT NOT NULL,"
		 "  needed INTEGER NOT NULL DEFAULT 0, ranks TEXT, agent_run TEXT,"
		 "  serial INTEGER NOT NULL DEFAULT 0, time_ns INTEGER NOT NULL DEFAULT 0,"
		 "  seen_ns INTEGER NOT NULL DEFAULT 0, done INTEGER NOT NULL DEFAULT 0, status "
		 "TEXT,"
		 "  PRIMARY KEY (capture, node))" },

	/* The latest statuses that belong to no capture. */
	{ .sql = "CREATE TABLE mode_answers (request TEXT NOT NULL, node TEXT NOT NULL,"
		 "  seen_ns INTEGER NOT NULL, status TEXT NOT NULL, PRIMARY KEY (request, node));"
		 "CREATE INDEX mode_answers_by_age ON mode_answers (seen_ns);"
		 "CREATE TABLE notices (number INTEGER PRIMARY KEY, node TEXT NOT NULL,"
		 "  agent_run TEXT NOT NULL, serial INTEGER NOT NULL, status TEXT NOT NULL,"
		 "  UNIQUE (node, agent_run, serial))" },

	/* `job` is 0 for the losses of a whole node. */
	{ .sql = "CREATE TABLE losses (job INTEGER NOT NULL, capture TEXT, run INTEGER NOT NULL,"
		 "  start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, name TEXT NOT NULL,"
		 "  count INTEGER NOT NULL, unknown INTEGER NOT NULL);"
		 "CREATE INDEX losses_by_run ON losses (job, run, end_ns)" },

	/* Messages set aside: a count for each reason, and the latest ones themselves. */
	{ .sql = "CREATE TABLE rejections (reason TEXT PRIMARY KEY, origin TEXT NOT NULL,"
		 "  count INTEGER NOT NULL, latest_ns INTEGER NOT NULL);"
		 "CREATE TABLE rejected (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL,"
		 "  origin TEXT NOT NULL, reason TEXT NOT NULL, data BLOB, UNIQUE (hash, "
		 "origin))" },
	{ 0 },
};

static const struct change version_2[] = {
	/* When the job last had an import, or 0; and when each import came. */
	{ .sql = "ALTER TABLE jobs ADD COLUMN imported_ns INTEGER NOT NULL DEFAULT 0",
	  .stand_in = "CREATE TEMP VIEW jobs AS SELECT *, 0 AS imported_ns FROM main.jobs" },
	{ .sql = "CREATE TABLE imported (job INTEGER NOT NULL, capture TEXT NOT NULL,"
		 "  imported_ns INTEGER NOT NULL, PRIMARY KEY (job, capture))" },

	/* Which collector does a piece of work; see lease.h. */
	{ .sql = "CREATE TABLE leases (name TEXT PRIMARY KEY, holder TEXT NOT NULL,"
		 "  until_ns INTEGER NOT NULL)" },

	/* See monitor/ledger.h. `job` is its name, and `body` the finding's JSON. */
	{ .sql = "CREATE TABLE findings (id TEXT PRIMARY KEY, job TEXT NOT NULL, kind TEXT NOT "
		 "NULL,"
		 "  state INTEGER NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,"
		 "  first_seen_ns INTEGER NOT NULL, last_seen_ns INTEGER NOT NULL,"
		 "  checked_ns INTEGER NOT NULL, captured_ns INTEGER NOT NULL,"
		 "  relapses INTEGER NOT NULL, told_ns INTEGER NOT NULL, told_gist INTEGER NOT "
		 "NULL,"
		 "  body TEXT NOT NULL)" },
	{ .sql = "CREATE INDEX findings_by_job ON findings (job, state)" },
	{ .sql = "CREATE INDEX findings_by_state ON findings (state, captured_ns)" },
	/* What the webhook has yet to take; see monitor/alerts.h. */
	{ .sql = "CREATE TABLE alerts (number INTEGER PRIMARY KEY, made_ns INTEGER NOT NULL,"
		 "  body TEXT NOT NULL)" },

	{ 0 },
};

const struct change *const migrations[STORE_VERSION] = { version_1, version_2 };
