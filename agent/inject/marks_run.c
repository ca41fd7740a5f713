/* marks_run.c - a process's own captures, as lockstep.h offers them. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/inject/marks_channel.h"
#include "agent/inject/marks_package.h"
#include "agent/inject/system.h"

#define SLUG_BYTES 40
#define REMEMBERED_RUNS 1024
/* An agent finds a new ring within milliseconds. */
#define FIRST_AGENT_NS (250 * NS_PER_MS)

/* How often each recent run_id has been used. Under the channel's lock. */
static struct {
	uint64_t id_hash;
	uint32_t uses;
} runs[REMEMBERED_RUNS];
static unsigned int next_run;

static uint32_t count_use(uint64_t id_hash)
{
	unsigned int place = 0;

	while (place < REMEMBERED_RUNS && runs[place].id_hash != id_hash)
		place++;
	if (place == REMEMBERED_RUNS) {
		place = next_run++ % REMEMBERED_RUNS;
		runs[place].id_hash = id_hash;
		runs[place].uses = 0;
	}
	return ++runs[place].uses;
}

static bool is_letter_or_digit(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

/*
 * Every rank derives the same key from the same run_id. Using an id again, or running the job
 * again, gives a new one.
 */
static void name_run(struct own_run *run, const char *run_id)
{
	/* Equal on all ranks, and often different between two runs of a job. */
	static const char *const variables[] = { "LOCKSTEP_RUN", "TORCHELASTIC_RESTART_COUNT",
						 "SLURM_JOB_ID", "SLURM_RESTART_COUNT" };
	uint64_t hash = run->id_hash;
	char slug[SLUG_BYTES + 1];
	size_t length = 0;

	for (size_t i = 0; i < sizeof(variables) / sizeof(*variables); i++)
		hash = marks__hash(hash, secure_getenv(variables[i]));
	for (; run_id && *run_id && length < SLUG_BYTES; run_id++) {
		if (is_letter_or_digit(*run_id))
			slug[length++] = *run_id;
		else if (length && slug[length - 1] != '_')
			slug[length++] = '_';
	}
	slug[length] = '\0';
	snprintf(run->key, sizeof(run->key), "%s-%u-%016" PRIx64, length ? slug : "start",
		 count_use(run->id_hash), hash);
}

static void switch_run(struct channel *channel, bool active)
{
	uint64_t now_ns = system__now_ns();

	channel->run.active = active;
	channel->run.serial++;
	if (active)
		channel->run.start_ns = now_ns;
	channel__send_run(channel, now_ns);
}

EXPORTED int lockstep_start(const char *run_id, unsigned int options)
{
	uint64_t id_hash = marks__hash(MARKS_HASH_SEED, run_id);
	struct channel *channel;
	int err = 0;

	channel__await_agent(FIRST_AGENT_NS);
	channel = channel__lock();
	if (channel->run.active && channel->run.id_hash == id_hash) {
		err = -EALREADY;
	} else {
		if (channel->run.active)
			switch_run(channel, false);
		channel->run.id_hash = id_hash;
		channel->run.options = options;
		name_run(&channel->run, run_id);
		switch_run(channel, true);
	}
	channel__unlock();
	return err;
}

EXPORTED int lockstep_stop(const char *run_id)
{
	struct channel *channel = channel__lock();
	int err = 0;

	if (!channel->run.active) {
		err = -ENOENT;
	} else if (run_id && marks__hash(MARKS_HASH_SEED, run_id) != channel->run.id_hash) {
		channel__send_warning(channel, "a stop with another run_id was ignored");
		err = -EINVAL;
	} else {
		switch_run(channel, false);
	}
	channel__unlock();
	return err;
}

EXPORTED int lockstep_is_active(void)
{
	const struct channel *channel = channel__lock();
	const struct ring_header *agent = channel__agent(channel);
	bool active = agent && channel->run.active;

	if (agent && LOAD(agent->controls[MARKS_CONTROL_HEARD]) == channel->run.serial)
		active = LOAD(agent->controls[MARKS_CONTROL_RECORDING]);
	channel__unlock();
	return active;
}

EXPORTED int lockstep_capture_id(char id[LOCKSTEP_CAPTURE_ID_BYTES])
{
	struct package_view view;

	lockstep_package_view(&view);
	if (!view.has_agent || !view.run[0])
		return -ENOENT;
	marks__capture_id(view.run, view.job, id);
	return 0;
}
