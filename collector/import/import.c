#include "collector/import/import.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "collector/import/convert.h"
#include "collector/import/origins.h"
#include "collector/import/staging.h"
#include "collector/store/directory.h"
#include "common/clock.h"
#include "common/log.h"

#define LOCK_NAME "import.lock"
#define LOCK_WAIT_NS (3600 * NS_PER_S)
#define SENTENCE_BYTES (PATH_MAX + 256)
#define SCRATCH_BUFFER_BYTES (128 << 10)

struct import {
	const struct import_options *options;
	struct import_outcome *outcome;
	struct store *store; /* NULL while the directory has none */
	struct origins origins;
	VECTOR(struct draft) waiting; /* for a spare rank, until every file has made its claim */
	struct table ranks;
	FILE *scratch, *messages;
	off_t scratch_bytes; /* that waiting drafts take */
	char buffer[SCRATCH_BUFFER_BYTES];
};

PRINTF(3)
static void say(const struct import *import, enum log_level level, const char *format, ...)
{
	va_list args;

	if (import->options->before_log)
		import->options->before_log(import->options->watcher.context);
	va_start(args, format);
	log__vwrite(level, format, args);
	va_end(args);
}

static int explain(const struct import *import, const struct draft *draft, int err)
{
	const struct scan_fault *fault = &draft->outcome.fault;
	const char *reason = strerror(-err);

	if (err == -EBADMSG) {
		say(import, LOG_LEVEL_ERROR,
		    "%s: line %" PRIu64 ", column %" PRIu64 " (byte %" PRIu64 "): %s; nothing was "
		    "imported, so replace this file or leave it out",
		    draft->path, fault->position.line, fault->position.column, fault->position.byte,
		    fault->reason);
		return err;
	}
	if (err == -E2BIG)
		reason = "it has more than 100,000 threads or processes";
	else if (err == -ERANGE)
		reason = "its baseTimeNanoseconds gives no possible times";
	else if (err == -ENODATA)
		reason = draft->outcome.is_trace
				 ? "it has no events"
				 : "it is not a profiler's trace, which has \"traceEvents\"";
	else if (err == -ENOSPC || err == -EDQUOT || err == -EFBIG)
		reason = "the data directory is full; it needs about the file's plain size";
	say(import, LOG_LEVEL_ERROR, "cannot import %s: %s; nothing was imported", draft->path,
	    reason);
	return err;
}

static size_t count_launchers(const struct draft *draft)
{
	size_t count = 0;

	table__each(struct draft_task, process, &draft->processes)
		count += process->launches > 0;
	return count;
}

static int convert(struct import *import, struct draft *draft, int32_t rank)
{
	char warning[SENTENCE_BYTES] = "";
	int err;

	draft->origin.rank = rank;
	if (draft->origin.claimed >= 0 && draft->origin.claimed != rank) {
		snprintf(warning, sizeof(warning),
			 "%s claims rank %d, which another process has, so it is rank %d",
			 basename(draft->path), draft->origin.claimed, rank);
		say(import, LOG_LEVEL_WARN, "%s; import each run as a job of its own", warning);
	} else if (draft->origin.claimed < 0) {
		say(import, LOG_LEVEL_INFO, "%s names no rank, so it is rank %d", draft->path,
		    rank);
	}
	if (count_launchers(draft) > 1)
		say(import, LOG_LEVEL_WARN,
		    "%s has several processes that use a GPU, and all are rank %d; if it is a "
		    "merged trace, import the ranks' own files instead",
		    draft->path, rank);
	if (draft->shifted)
		say(import, LOG_LEVEL_WARN,
		    "%s has negative times, so they were moved to start at 0", draft->path);
	if (draft->outcome.untimed)
		say(import, LOG_LEVEL_WARN,
		    "%s: %" PRIu64 " events have no start or no end, and were left out",
		    draft->path, draft->outcome.untimed);
	if (draft->outcome.shortened)
		say(import, LOG_LEVEL_WARN,
		    "%s: %" PRIu64 " events or values were too long to keep whole", draft->path,
		    draft->outcome.shortened);
	err = draft__convert(draft, import->options->job, *warning ? warning : NULL, staging__add,
			     import->messages);
	err = err ?: origins__add(&import->origins, &draft->origin);
	if (err || !table__get(&import->ranks, &rank, sizeof(rank)))
		return explain(import, draft, err ?: -ENOMEM);
	import->outcome->files++;
	import->outcome->events += draft->events;
	import->outcome->kernels += draft->kernels;
	return 0;
}

static bool is_known(const struct import *import, const struct draft *draft)
{
	bool known = origins__with_digest(&import->origins, draft->origin.digest);

	import->outcome->known_files += known;
	return known;
}

/* Takes the draft over if it has to wait. */
static int place(struct import *import, struct draft *draft)
{
	int32_t rank = origins__own_rank(&import->origins, &draft->origin, draft->path);

	if (is_known(import, draft))
		return 0;
	if (rank >= 0)
		return convert(import, draft, rank);
	if (vector__push(&import->waiting, *draft))
		return explain(import, draft, -ENOMEM);
	import->scratch_bytes = ftello(import->scratch);
	*draft = (struct draft){ 0 };
	return 0;
}

static int add_file(struct import *import, const struct import_file *source)
{
	bool is_stdin = !strcmp(source->path, "-");
	FILE *file = is_stdin ? stdin : fopen(source->path, "re");
	struct draft draft = { .path = source->path };
	int err;

	if (!file)
		return explain(import, &draft, -errno);
	err = draft__read(is_stdin ? "standard input" : source->path, file,
			  import->options->watcher, import->scratch, import->scratch_bytes, &draft);
	if (!is_stdin)
		fclose(file);
	if (draft.outcome.is_other_json && source->found) {
		say(import, LOG_LEVEL_INFO, "skipped %s, which is not a profiler's trace",
		    draft.path);
		err = 0;
	} else if (err || !draft.events) {
		err = explain(import, &draft, err ?: -ENODATA);
	} else {
		err = place(import, &draft);
	}
	draft__clear(&draft);
	return err;
}

/* A file that claims a taken rank goes beyond the job's size, so as not to pose as another. */
static int32_t choose_rank(const struct import *import, const struct draft *draft)
{
	int32_t rank = origins__own_rank(&import->origins, &draft->origin, draft->path);

	if (rank >= 0)
		return rank;
	if (draft->origin.claimed < 0)
		return origins__spare_rank(&import->origins, draft->path, 0);
	return origins__spare_rank(&import->origins, "", (int32_t)MIN(draft->world_size, 1U << 30));
}

static int add_files(struct import *import, const struct import_files *files)
{
	int err = 0;

	vector__each(file, files)
		err = err ?: add_file(import, file);
	vector__each(draft, &import->waiting)
		if (!err && !is_known(import, draft))
			err = convert(import, draft, choose_rank(import, draft));
	if (err || import->outcome->files || import->outcome->known_files)
		return err;
	say(import, LOG_LEVEL_ERROR, "none of these files is a profiler's trace");
	return -ENODATA;
}

static int open_store(struct import *import)
{
	const struct import_options *options = import->options;

	if (import->store)
		return 0;
	return store__connect(options->dir, options->database, STORE_WRITE, &import->store);
}

/* A missing store is made only once there is something to put in it. */
static int prepare(struct import *import)
{
	const struct import_options *options = import->options;
	char path[PATH_MAX];

	import->scratch = staging__open(options->dir);
	import->messages = import->scratch ? staging__open(options->dir) : NULL;
	if (!import->messages) {
		log_error("cannot write in %s: %s; name another directory with --data",
			  options->dir, strerror(errno));
		return -errno;
	}
	setvbuf(import->scratch, import->buffer, _IOFBF, sizeof(import->buffer));
	snprintf(path, sizeof(path), "%s/store.db", options->dir);
	if (!options->database && access(path, F_OK))
		return 0;
	return open_store(import) ?: origins__load(&import->origins, import->store, options->job);
}

static int commit(struct import *import)
{
	int err = open_store(import);

	if (err)
		return err;
	err = staging__commit(import->messages, import->store, import->options->job);
	if (err)
		say(import, LOG_LEVEL_ERROR, "cannot store the import: %s; nothing was imported",
		    strerror(-err));
	return err;
}

/* Each import must see the ranks and files of those before it. */
static int take_turn(const char *dir)
{
	int lock = directory__create(dir) ?: directory__lock(dir, LOCK_NAME, 0);

	if (lock != -EBUSY)
		return lock;
	log_info("waiting for another import into %s", dir);
	lock = directory__lock(dir, LOCK_NAME, LOCK_WAIT_NS);
	if (lock == -EBUSY)
		log_error("another import has used %s for an hour; end it, and try again", dir);
	return lock;
}

int import__run(const struct import_options *options, const struct import_files *files,
		struct import_outcome *out)
{
	struct import import = { .options = options, .outcome = out };
	int lock = take_turn(options->dir), err;

	*out = (struct import_outcome){ 0 };
	if (lock < 0)
		return lock;
	err = prepare(&import) ?: add_files(&import, files);
	if (!err && out->files)
		err = commit(&import);
	out->ranks = import.ranks.values.count;
	vector__each(draft, &import.waiting)
		draft__clear(draft);
	vector__free(&import.waiting);
	origins__clear(&import.origins);
	table__clear(&import.ranks);
	if (import.scratch)
		fclose(import.scratch);
	if (import.messages)
		fclose(import.messages);
	store__free(import.store);
	close(lock);
	return err;
}
