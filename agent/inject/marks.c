/* marks.c - steps, actions and metadata, as lockstep.h offers them. */
#include "agent/inject/marks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/inject/marks_channel.h"
#include "agent/inject/system.h"

/* It goes on in a forked child, where the parent's handles must match nothing. */
static uint64_t last_handle;

EXPORTED int lockstep_api_version(void)
{
	return LOCKSTEP_API_VERSION;
}

EXPORTED void lockstep_step(void)
{
	struct channel *channel = channel__lock();
	struct mark mark = { .record.kind = MARK_STEP,
			     .tid = channel__tid(),
			     .number = channel->step++,
			     .start_ns = channel->step_start_ns,
			     .end_ns = system__now_ns() };

	channel->step_start_ns = mark.end_ns;
	channel__send(channel, &mark);
	channel__unlock();
}

static void send_action(struct channel *channel, enum mark_kind kind,
			const struct open_action *action, uint64_t end_ns)
{
	channel__send(channel, &(struct mark){ .record.kind = kind,
					       .tid = action->tid,
					       .name = action->name,
					       .number = action->handle,
					       .start_ns = action->start_ns,
					       .end_ns = end_ns });
}

static void close_action(struct channel *channel, struct open_action *action, enum mark_kind kind)
{
	const struct open_action *last = channel->open + --channel->open_count;

	send_action(channel, kind, action, system__now_ns());
	memmove(action, action + 1, (size_t)(last - action) * sizeof(*action));
}

static uint64_t begin_action(struct channel *channel, const void *stack, const char *name)
{
	struct open_action action = { .handle = ++last_handle,
				      .tid = channel__tid(),
				      .stack = stack };

	if (channel->open_count == MARKS_MAX_OPEN) {
		close_action(channel, channel->open, MARK_CANCEL);
		if (channel->writer)
			writer__count(channel->writer, MARKS_LOST, 1);
	}
	if (channel->writer)
		action.name = writer__name(channel->writer, name);
	action.start_ns = system__now_ns();
	channel->open[channel->open_count++] = action;
	send_action(channel, MARK_BEGIN, &action, 0);
	return action.handle;
}

EXPORTED uint64_t lockstep_action_start(const char *name)
{
	uint64_t handle = begin_action(channel__lock(), NULL, name);

	channel__unlock();
	return handle;
}

EXPORTED int lockstep_action_stop(uint64_t action)
{
	struct channel *channel = channel__lock();
	unsigned int place = channel->open_count;

	while (place && channel->open[place - 1].handle != action)
		place--;
	if (place)
		close_action(channel, &channel->open[place - 1], MARK_END);
	channel__unlock();
	return place ? 0 : -ENOENT;
}

/* Returns how many actions this thread has on the stack, and sets *top if there are any. */
static int measure_stack(struct channel *channel, const void *stack, struct open_action **top)
{
	uint32_t tid = channel__tid();
	int depth = 0;

	for (unsigned int i = 0; i < channel->open_count; i++) {
		if (channel->open[i].stack == stack && channel->open[i].tid == tid) {
			*top = &channel->open[i];
			depth++;
		}
	}
	return depth;
}

int marks__push(const void *stack, const char *name)
{
	struct channel *channel = channel__lock();
	struct open_action *top;
	int depth = measure_stack(channel, stack, &top);

	begin_action(channel, stack, name);
	channel__unlock();
	return depth;
}

int marks__pop(const void *stack)
{
	struct channel *channel = channel__lock();
	struct open_action *top = NULL;
	int depth = measure_stack(channel, stack, &top);

	if (top)
		close_action(channel, top, MARK_END);
	channel__unlock();
	return depth - 1;
}

static int set_metadata(struct channel *channel, const char *key, const char *value)
{
	struct metadata_entry *entry = channel->metadata, *end = entry + channel->metadata_count;
	char *copy;

	while (entry < end && strcmp(entry->key, key) != 0)
		entry++;
	if (entry == channel->metadata + MARKS_MAX_METADATA)
		return -ENOSPC;
	copy = strdup(value);
	if (copy && entry == end)
		entry->key = strdup(key);
	if (!copy || !entry->key) {
		free(copy);
		return -ENOMEM;
	}
	channel->metadata_count += entry == end;
	free(entry->value);
	entry->value = copy;
	channel__send_metadata(channel, entry);
	return 0;
}

EXPORTED int lockstep_add_metadata(const char *key, const char *value)
{
	int err;

	if (!key || !*key || !value)
		return -EINVAL;
	if (strlen(key) + strlen(value) > MARKS_MAX_TEXT_BYTES)
		return -E2BIG;
	err = set_metadata(channel__lock(), key, value);
	channel__unlock();
	return err;
}
