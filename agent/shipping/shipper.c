#include "agent/shipping/shipper.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "agent/shipping/producer.h"
#include "common/clock.h"
#include "common/log.h"

#define DEFAULT_FLUSH_NS (20 * NS_PER_S)
#define UNREACHABLE_FLUSH_NS (3 * NS_PER_S)
#define MIN_BACKOFF_NS (250 * NS_PER_MS)
#define MAX_BACKOFF_NS (30 * NS_PER_S)
#define IDLE_WAIT_MS 10000
#define BUSY_WAIT_MS 100 /* while a deadline or a backoff runs */

struct shipper {
	struct spool_writer *writer;
	const struct kafka_options *kafka;
	uint64_t flush_ns;
	pthread_t thread;
	bool has_thread;
	int wake_fd;

	_Atomic uint64_t stop_ns; /* when shipper__free() began */
	_Atomic uint64_t damaged, rejected;
	_Atomic uint64_t waiting_ns; /* since when messages wait with no progress; 0 if none does */
	uint64_t spooled_bytes, dropped;

	/* These belong to the thread. */
	struct spool_reader *reader;
	struct producer *producer; /* NULL until retry_ns */
	uint64_t retry_ns, backoff_ns;
};

/* What one round of the thread's loop found. */
struct round {
	bool caught_up;  /* the spool has nothing more to read */
	bool done;       /* and the broker has all that was read */
	bool progressed; /* so there may be room again */
	bool unreachable;
};

static void retry_later(struct shipper *shipper)
{
	producer__free(shipper->producer);
	shipper->producer = NULL;
	spool_reader__rewind(shipper->reader);
	shipper->backoff_ns = MIN(MAX(2 * shipper->backoff_ns, MIN_BACKOFF_NS), MAX_BACKOFF_NS);
	shipper->retry_ns = clock__monotonic_ns() + shipper->backoff_ns;
}

/* Returns 0 at the spool's end, 1 if the producer filled up first, or -errno. */
static int feed(struct shipper *shipper)
{
	struct spool_entry entry;
	int result = 1;

	while (result > 0 && producer__has_room(shipper->producer)) {
		result = spool_reader__next(shipper->reader, &entry);
		if (result > 0)
			producer__send(shipper->producer, &entry);
	}
	if (result < 0)
		log_warn_limited("cannot read the spool: %s", strerror(-result));
	shipper->damaged += spool_reader__take_damaged(shipper->reader);
	return result;
}

static struct round ship(struct shipper *shipper)
{
	struct producer_progress progress;
	bool caught_up;

	if (!shipper->producer && clock__monotonic_ns() >= shipper->retry_ns &&
	    producer__new(shipper->kafka, shipper->wake_fd, &shipper->producer))
		retry_later(shipper);
	if (!shipper->producer)
		return (struct round){ 0 };

	caught_up = feed(shipper) == 0;
	progress = producer__poll(shipper->producer);
	if (progress.finished) {
		int err = spool_reader__acknowledge(shipper->reader, progress.end);

		if (err)
			log_warn_limited("cannot clear sent messages from the spool: %s",
					 strerror(-err));
		shipper->rejected += progress.rejected;
		shipper->backoff_ns = 0;
	}
	if (progress.failed) {
		retry_later(shipper);
		return (struct round){ 0 };
	}
	return (struct round){ .caught_up = caught_up,
			       .done = caught_up && !progress.in_flight,
			       .progressed = progress.finished,
			       .unreachable = progress.unreachable };
}

static void wait_for_news(struct shipper *shipper, const struct round *round)
{
	struct pollfd fds[] = {
		{ .fd = shipper->wake_fd, .events = POLLIN },
		{ .fd = spool_reader__fd(shipper->reader), .events = POLLIN },
	};
	bool busy = shipper->stop_ns || !shipper->producer;
	eventfd_t wakes;

	if (!round->progressed)
		poll(fds, round->caught_up ? 2 : 1, busy ? BUSY_WAIT_MS : IDLE_WAIT_MS);
	eventfd_read(shipper->wake_fd, &wakes);
}

static bool is_out_of_time(const struct shipper *shipper, const struct round *round)
{
	uint64_t waited_ns = clock__monotonic_ns() - shipper->stop_ns;

	return waited_ns >= shipper->flush_ns ||
	       (round->unreachable && waited_ns >= UNREACHABLE_FLUSH_NS);
}

static void *run(void *context)
{
	struct shipper *shipper = context;

	for (;;) {
		/* Read first: once it is set, the round sees the spool's last entry. */
		bool stopping = shipper->stop_ns;
		struct round round = ship(shipper);

		if (round.done)
			shipper->waiting_ns = 0;
		else if (round.progressed || !shipper->waiting_ns)
			shipper->waiting_ns = clock__monotonic_ns();
		if (stopping && round.done)
			return NULL;
		if (stopping && is_out_of_time(shipper, &round))
			break;
		wait_for_news(shipper, &round);
	}
	log_warn("Kafka has not taken every message; the next run with this data folder sends the "
		 "rest");
	return NULL;
}

static int start_thread(struct shipper *shipper, const char *data_dir)
{
	int err = spool_reader__open(data_dir, &shipper->reader);
	sigset_t all, before;

	if (err)
		return err;
	shipper->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (shipper->wake_fd < 0) {
		err = -errno;
		goto fail;
	}
	err = producer__new(shipper->kafka, shipper->wake_fd, &shipper->producer);
	if (err)
		return err;

	/* Signals are for the main thread. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = -pthread_create(&shipper->thread, NULL, run, shipper);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (err)
		goto fail;
	shipper->has_thread = true;
	pthread_setname_np(shipper->thread, "shipper");
	return 0;
fail:
	log_error("cannot start the thread that sends to Kafka: %s", strerror(-err));
	return err;
}

int shipper__new(const struct shipper_options *options, struct shipper **out)
{
	struct shipper *shipper = calloc(1, sizeof(*shipper));
	int err;

	if (!shipper)
		return -ENOMEM;
	shipper->wake_fd = -1;
	shipper->kafka = options->kafka;
	shipper->flush_ns = options->flush_ns ? options->flush_ns : DEFAULT_FLUSH_NS;
	err = spool_writer__open(options->data_dir, options->spool_bytes, &shipper->writer);
	if (!err && options->kafka && options->kafka->brokers)
		err = start_thread(shipper, options->data_dir);
	if (err) {
		shipper__free(shipper);
		return err;
	}
	*out = shipper;
	return 0;
}

void shipper__free(struct shipper *shipper)
{
	if (!shipper)
		return;
	spool_writer__free(shipper->writer);
	if (shipper->has_thread) {
		shipper->stop_ns = clock__monotonic_ns();
		eventfd_write(shipper->wake_fd, 1);
		pthread_join(shipper->thread, NULL);
	}
	producer__free(shipper->producer);
	spool_reader__free(shipper->reader);
	if (shipper->wake_fd >= 0)
		close(shipper->wake_fd);
	free(shipper);
}

int shipper__send(void *shipper, enum topic topic, const char *key, const void *data, size_t bytes)
{
	struct shipper *self = shipper;
	int err = spool_writer__append(self->writer, topic, key, data, bytes);

	self->spooled_bytes += err ? 0 : bytes;
	self->dropped += err != 0;
	if (err)
		log_debug("spool: dropped %zu bytes of %s", bytes, topic__suffix(topic));
	if (err == -ENOBUFS)
		log_warn_limited(
			"the spool is full, so new messages are dropped and counted; check "
			"%s, or raise --spool-size",
			self->has_thread ? "Kafka" : "that a collector reads this data folder");
	else if (err)
		log_warn_limited("cannot write to the spool (%s), so new messages are dropped and "
				 "counted",
				 strerror(-err));
	return err;
}

uint64_t shipper__take_lost(struct shipper *shipper, enum loss loss)
{
	if (loss == LOSS_MESSAGES_DAMAGED)
		return atomic_exchange(&shipper->damaged, 0);
	return loss == LOSS_MESSAGES_REJECTED ? atomic_exchange(&shipper->rejected, 0) : 0;
}

struct shipper_state shipper__state(struct shipper *shipper)
{
	uint64_t waiting_ns = shipper->waiting_ns;

	return (struct shipper_state){ spool_writer__bytes(shipper->writer), shipper->spooled_bytes,
				       shipper->dropped,
				       waiting_ns ? clock__monotonic_ns() - waiting_ns : 0 };
}
