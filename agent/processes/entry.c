#include "agent/processes/entry.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "agent/pods/pod.h"
#include "agent/pods/pods.h"
#include "agent/stacks/space.h"
#include "common/clock.h"
#include "common/macros.h"

#define MAX_ENVIRONMENT_BYTES (1 << 20)
#define LOOK_INTERVAL_NS (250 * NS_PER_MS)

/*
 * Rounded to the ticks of /proc, so that the next run of the agent gives a process the same start,
 * and the collector knows it for the same process.
 */
static uint64_t monotonic_start_ns(uint64_t boottime_ns)
{
	uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK), suspended_ns, now_ns;
	struct timespec boot;

	clock_gettime(CLOCK_BOOTTIME, &boot);
	now_ns = clock__monotonic_ns();
	suspended_ns = MAX(boot.tv_sec * NS_PER_S + boot.tv_nsec, now_ns) - now_ns;
	suspended_ns -= suspended_ns % NS_PER_S;
	return boottime_ns - boottime_ns % tick_ns - MIN(suspended_ns, boottime_ns);
}

static enum hidden why_hidden(const struct entry *entry, const struct pod *pod)
{
	if (pod->opted_out)
		return HIDDEN_OPTED_OUT;
	return entry->container.pod_uid[0] && !pod->job ? HIDDEN_POD_UNKNOWN : HIDDEN_NOT;
}

static void update_subject(struct entry *entry)
{
	struct pool *pool = entry->options->pool;
	struct pod pod = pod__read(entry->pod, entry->container.id);
	struct identity identity = identity__in_pod(&entry->identity, &pod);
	struct subject wanted = {
		.job = pool__string(pool, entry->options->job ?: identity.job),
		.name = pool__string(pool, entry->name),
		.pod = pool__string(pool, pod.name),
		.pod_namespace = pool__string(pool, pod.space),
		.container = pool__string(pool, pod.container),
		.labels = pool__string(pool, pod.labels),
		.hidden = why_hidden(entry, &pod),
		.start_ns = entry->start_ns,
		.pid = entry->process.pid,
		.rank = identity.rank,
		.world_size = identity.world_size,
		.helper = identity__is_helper(&identity),
	};
	const struct subject *subject = wanted.job ? pool__subject(pool, &wanted) : NULL;

	if (!subject)
		return;
	pool__hold(subject);
	pool__drop(entry->process.subject);
	entry->process.subject = subject;
}

static void set_command_line(struct entry *entry, struct string_block arguments)
{
	size_t bytes = arguments.bytes;
	char *line;

	while (bytes && !arguments.data[bytes - 1])
		bytes--;
	line = calloc(1, bytes + 1);
	if (!line)
		return;
	for (size_t i = 0; i < bytes; i++)
		line[i] = (char)(arguments.data[i] ?: ' ');
	free((char *)entry->process.command_line);
	entry->process.command_line = line;
}

/* A process that no variable assigns to a job goes with its cgroup, its parent, or its own name. */
static void choose_job(struct entry *entry, const char *cgroup)
{
	char *job = entry->identity.job;

	if (*cgroup || !*job)
		snprintf(job, IDENTITY_JOB_BYTES, "%s",
			 *cgroup        ? cgroup
			 : *entry->name ? entry->name
					: "unnamed");
}

static void find_pod(struct entry *entry)
{
	json_t *summary = pods__find(entry->options->pods, entry->container.pod_uid);

	if (!summary)
		return;
	json_incref(summary);
	json_decref(entry->pod);
	entry->pod = summary;
}

/* A runtime moves a process into its container before the exec, so each exec looks again. */
static void enter_container(struct entry *entry, const struct container *found)
{
	struct container before = entry->container;

	if (found->pod_uid[0])
		entry->container = *found;
	if (strcmp(before.pod_uid, entry->container.pod_uid) != 0) {
		json_decref(entry->pod);
		entry->pod = NULL;
	}
	if (strcmp(before.id, entry->container.id) != 0 || entry->process.namespace_pid == 1)
		entry->identity.descended = false;
	find_pod(entry);
}

void entry__follow_pod(struct entry *entry)
{
	find_pod(entry);
	update_subject(entry);
}

static void describe(struct entry *entry, struct string_block arguments,
		     struct string_block environment, const struct identity *before)
{
	struct process_cgroups cgroups = { 0 };
	bool needs_job;

	entry->identity = identity__find(arguments, environment, before);
	needs_job = !entry->options->job && !entry->identity.job_declared;
	if (needs_job || entry->options->pods)
		cgroups = procfs__read_cgroups(entry->live_id);
	if (needs_job)
		choose_job(entry, cgroups.name);
	if (entry->options->pods)
		enter_container(entry, &cgroups.container);
	set_command_line(entry, arguments);
	update_subject(entry);
}

/* Returns whether the process was still there to be read. */
static bool describe_from_procfs(struct entry *entry, const struct identity *before)
{
	uint32_t id = process__live_id(&entry->process);
	size_t argument_bytes = 0, environment_bytes = 0;
	char *arguments = NULL, *environment = NULL;

	procfs__read(id, "cmdline", EXEC_MAX_ARGUMENT_BYTES, &arguments, &argument_bytes);
	procfs__read(id, "environ", MAX_ENVIRONMENT_BYTES, &environment, &environment_bytes);
	if (argument_bytes)
		describe(entry, (struct string_block){ arguments, argument_bytes },
			 (struct string_block){ environment, environment_bytes }, before);
	free(arguments);
	free(environment);
	return argument_bytes > 0;
}

static struct entry *entry_new(const struct processes_options *options, uint32_t pid,
			       const struct process_facts *facts)
{
	struct entry *entry = calloc(1, sizeof(*entry));

	if (!entry)
		return NULL;
	entry->options = options;
	entry->process.pid = entry->live_id = pid;
	entry->process.parent_pid = facts->parent_pid;
	entry->process.namespace_pid = facts->namespace_pid;
	entry->start_ns = monotonic_start_ns(facts->start_boottime_ns);
	entry->seen_ns = clock__monotonic_ns();
	entry->next_look_ns = entry->seen_ns + LOOK_INTERVAL_NS;
	memcpy(entry->name, facts->name, sizeof(entry->name) - 1);
	return entry;
}

static struct entry *keep_if_whole(struct entry *entry)
{
	if (entry->process.subject && entry->process.command_line && entry->process.space)
		return entry;
	entry__free(entry);
	return NULL;
}

struct entry *entry__found(const struct processes_options *options, uint32_t pid,
			   const struct process_facts *facts, const struct entry *parent)
{
	struct entry *entry = entry_new(options, pid, facts);
	const struct string_block nothing = { NULL, 0 };
	const struct identity *before = NULL;
	struct identity forked;

	if (!entry)
		return NULL;
	if (parent) {
		forked = identity__fork(&parent->identity);
		before = &forked;
		entry->container = parent->container;
	}
	if (!describe_from_procfs(entry, before))
		describe(entry, nothing, nothing, before);
	entry->process.space = address_space__new(options->stacks, pid);
	return keep_if_whole(entry);
}

struct entry *entry__forked(const struct entry *parent, const struct fork_record *record)
{
	struct process_facts facts = {
		.parent_pid = record->parent_pid,
		.namespace_pid = record->namespace_pid,
		.start_boottime_ns = record->start_boottime_ns,
	};
	struct entry *entry;

	memcpy(facts.name, record->header.comm, sizeof(facts.name));
	entry = entry_new(parent->options, record->header.pid, &facts);
	if (!entry)
		return NULL;
	entry->identity = identity__fork(&parent->identity);
	entry->container = parent->container;
	entry->pod = json_incref(parent->pod);
	update_subject(entry);
	entry->process.command_line = strdup(parent->process.command_line);
	entry->process.space = address_space__clone(parent->process.space, record->header.pid);
	return keep_if_whole(entry);
}

void entry__free(struct entry *entry)
{
	if (!entry)
		return;
	pool__drop(entry->process.subject);
	free((char *)entry->process.command_line);
	json_decref(entry->pod);
	address_space__free(entry->process.space);
	free(entry);
}

static void replace_program(struct entry *entry, const char name[COMM_BYTES])
{
	memcpy(entry->name, name, sizeof(entry->name) - 1);
	entry->live_id = entry->process.pid;
	entry->reloaded_ns = entry->reload_pause_ns = 0;
	entry->variables = (struct variables){ 0 };
	entry->has_claim = false;
	address_space__clear(entry->process.space);
}

static bool has_new_arguments(struct entry *entry)
{
	const char *line = entry->process.command_line;
	size_t bytes, same = 0;
	char *text;

	if (procfs__read(entry->live_id, "cmdline", EXEC_MAX_ARGUMENT_BYTES, &text, &bytes))
		return false;
	while (bytes && !text[bytes - 1])
		bytes--;
	while (same < bytes && line[same] == (text[same] ?: ' '))
		same++;
	free(text);
	return bytes && (same < bytes || line[same]);
}

bool entry__recover_exec(struct entry *entry)
{
	struct identity before = entry->identity;
	struct process_facts facts = { 0 };

	if (entry->process.exited || !has_new_arguments(entry) ||
	    procfs__read_facts(entry->process.pid, &facts))
		return false;
	replace_program(entry, facts.name);
	describe_from_procfs(entry, &before);
	return true;
}

void entry__exec(struct entry *entry, const struct exec_record *record)
{
	struct identity before = entry->identity;

	replace_program(entry, record->header.comm);
	if ((record->header.flags & RECORD_INCOMPLETE) && describe_from_procfs(entry, &before))
		return;
	describe(entry, (struct string_block){ record->arguments, record->argument_bytes },
		 (struct string_block){ record->environment, record->environment_bytes }, &before);
}

void entry__rename(struct entry *entry, const char *name)
{
	struct string_block arguments;
	char *text;

	snprintf(entry->name, sizeof(entry->name), "%.*s", COMM_BYTES - 1, name);
	update_subject(entry);
	/* setproctitle(), which Ray and vLLM call, rewrites the arguments as well. */
	if (procfs__read(entry->live_id, "cmdline", EXEC_MAX_ARGUMENT_BYTES, &text,
			 &arguments.bytes))
		return;
	arguments.data = text;
	if (arguments.bytes)
		set_command_line(entry, arguments);
	free(text);
}

bool entry__claims_rank(struct entry *entry, uint64_t record_ns)
{
	struct string_block environment;
	bool had_claim = entry->has_claim;
	int32_t rank = entry->claimed.rank;
	char buffer[1024];

	if (record_ns < entry->next_look_ns || entry->process.exited || entry->identity.launcher ||
	    entry->identity.wrapper)
		return false;
	entry->next_look_ns = clock__monotonic_ns() + LOOK_INTERVAL_NS;
	if (variables__read_ranks(&entry->variables, entry->process.space, buffer, sizeof(buffer),
				  &environment)) {
		entry->claimed = entry->identity;
		entry->has_claim = identity__update_rank(&entry->claimed, environment);
	}
	if (!had_claim || !entry->has_claim || rank != entry->claimed.rank)
		return false;
	entry->has_claim = false;
	return true;
}

void entry__grant_claim(struct entry *entry)
{
	entry->identity = entry->claimed;
	update_subject(entry);
}

uint32_t process__live_id(struct process *process)
{
	struct entry *entry = (struct entry *)process;

	procfs__find_live_thread(process->pid, &entry->live_id);
	return entry->live_id;
}
