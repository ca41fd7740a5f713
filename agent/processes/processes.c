#include "agent/processes/processes.h"

#include <errno.h>
#include <sys/sysmacros.h>

#include "agent/pods/pods.h"
#include "agent/processes/entry.h"
#include "agent/stacks/space.h"
#include "common/clock.h"
#include "common/macros.h"

/* A process still runs in the kernel, and is sampled, for a while after its exit is reported. */
#define LINGER_NS (2 * NS_PER_S)
#define MIN_RELOAD_PAUSE_NS (100 * NS_PER_MS)
#define MAX_RELOAD_PAUSE_NS (60 * NS_PER_S)

struct memory_observer {
	mapping_handler handle;
	void *context;
};

struct processes {
	struct processes_options options;
	struct entry *entries;
	VECTOR(struct process_observer) observers;
	VECTOR(struct memory_observer) memory_observers;
	uint64_t next_reap_ns;
	uint64_t scanned_ns; /* when the last scan began */
};

struct listed {
	uint32_t pid;
	struct process_facts facts;
};

struct listing {
	VECTOR(struct listed) processes;
	int err;
};

struct mapping_target {
	struct processes *processes;
	struct entry *entry;
};

static struct entry *find(const struct processes *processes, uint32_t pid)
{
	struct entry *entry;

	HASH_FIND(hh, processes->entries, &pid, sizeof(pid), entry);
	return entry;
}

static void announce_mapping(void *context, const struct mapping *mapping)
{
	const struct mapping_target *target = context;

	if (!mapping)
		return;
	vector__each(observer, &target->processes->memory_observers) {
		if (mapping->kind == MAPPING_GENERATED)
			observer->handle(observer->context, &target->entry->process, mapping);
	}
	vector__each(observer, &target->processes->observers) {
		if (mapping->object && observer->on_mapping)
			observer->on_mapping(observer->context, &target->entry->process, mapping);
	}
}

static void announce_exec(struct processes *processes, struct entry *entry)
{
	vector__each(observer, &processes->observers) {
		if (observer->on_exec)
			observer->on_exec(observer->context, &entry->process);
	}
}

static void reload(struct processes *processes, struct entry *entry)
{
	struct mapping_target target = { processes, entry };

	entry->reloaded_ns = clock__monotonic_ns();
	if (!entry->process.exited)
		address_space__reload(entry->process.space, announce_mapping, &target);
}

static void mark_exited(struct processes *processes, struct entry *entry)
{
	if (entry->process.exited)
		return;
	entry->process.exited = true;
	entry->exited_ns = clock__monotonic_ns();
	processes->next_reap_ns = MIN(processes->next_reap_ns, entry->exited_ns + LINGER_NS);
}

/* To every module, a process that opts out has left the scope. */
static void honour_opt_out(struct processes *processes, struct entry *entry)
{
	if (entry->process.subject->hidden != HIDDEN_OPTED_OUT || entry->process.exited)
		return;
	kernel__exclude(processes->options.kernel, entry->process.pid);
	mark_exited(processes, entry);
}

static struct entry *insert(struct processes *processes, struct entry *entry, struct entry *parent)
{
	if (!entry)
		return NULL;
	HASH_ADD(hh, processes->entries, process.pid, sizeof(entry->process.pid), entry);
	if (!entry->hh.tbl) {
		entry__free(entry);
		return NULL;
	}
	honour_opt_out(processes, entry);
	vector__each(observer, &processes->observers) {
		if (observer->on_start)
			observer->on_start(observer->context, &entry->process,
					   parent ? &parent->process : NULL);
	}
	return entry;
}

static void remove_entry(struct processes *processes, struct entry *entry)
{
	entry->process.exited = true;
	vector__each(observer, &processes->observers) {
		if (observer->on_exit)
			observer->on_exit(observer->context, &entry->process);
	}
	HASH_DEL(processes->entries, entry);
	entry__free(entry);
}

static struct entry *add_running(struct processes *processes, uint32_t pid,
				 const struct process_facts *facts)
{
	struct entry *parent = find(processes, facts->parent_pid);
	struct entry *entry =
		insert(processes, entry__found(&processes->options, pid, facts, parent), NULL);

	if (entry)
		reload(processes, entry);
	return entry;
}

static struct entry *entry_of_record(struct processes *processes,
				     const struct record_header *record)
{
	struct process_facts facts = { .namespace_pid = record->pid };
	struct entry *entry = find(processes, record->pid);

	if (entry)
		return entry;
	if (procfs__read_facts(record->pid, &facts)) {
		facts.start_boottime_ns = record->time_ns;
		memcpy(facts.name, record->comm, sizeof(facts.name));
	}
	return add_running(processes, record->pid, &facts);
}

static void on_fork(void *context, const struct record_header *header, size_t bytes UNUSED)
{
	const struct fork_record *record = (const void *)header;
	struct processes *processes = context;
	struct entry *old = find(processes, header->pid), *parent;
	struct mapping_target target = { processes, NULL };

	if (old)
		remove_entry(processes, old);
	parent = find(processes, record->parent_pid);
	if (!parent) { /* it was started straight into a cgroup, from outside the scope */
		entry_of_record(processes, header);
		return;
	}
	target.entry = insert(processes, entry__forked(parent, record), parent);
	for (size_t i = 0; target.entry && i < address_space__count(parent->process.space); i++)
		announce_mapping(&target, address_space__at(target.entry->process.space, i));
}

/* For records that only a live process makes: an exited one by that pid is another, or came back.
 */
static struct entry *live_entry_of_record(struct processes *processes,
					  const struct record_header *record)
{
	struct entry *old = find(processes, record->pid);

	if (old && old->process.exited)
		remove_entry(processes, old);
	return entry_of_record(processes, record);
}

static void on_exec(void *context, const struct record_header *header, size_t bytes UNUSED)
{
	struct processes *processes = context;
	struct entry *entry = live_entry_of_record(processes, header);

	if (!entry)
		return;
	entry__exec(entry, (const void *)header);
	honour_opt_out(processes, entry);
	announce_exec(processes, entry);
}

/* Turns "c\0b\0a\0" into "/a/b/c", which takes one byte more. */
static void join_path(const struct mapping_record *record, char *path)
{
	size_t end = MIN(record->path_bytes, sizeof(record->reversed_path));

	path[end] = '\0';
	for (const char *name = record->reversed_path; end;) {
		size_t length = strnlen(name, end - 1);

		end -= length + 1;
		path[end] = '/';
		memcpy(path + end + 1, name, length);
		name += length + 1;
	}
}

static void on_mapping(void *context, const struct record_header *header, size_t bytes UNUSED)
{
	const struct mapping_record *record = (const void *)header;
	struct mapping_target target = { context, entry_of_record(context, header) };
	char path[sizeof(record->reversed_path) + 1];
	struct mapping mapping = {
		.start = record->start,
		.end = record->end,
		.offset = record->offset,
		.device = makedev(record->device >> KERNEL_MINOR_BITS,
				  record->device & ((1U << KERNEL_MINOR_BITS) - 1)),
		.inode = record->inode,
		.path = record->source == MAPPING_SOURCE_VDSO ? "[vdso]" : path,
	};

	if (!target.entry)
		return;
	if (header->flags & RECORD_INCOMPLETE) {
		if (header->time_ns >= target.entry->reloaded_ns)
			reload(context, target.entry);
		return;
	}
	join_path(record, path);
	target.entry->process.mapped_ns = header->time_ns;
	announce_mapping(&target, address_space__add(target.entry->process.space, &mapping));
}

static void on_rename(void *context, const struct record_header *header, size_t bytes UNUSED)
{
	struct entry *entry = entry_of_record(context, header);

	if (entry)
		entry__rename(entry, header->comm);
}

static void on_arrival(void *context, const struct record_header *header, size_t bytes UNUSED)
{
	struct entry *entry = live_entry_of_record(context, header);

	if (!entry)
		return;
	entry->seen_ns = clock__monotonic_ns();
	/* It may have been out of scope for a moment, and mapped something there. */
	if (header->time_ns >= entry->reloaded_ns)
		reload(context, entry);
}

static void on_process_exit(void *context, const struct record_header *header, size_t bytes UNUSED)
{
	struct entry *entry = find(context, header->pid);

	if (!entry)
		return;
	entry->process.ended_ns = header->time_ns;
	entry->process.exit_status = ((const struct exit_record *)header)->status;
	mark_exited(context, entry);
}

static void on_pods(void *context, bool readmitted)
{
	struct processes *processes = context;

	for (struct entry *entry = processes->entries; entry; entry = entry->hh.next) {
		if (entry->process.exited && entry->process.subject->hidden == HIDDEN_OPTED_OUT)
			continue;
		entry__follow_pod(entry);
		honour_opt_out(processes, entry);
	}
	if (!readmitted)
		return;
	/* The scan excludes again those that still opt out. */
	kernel__forget_exclusions(processes->options.kernel);
	for (struct entry *entry = processes->entries, *next; entry; entry = next) {
		next = entry->hh.next;
		if (entry->process.subject->hidden == HIDDEN_OPTED_OUT)
			remove_entry(processes, entry);
	}
	processes__scan(processes);
}

struct processes *processes__new(const struct processes_options *options)
{
	struct processes *processes = calloc(1, sizeof(*processes));

	if (!processes)
		return NULL;
	processes->options = *options;
	processes->next_reap_ns = UINT64_MAX;
	if (options->pods)
		pods__listen(options->pods, on_pods, processes);
	kernel__handle(options->kernel, RECORD_FORK, on_fork, processes);
	kernel__handle(options->kernel, RECORD_EXEC, on_exec, processes);
	kernel__handle(options->kernel, RECORD_MAPPING, on_mapping, processes);
	kernel__handle(options->kernel, RECORD_RENAME, on_rename, processes);
	kernel__handle(options->kernel, RECORD_ARRIVAL, on_arrival, processes);
	kernel__handle(options->kernel, RECORD_EXIT, on_process_exit, processes);
	return processes;
}

void processes__free(struct processes *processes)
{
	if (!processes)
		return;
	HASH_RELEASE_ALL(processes->entries, entry__free);
	vector__free(&processes->observers);
	vector__free(&processes->memory_observers);
	free(processes);
}

int processes__observe_memory(struct processes *processes, mapping_handler handler, void *context)
{
	return vector__push(&processes->memory_observers,
			    (struct memory_observer){ handler, context });
}

int processes__observe(struct processes *processes, const struct process_observer *observer)
{
	return vector__push(&processes->observers, *observer);
}

static void on_task(void *context, const struct task_entry *task)
{
	struct listing *listing = context;
	size_t count = listing->processes.count;

	if (count && listing->processes.items[count - 1].pid == task->pid)
		return;
	if (vector__push(&listing->processes, (struct listed){ .pid = task->pid }))
		listing->err = -ENOMEM;
}

static int compare_ages(const void *first, const void *second)
{
	const struct listed *a = first, *b = second;

	return COMPARE(a->facts.start_boottime_ns, b->facts.start_boottime_ns)
		       ?: COMPARE(a->pid, b->pid);
}

/* Adds the oldest first, because a process's identity depends on its parent's. */
static void add_listed(struct processes *processes, struct listing *listing, uint64_t listed_ns)
{
	struct listed *unknown = listing->processes.items;
	size_t count = 0;

	vector__each(listed, &listing->processes) {
		struct entry *entry = find(processes, listed->pid);

		if (entry)
			entry->seen_ns = listed_ns;
		else if (!procfs__read_facts(listed->pid, &listed->facts))
			unknown[count++] = *listed;
	}
	if (count)
		qsort(unknown, count, sizeof(*unknown), compare_ages);
	for (size_t i = 0; i < count; i++) {
		if (!find(processes, unknown[i].pid))
			add_running(processes, unknown[i].pid, &unknown[i].facts);
	}
}

int processes__scan(struct processes *processes)
{
	uint64_t listed_ns = clock__monotonic_ns();
	struct listing listing = { 0 };
	int err = kernel__list_tasks(processes->options.kernel, on_task, &listing) ?: listing.err;

	if (!err) {
		/* The records say more than /proc does, so they go first. */
		if (processes->entries)
			kernel__drain(processes->options.kernel);
		add_listed(processes, &listing, listed_ns);
		/* One listing can miss a process, when its threads change places in an exec. */
		for (struct entry *entry = processes->entries; entry; entry = entry->hh.next) {
			if (entry->seen_ns < processes->scanned_ns)
				mark_exited(processes, entry);
		}
		processes->scanned_ns = listed_ns;
	}
	vector__free(&listing.processes);
	return err;
}

void processes__reload(struct processes *processes)
{
	for (struct entry *entry = processes->entries; entry; entry = entry->hh.next) {
		if (entry__recover_exec(entry))
			announce_exec(processes, entry);
		reload(processes, entry);
	}
}

bool processes__refresh(struct processes *processes, struct process *process)
{
	struct entry *entry = (struct entry *)process;
	size_t count = address_space__count(process->space);

	if (process->exited || clock__monotonic_ns() < entry->reloaded_ns + entry->reload_pause_ns)
		return false;
	reload(processes, entry);
	if (address_space__count(process->space) != count) {
		entry->reload_pause_ns = MIN_RELOAD_PAUSE_NS;
		return true;
	}
	entry->reload_pause_ns =
		MIN(MAX(2 * entry->reload_pause_ns, MIN_RELOAD_PAUSE_NS), MAX_RELOAD_PAUSE_NS);
	return false;
}

void processes__reap(struct processes *processes, uint64_t drained_ns)
{
	struct entry *entry, *next;

	if (drained_ns < processes->next_reap_ns)
		return;
	processes->next_reap_ns = UINT64_MAX;
	HASH_ITER(hh, processes->entries, entry, next) {
		uint64_t due_ns = entry->exited_ns + LINGER_NS;

		if (entry->process.exited && due_ns <= drained_ns)
			remove_entry(processes, entry);
		else if (entry->process.exited)
			processes->next_reap_ns = MIN(processes->next_reap_ns, due_ns);
	}
}

void processes__remove_all(struct processes *processes)
{
	while (processes->entries)
		remove_entry(processes, processes->entries);
}

struct process *processes__find(const struct processes *processes, uint32_t pid)
{
	return (struct process *)find(processes, pid);
}

/* Then it is a launcher, which set the variable for that child to inherit. */
static bool child_has_claimed_rank(const struct processes *processes, const struct entry *parent)
{
	for (const struct entry *entry = processes->entries; entry; entry = entry->hh.next) {
		if (entry->process.parent_pid == parent->process.pid &&
		    entry->identity.rank == parent->claimed.rank && !entry->identity.inherited &&
		    !entry->process.exited)
			return true;
	}
	return false;
}

struct process *processes__of_record(struct processes *processes,
				     const struct record_header *record)
{
	struct entry *entry = entry_of_record(processes, record);

	if (entry && record->host_pid)
		entry->process.host_pid = record->host_pid;
	if (entry && entry__claims_rank(entry, record->time_ns) &&
	    !child_has_claimed_rank(processes, entry))
		entry__grant_claim(entry);
	return (struct process *)entry;
}

struct process *processes__next(const struct processes *processes, const struct process *process)
{
	return process ? ((const struct entry *)process)->hh.next : (void *)processes->entries;
}
