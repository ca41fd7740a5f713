#include "agent/collectives/plugin.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/collectives/functions.h"
#include "agent/inject/nccl_ring.h"
#include "agent/rings/workload_names.h"
#include "common/clock.h"
#include "common/hash.h"
#include "common/log.h"
#include "common/vector.h"

/* More calls than the ring holds. */
#define MAX_STACKS 16384

struct taken_stack {
	uint32_t ticket;
	const struct thread *thread;
	const struct stack *stack;
	UT_hash_handle hh;
};

struct plugin {
	struct plugin_options options;
	struct ring_reader *ring;
	struct workload_names names;
	struct taken_stack *stacks; /* oldest first */
	VECTOR(struct nccl_call) waiting;
	bool broken;
	bool behind; /* the ring filled before this agent looked */
};

static void lose(const struct plugin *plugin, uint64_t count)
{
	recorder__lose(plugin->options.recorder, plugin->options.process->subject,
		       LOSS_COLLECTIVES_DROPPED, count);
}

int plugin__open(const struct plugin_options *options, struct plugin **out)
{
	struct process *process = options->process;
	struct plugin *plugin = calloc(1, sizeof(*plugin));
	int err = plugin ? ring_reader__find(process__live_id(process), process->namespace_pid,
					     NCCL_RING_TOPIC, &plugin->ring)
			 : -ENOMEM;

	if (err) {
		if (err != -ENOENT)
			log_warn("collectives: cannot read the NCCL plugin of process %u, so it is "
				 "probed instead: %s; use one agent, of the library's version",
				 process->pid, strerror(-err));
		free(plugin);
		return err;
	}
	plugin->options = *options;
	plugin->names = (struct workload_names){ .pool = options->pool,
						 .process = process,
						 .ring = plugin->ring };
	*out = plugin;
	return 0;
}

void plugin__ask_for_stacks(struct plugin *plugin, uint32_t every)
{
	ring_reader__control(plugin->ring, NCCL_CONTROL_STACK_EVERY, every);
	ring_reader__wake(plugin->ring);
}

static struct taken_stack *find_stack(const struct plugin *plugin, uint32_t ticket)
{
	struct taken_stack *found;

	HASH_FIND(hh, plugin->stacks, &ticket, sizeof(ticket), found);
	return found;
}

static void free_stack(struct taken_stack *taken)
{
	pool__drop(taken->thread);
	pool__drop(taken->stack);
	free(taken);
}

static void remove_stack(struct plugin *plugin, struct taken_stack *taken)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow uthash's lists */
	HASH_DEL(plugin->stacks, taken);
	free_stack(taken);
}

/* Ends the stack in NCCL, where a probe would have ended it. */
static const struct stack *without_plugin(struct pool *pool, const struct stack *stack)
{
	uint32_t own = 0;

	while (stack && own < stack->count && stack->frames[own]->library &&
	       function_set__is_in(SET_PLUGIN, stack->frames[own]->library))
		own++;
	return own ? pool__stack(pool, stack->frames + own, stack->count - own, stack->truncated)
		   : stack;
}

void plugin__add_stack(struct plugin *plugin, uint32_t ticket, const struct resolved *hit)
{
	struct taken_stack *taken = find_stack(plugin, ticket) ? NULL : calloc(1, sizeof(*taken));

	if (!taken)
		return;
	taken->ticket = ticket;
	taken->thread = hit->thread;
	taken->stack = without_plugin(plugin->options.pool, hit->stack);
	pool__hold(taken->thread);
	pool__hold(taken->stack);
	HASH_ADD(hh, plugin->stacks, ticket, sizeof(ticket), taken);
	if (!taken->hh.tbl)
		free_stack(taken);
	else if (HASH_COUNT(plugin->stacks) > MAX_STACKS)
		remove_stack(plugin, plugin->stacks);
}

static const char *text_of(struct plugin *plugin, uint32_t name)
{
	return workload_names__text(&plugin->names, name) ?: "";
}

static void describe(struct plugin *plugin, const struct nccl_call *record,
		     struct collective_detail *detail)
{
	const char *protocol = text_of(plugin, record->protocol);
	char algorithm[COLLECTIVE_WORD_BYTES];

	*detail = (struct collective_detail){ .backend = "nccl", .rank = -1, .peer = -1 };
	snprintf(detail->communicator, sizeof(detail->communicator), "%016" PRIx64,
		 record->communicator);
	if (record->rank >= 0 && record->rank < record->size) {
		detail->rank = record->rank;
		detail->size = record->size;
	}
	if (operation__has_peer(text_of(plugin, record->operation)))
		detail->peer = record->peer;
	element_type__from_nccl_name(detail, text_of(plugin, record->type));
	snprintf(algorithm, sizeof(algorithm), "%s%s%s", text_of(plugin, record->algorithm),
		 *protocol ? "/" : "", protocol);
	collective__set_word(detail->algorithm, algorithm, sizeof(algorithm));
}

static void hand_on(struct plugin *plugin, const struct nccl_call *record)
{
	struct taken_stack *taken = record->ticket ? find_stack(plugin, record->ticket) : NULL;
	char operation[COLLECTIVE_WORD_BYTES];
	struct collective_call call = {
		.thread =
			taken ? taken->thread : workload_names__thread(&plugin->names, record->tid),
		.stack = taken ? taken->stack : NULL,
		.time_ns = record->end_ns,
		.count = record->count,
		.sequence = MAX(record->sequence, COLLECTIVE_NO_SEQUENCE),
		.launch_from_ns = record->start_ns ?: 1,
		.launch_until_ns = record->end_ns,
		.more_follow = !record->last,
	};

	collective__set_word(operation, text_of(plugin, record->operation), SIZE_MAX);
	call.operation = pool__string(plugin->options.pool, operation);
	describe(plugin, record, &call.detail);
	if (call.thread && call.operation)
		plugin->options.sink(plugin->options.context, &call);
	else
		lose(plugin, 1);
	if (taken)
		remove_stack(plugin, taken);
}

static void on_record(void *context, const struct ring_record *header)
{
	const struct nccl_call *record = (const struct nccl_call *)header;
	struct plugin *plugin = context;

	if (header->kind != NCCL_RECORD_CALL)
		return;
	if (header->size < sizeof(*record) || record->start_ns > record->end_ns ||
	    record->end_ns > clock__monotonic_ns() + NS_PER_S) {
		lose(plugin, 1);
	} else if (record->end_ns < plugin->options.since_ns) {
		plugin->behind = true;
	} else if (plugin->waiting.count ||
		   (record->ticket && !find_stack(plugin, record->ticket))) {
		lose(plugin, !!vector__push(&plugin->waiting, *record));
	} else {
		hand_on(plugin, record);
	}
}

static void hand_on_waiting(struct plugin *plugin)
{
	vector__each(record, &plugin->waiting)
		hand_on(plugin, record);
	vector__free(&plugin->waiting);
}

static void drain(struct plugin *plugin, bool process_gone)
{
	uint64_t refused;
	int skipped;

	hand_on_waiting(plugin);
	workload_names__refresh(&plugin->names, clock__monotonic_ns());
	plugin->behind = false;
	skipped = ring_reader__drain(plugin->ring, process_gone, on_record, plugin);
	if (skipped < 0 && !plugin->broken) {
		plugin->broken = true;
		log_warn("collectives: the NCCL plugin's ring in process %u is damaged; restart "
			 "the process to see its collectives again",
			 plugin->options.process->pid);
		lose(plugin, LOSS_UNKNOWN);
	}
	refused = ring_reader__take_count(plugin->ring, RING_LOST_RECORDS);
	lose(plugin, MAX(skipped, 0) + (plugin->behind ? 0 : refused));
}

bool plugin__drain(struct plugin *plugin)
{
	drain(plugin, false);
	return plugin->waiting.count;
}

void plugin__close(struct plugin *plugin, bool process_gone)
{
	if (!plugin)
		return;
	ring_reader__control(plugin->ring, NCCL_CONTROL_STACK_EVERY, 0);
	drain(plugin, process_gone);
	hand_on_waiting(plugin);
	HASH_RELEASE_ALL(plugin->stacks, free_stack);
	workload_names__release(&plugin->names);
	ring_reader__free(plugin->ring);
	free(plugin);
}
