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
	/* As in struct store_job. `bytes` is the size of its messages and summaries. */
	{ .sql = "ALTER TABLE jobs ADD COLUMN imported_ns INTEGER NOT NULL DEFAULT 0;"
		 "ALTER TABLE jobs ADD COLUMN rolled_up_ns INTEGER NOT NULL DEFAULT 0;"
		 "ALTER TABLE jobs ADD COLUMN deleted_ns INTEGER NOT NULL DEFAULT 0;"
		 "ALTER TABLE jobs ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0;"
		 "UPDATE jobs SET bytes ="
		 "  (SELECT coalesce(sum(length(data)), 0) FROM batches WHERE job = jobs.id)",
	  .stand_in = "CREATE TEMP VIEW jobs AS SELECT *, 0 AS imported_ns, 0 AS rolled_up_ns,"
		      "  0 AS deleted_ns, 0 AS bytes FROM main.jobs" },

	/* The rank's pod, or NULL; and when the process in it started. */
	{ .sql = "ALTER TABLE ranks ADD COLUMN pod TEXT;"
		 "ALTER TABLE ranks ADD COLUMN namespace TEXT;"
		 "ALTER TABLE ranks ADD COLUMN started_ns INTEGER NOT NULL DEFAULT 0",
	  .stand_in = "CREATE TEMP VIEW ranks AS SELECT *, NULL AS pod, NULL AS namespace"
		      "  FROM main.ranks" },

	/* A hash of the ranks that were last entered for the job and agent. */
	{ .sql = "ALTER TABLE job_runs ADD COLUMN roster INTEGER NOT NULL DEFAULT 0" },

	/* See slots.h. */
	{ .sql = "CREATE TABLE slots (job INTEGER NOT NULL, length_ns INTEGER NOT NULL,"
		 "  start_ns INTEGER NOT NULL, run INTEGER NOT NULL,"
		 "  added INTEGER NOT NULL DEFAULT 1,"
		 "  summed INTEGER NOT NULL DEFAULT 0, rolled INTEGER NOT NULL DEFAULT 0,"
		 "  due_ns INTEGER NOT NULL, PRIMARY KEY (job, length_ns, start_ns, run))"
		 "  WITHOUT ROWID;"
		 "CREATE INDEX slots_by_age ON slots (length_ns, start_ns);"
		 "CREATE INDEX slots_to_sum ON slots (due_ns) WHERE due_ns > 0;"
		 "CREATE INDEX slots_to_roll ON slots (length_ns, due_ns, start_ns)"
		 "  WHERE rolled <> added;"
		 "CREATE TABLE summaries (id INTEGER PRIMARY KEY, job INTEGER NOT NULL,"
		 "  length_ns INTEGER NOT NULL, slot_ns INTEGER NOT NULL, run INTEGER NOT NULL,"
		 "  sequence INTEGER NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,"
		 "  waits INTEGER NOT NULL, data BLOB NOT NULL);"
		 "CREATE INDEX summaries_by_slot ON summaries (job, length_ns, run, slot_ns)" },
	{ .sql = "CREATE INDEX batches_by_run ON batches (job, capture, run, start_ns);"
		 "INSERT INTO slots (job, length_ns, start_ns, run, due_ns)"
		 "  SELECT DISTINCT job, 600000000000, start_ns - start_ns % 600000000000, run, 1"
		 "  FROM batches WHERE capture IS NULL" },

	/* How far each collector has read; see peers.h. */
	{ .sql = "CREATE TABLE collectors (holder TEXT PRIMARY KEY, read_ns INTEGER NOT NULL,"
		 "  until_ns INTEGER NOT NULL)" },

	/* When each import came. */
	{ .sql = "CREATE TABLE imported (job INTEGER NOT NULL, capture TEXT NOT NULL,"
		 "  imported_ns INTEGER NOT NULL, PRIMARY KEY (job, capture))" },

	/* Which collector does a piece of work; see lease.h. */
	{ .sql = "CREATE TABLE leases (name TEXT PRIMARY KEY, holder TEXT NOT NULL,"
		 "  until_ns INTEGER NOT NULL)" },

	/* See monitor/ledger.h. `job` is its name, and `body` the finding's JSON. */
	{ .sql = "CREATE TABLE findings (id TEXT PRIMARY KEY, job TEXT NOT NULL,"
		 "  kind TEXT NOT NULL,"
		 "  state INTEGER NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,"
		 "  first_seen_ns INTEGER NOT NULL, last_seen_ns INTEGER NOT NULL,"
		 "  checked_ns INTEGER NOT NULL, captured_ns INTEGER NOT NULL,"
		 "  relapses INTEGER NOT NULL, told_ns INTEGER NOT NULL,"
		 "  told_gist INTEGER NOT NULL, body TEXT NOT NULL)" },
	{ .sql = "CREATE INDEX findings_by_job ON findings (job, state)" },
	{ .sql = "CREATE INDEX findings_by_state ON findings (state, captured_ns)" },
	/* What the webhook has yet to take; see monitor/alerts.h. */
	{ .sql = "CREATE TABLE alerts (number INTEGER PRIMARY KEY, made_ns INTEGER NOT NULL,"
		 "  body TEXT NOT NULL)" },

	{ 0 },
};

static const struct change version_3[] = {
	/* See batches__earliest_start(). */
	{ .sql = "CREATE INDEX batches_by_length ON batches (job, (end_ns - start_ns))"
		 "  WHERE capture IS NULL" },
	{ 0 },
};

const struct change *const migrations[STORE_VERSION] = { version_1, version_2, version_3 };
