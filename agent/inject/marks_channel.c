#include "agent/inject/marks_channel.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "agent/inject/system.h"
#include "common/macros.h"

#define DATA_BYTES (1 << 20)
#define NAMES_BYTES (256 << 10)
#define PIECE_BYTES 1024
#define MAX_SUM_PROBES 32
/* Under `lockstep run` an agent is there, and a short program must not end before it is seen. */
#define EXPECTED_AGENT_NS (10 * NS_PER_S)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct channel channel;
static bool agent_stayed_away; /* children inherit it, so that only one process waits */
static uint32_t package;       /* its status at the fork */
static int saved_errno;
static __thread uint32_t own_tid;

static void call_agent(void)
{
	uint64_t now_ns = system__now_ns();
	uint32_t *status;

	if (!channel.writer ||
	    (channel.rang_ns && now_ns < channel.rang_ns + MARKS_ATTENTION_NS / 2))
		return;
	channel.rang_ns = now_ns;
	status = &writer__header(channel.writer)->status[MARKS_STATUS_DOORBELL];
	ADD(*status, 1);
	if (!writer__ring_doorbell(channel.writer))
		STORE(*status, 0);
}

/* The agent must look a thread up while it lives. */
uint32_t channel__tid(void)
{
	if (!own_tid) {
		own_tid = (uint32_t)syscall(SYS_gettid);
		call_agent();
	}
	return own_tid;
}

static void before_fork(void)
{
	pthread_mutex_lock(&lock);
	if (channel.writer)
		package = LOAD(writer__header(channel.writer)->status[MARKS_STATUS_PACKAGE]);
}

static void after_fork_in_parent(void)
{
	pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
	if (channel.opened_ns) {
		own_tid = 0;
		writer__abandon(channel.writer);
		for (unsigned int i = 0; i < channel.metadata_count; i++) {
			free(channel.metadata[i].key);
			free(channel.metadata[i].value);
		}
		memset(&channel, 0, sizeof(channel));
	}
	channel.step_start_ns = system__now_ns();
	pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void on_load(void)
{
	channel.step_start_ns = system__now_ns();
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void open_ring(void)
{
	struct writer_options options = {
		.topic = MARKS_TOPIC,
		.data_bytes = DATA_BYTES,
		.names_bytes = NAMES_BYTES,
		.status[MARKS_STATUS_PACKAGE] = MIN(package, MARKS_PACKAGE_IDLE),
	};
	int err = writer__open(&options, &channel.writer);
	uint32_t *wake;

	channel.opened_ns = system__now_ns();
	if (err) {
		dprintf(STDERR_FILENO,
			"lockstep: steps and actions are not recorded: %s; check this process's "
			"limits on files and memory\n",
			strerror(-err));
		return;
	}
	call_agent();
	if (agent_stayed_away || !secure_getenv("LOCKSTEP_RUN"))
		return;
	wake = &writer__header(channel.writer)->wake;
	system__wait_until_set(wake, channel.opened_ns + EXPECTED_AGENT_NS);
	agent_stayed_away = !LOAD(*wake);
}

static bool put(struct mark *mark, bool vital)
{
	const struct ring_header *header = writer__header(channel.writer);

	if (LOAD(header->head) - LOAD(header->tail) >= DATA_BYTES / 4)
		call_agent();
	mark->record.size = sizeof(*mark) + roundup(mark->piece_bytes, RING_ALIGNMENT);
	return (vital ? writer__put_vital : writer__put)(channel.writer, &mark->record);
}

static void fall_behind(void)
{
	channel.stale_ns = channel.stale_ns ?: system__now_ns();
	channel.stale_tail = LOAD(writer__header(channel.writer)->tail);
}

static void count_unsent(int64_t change)
{
	channel.unsent += change;
	STORE(writer__header(channel.writer)->status[MARKS_STATUS_UNSENT],
	      (uint32_t)MIN(channel.unsent, UINT32_MAX));
}

static struct mark_sum *sum_of_action(uint32_t name)
{
	for (uint32_t probe = 0; probe < MAX_SUM_PROBES; probe++) {
		struct mark_sum *sum =
			&channel.actions[(name * 0x9e3779b1U + probe) % CHANNEL_SUMS];

		if (!sum->count || sum->name == name)
			return sum;
	}
	return NULL;
}

static void add_to_sum(const struct mark *mark)
{
	struct mark_sum *sum =
		mark->record.kind == MARK_STEP ? &channel.steps : sum_of_action(mark->name);

	if (!sum) {
		writer__count(channel.writer, MARKS_LOST, 1);
		return;
	}
	sum->name = mark->name;
	sum->count++;
	sum->time_ns += mark->end_ns - mark->start_ns;
	count_unsent(1);
}

static bool send_sum(struct mark_sum *sum, enum mark_kind kind, bool vital)
{
	struct mark mark = {
		.record.kind = kind, .name = sum->name, .number = sum->count, .end_ns = sum->time_ns
	};

	if (!sum->count)
		return true;
	if (!put(&mark, vital))
		return false;
	count_unsent(-(int64_t)sum->count);
	*sum = (struct mark_sum){ 0 };
	return true;
}

static bool send_sums(bool vital)
{
	bool sent = send_sum(&channel.steps, MARK_STEP_SUM, vital);

	for (int i = 0; i < CHANNEL_SUMS && sent && channel.unsent; i++)
		sent = send_sum(&channel.actions[i], MARK_ACTION_SUM, vital);
	return sent;
}

/* Tells the agent all that it has missed. If the ring fills again, a later call starts over. */
static void catch_up(void)
{
	struct mark reset = { .record.kind = MARK_RESET, .start_ns = channel.stale_ns };

	channel.stale_ns = 0;
	if (!send_sums(false) || !put(&reset, false)) {
		channel.stale_ns = reset.start_ns;
		fall_behind();
		return;
	}
	for (struct open_action *a = channel.open; a < channel.open + channel.open_count; a++)
		channel__send(&channel, &(struct mark){ .record.kind = MARK_BEGIN,
							.tid = a->tid,
							.name = a->name,
							.number = a->handle,
							.start_ns = a->start_ns });
	for (unsigned int i = 0; i < channel.metadata_count; i++)
		channel__send_metadata(&channel, &channel.metadata[i]);
	if (channel.run.serial)
		channel__send_run(&channel, system__now_ns());
}

struct channel *channel__lock(void)
{
	int error = errno;
	const struct ring_header *header;

	pthread_mutex_lock(&lock);
	saved_errno = error;
	if (!channel.opened_ns)
		open_ring();
	if (!channel.writer)
		return &channel;
	header = writer__header(channel.writer);
	/* A new agent knows nothing of what the last one read. */
	if (LOAD(header->wake) != channel.wake) {
		channel.wake = LOAD(header->wake);
		channel.stale_ns = channel.stale_ns ?: system__now_ns();
		catch_up();
	} else if (channel.stale_ns && LOAD(header->tail) != channel.stale_tail) {
		catch_up();
	}
	return &channel;
}

void channel__unlock(void)
{
	int error = saved_errno;

	pthread_mutex_unlock(&lock);
	errno = error;
}

/* Another thread may hold the lock for good by now, so this does not wait for it. */
__attribute__((destructor)) static void on_exit_send_sums(void)
{
	if (pthread_mutex_trylock(&lock))
		return;
	if (channel.unsent)
		send_sums(true);
	pthread_mutex_unlock(&lock);
}

const struct ring_header *channel__agent(const struct channel *c)
{
	const struct ring_header *header = c->writer ? writer__header(c->writer) : NULL;

	return header && LOAD(header->lease_ns) > system__now_ns() ? header : NULL;
}

void channel__await_agent(uint64_t age_ns)
{
	const struct channel *c = channel__lock();
	uint64_t deadline_ns = c->opened_ns + age_ns;
	struct writer *writer = c->writer;
	int error = saved_errno;

	channel__unlock();
	if (writer)
		system__wait_until_set(&writer__header(writer)->wake, deadline_ns);
	errno = error;
}

void channel__send(struct channel *c, struct mark *mark)
{
	if (!c->writer || (!c->stale_ns && put(mark, false)))
		return;
	if (!c->stale_ns)
		fall_behind();
	if (mark->record.kind == MARK_STEP || mark->record.kind == MARK_END)
		add_to_sum(mark);
}

/* The byte at an offset in the two strings laid end to end, each with a NUL. */
static char text_byte(const char *first, size_t first_bytes, const char *second, size_t total,
		      size_t offset)
{
	if (offset == first_bytes || offset == total - 1)
		return '\0';
	return *(offset < first_bytes ? first + offset : second + (offset - first_bytes - 1));
}

bool channel__send_text(struct channel *c, struct mark *mark, const char *first, const char *second)
{
	size_t first_bytes = strnlen(first, MARKS_MAX_TEXT_BYTES);
	size_t total = first_bytes + strnlen(second, MARKS_MAX_TEXT_BYTES - first_bytes) + 2;
	bool sent = c->writer;
	struct {
		struct mark mark;
		char text[PIECE_BYTES + RING_ALIGNMENT];
	} piece;

	for (size_t offset = 0; offset < total && sent; offset += PIECE_BYTES) {
		size_t bytes = MIN(total - offset, PIECE_BYTES);

		piece.mark = *mark;
		if (offset + bytes < total)
			piece.mark = (struct mark){ .record.kind = MARK_TEXT, .number = offset };
		piece.mark.text_bytes = total;
		piece.mark.piece_bytes = bytes;
		for (size_t i = 0; i < bytes; i++)
			piece.text[i] = text_byte(first, first_bytes, second, total, offset + i);
		memset(piece.text + bytes, 0, RING_ALIGNMENT);
		sent = put(&piece.mark, mark->record.kind == MARK_STOP);
	}
	return sent;
}

void channel__send_warning(struct channel *c, const char *sentence)
{
	struct mark mark = { .record.kind = MARK_WARNING, .start_ns = system__now_ns() };

	mark.end_ns = mark.start_ns + 1;
	channel__send_text(c, &mark, sentence, "");
}

void channel__send_run(struct channel *c, uint64_t now_ns)
{
	struct mark mark = { .record.kind = c->run.active ? MARK_START : MARK_STOP,
			     .name = c->run.options,
			     .number = c->run.serial,
			     .start_ns = c->run.start_ns,
			     .end_ns = now_ns };

	if (c->writer && !channel__send_text(c, &mark, c->run.key, ""))
		fall_behind();
	call_agent();
}

void channel__send_metadata(struct channel *c, const struct metadata_entry *entry)
{
	struct mark mark = { .record.kind = MARK_METADATA };

	if (c->writer && !channel__send_text(c, &mark, entry->key, entry->value))
		fall_behind();
}
