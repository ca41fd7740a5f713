#include "agent/nvml/poller.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>

#include "common/clock.h"
#include "common/log.h"

#define MAX_WAITING 256
/* NVML's wait cannot be interrupted, so it is cut into slices. */
#define WAIT_SLICE_NS (200 * NS_PER_MS)
#define STOP_PATIENCE_NS (3 * WAIT_SLICE_NS)

struct poller {
	struct nvml_driver *driver; /* the thread's */
	uint64_t interval_ns;
	pthread_t thread;

	pthread_mutex_t lock; /* of what follows; never held across a call to the driver */
	pthread_cond_t changed;
	struct poller_news news;
	uint64_t called_ns; /* when the thread entered the driver; 0 outside it */
	bool wanted, stopping, finished, abandoned;
};

static void destroy(struct poller *poller)
{
	nvml_driver__free(poller->driver);
	vector__free(&poller->news.readings);
	pthread_cond_destroy(&poller->changed);
	pthread_mutex_destroy(&poller->lock);
	free(poller);
}

/* The thread holds the lock except in here. Evaluates to the call's result. */
#define IN_DRIVER(poller, call)                                                                    \
	({                                                                                         \
		(poller)->called_ns = clock__monotonic_ns();                                       \
		pthread_mutex_unlock(&(poller)->lock);                                             \
		int result_ = (call);                                                              \
		pthread_mutex_lock(&(poller)->lock);                                               \
		(poller)->called_ns = 0;                                                           \
		result_;                                                                           \
	})

static int sleep_until(struct poller *poller, uint64_t deadline_ns)
{
	struct timespec deadline = { (time_t)(deadline_ns / NS_PER_S),
				     (long)(deadline_ns % NS_PER_S) };

	return pthread_cond_clockwait(&poller->changed, &poller->lock, CLOCK_MONOTONIC, &deadline);
}

static bool is_active(const struct poller *poller)
{
	return poller->wanted && !poller->stopping;
}

static void publish(struct poller *poller, const struct nvml_reading *reading)
{
	size_t room = reading->is_xid ? 2 * MAX_WAITING : MAX_WAITING;

	if (poller->news.readings.count >= room || vector__push(&poller->news.readings, *reading))
		poller->news.missed++;
}

static void watch_until(struct poller *poller, uint64_t deadline_ns)
{
	struct nvml_reading xid;
	uint64_t now_ns;

	while (is_active(poller) && (now_ns = clock__monotonic_ns()) < deadline_ns) {
		unsigned int timeout_ms = MIN(deadline_ns - now_ns, WAIT_SLICE_NS) / NS_PER_MS + 1;
		int err = IN_DRIVER(poller,
				    nvml_driver__wait_for_xid(poller->driver, timeout_ms, &xid));

		if (!err)
			publish(poller, &xid);
		else if (err != -ETIMEDOUT && is_active(poller))
			sleep_until(poller, deadline_ns);
	}
}

static void poll_while_wanted(struct poller *poller, uint32_t devices)
{
	struct nvml_reading reading;

	while (is_active(poller)) {
		uint64_t next_ns = clock__monotonic_ns() + poller->interval_ns;

		for (uint32_t i = 0; i < devices && is_active(poller); i++)
			if (IN_DRIVER(poller, nvml_driver__read(poller->driver, i, &reading)))
				publish(poller, &reading);
		/* A slow driver gets a rest, and Xids their turn. */
		watch_until(poller, MAX(next_ns, clock__monotonic_ns() + poller->interval_ns / 2));
	}
}

static void serve(struct poller *poller)
{
	const char *reason = NULL;
	int devices = IN_DRIVER(poller, nvml_driver__open(poller->driver, &reason));

	if (devices >= 0) {
		poll_while_wanted(poller, (uint32_t)devices);
		IN_DRIVER(poller, (nvml_driver__close(poller->driver), 0));
		return;
	}
	if (devices != -ENODEV) {
		poller->news.missed++;
		log_warn_limited("nvml: cannot start: %s; check that nvidia-smi works where the "
				 "agent runs",
				 reason);
	}
	if (is_active(poller))
		sleep_until(poller, clock__monotonic_ns() + poller->interval_ns);
}

static void *run(void *argument)
{
	struct poller *poller = argument;
	bool abandoned;

	pthread_setname_np(pthread_self(), "nvml");
	pthread_mutex_lock(&poller->lock);
	while (!poller->stopping) {
		if (poller->wanted)
			serve(poller);
		else
			pthread_cond_wait(&poller->changed, &poller->lock);
	}
	poller->finished = true;
	abandoned = poller->abandoned;
	pthread_cond_broadcast(&poller->changed);
	pthread_mutex_unlock(&poller->lock);
	if (abandoned)
		destroy(poller);
	return NULL;
}

int poller__new(struct nvml_driver *driver, uint64_t interval_ns, struct poller **out)
{
	struct poller *poller = malloc(sizeof(*poller));
	int err;

	if (!poller) {
		nvml_driver__free(driver);
		return -ENOMEM;
	}
	*poller = (struct poller){ .driver = driver,
				   .interval_ns = interval_ns,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .changed = PTHREAD_COND_INITIALIZER };
	err = pthread_create(&poller->thread, NULL, run, poller);
	if (err) {
		destroy(poller);
		return -err;
	}
	*out = poller;
	return 0;
}

void poller__free(struct poller *poller)
{
	uint64_t deadline_ns = clock__monotonic_ns() + STOP_PATIENCE_NS;
	pthread_t thread;
	bool finished;

	if (!poller)
		return;
	pthread_mutex_lock(&poller->lock);
	poller->stopping = true;
	pthread_cond_broadcast(&poller->changed);
	while (!poller->finished && !sleep_until(poller, deadline_ns))
		continue;
	thread = poller->thread;
	finished = poller->finished;
	poller->abandoned = !finished;
	pthread_mutex_unlock(&poller->lock);
	if (!finished) {
		pthread_detach(thread);
		return;
	}
	pthread_join(thread, NULL);
	destroy(poller);
}

void poller__want(struct poller *poller, bool wanted)
{
	pthread_mutex_lock(&poller->lock);
	if (poller->wanted != wanted)
		pthread_cond_broadcast(&poller->changed);
	poller->wanted = wanted;
	pthread_mutex_unlock(&poller->lock);
}

struct poller_news poller__take(struct poller *poller)
{
	struct poller_news news;

	pthread_mutex_lock(&poller->lock);
	news = poller->news;
	news.silent_ns = poller->called_ns ? clock__monotonic_ns() - poller->called_ns : 0;
	poller->news = (struct poller_news){ 0 };
	pthread_mutex_unlock(&poller->lock);
	return news;
}
