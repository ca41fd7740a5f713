#include "common/worker.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#include "common/clock.h"

struct worker {
	worker_turn turn;
	void *context;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool woken, stopping;
};

/* Returns whether to go on. */
static bool rest(struct worker *w, uint64_t length_ns)
{
	uint64_t until_ns = clock__monotonic_ns() + length_ns;
	const struct timespec until = { (time_t)(until_ns / NS_PER_S),
					(long)(until_ns % NS_PER_S) };
	bool stopping;

	pthread_mutex_lock(&w->lock);
	while (!w->woken && !w->stopping)
		if (pthread_cond_clockwait(&w->changed, &w->lock, CLOCK_MONOTONIC, &until))
			break;
	w->woken = false;
	stopping = w->stopping;
	pthread_mutex_unlock(&w->lock);
	return !stopping;
}

static void *work(void *context)
{
	struct worker *w = context;

	while (rest(w, w->turn(w->context)))
		continue;
	return NULL;
}

int worker__start(const char *name, worker_turn turn, void *context, struct worker **out)
{
	struct worker *w = malloc(sizeof(*w));
	int err;

	if (!w)
		return -ENOMEM;
	*w = (struct worker){ turn, context, .lock = PTHREAD_MUTEX_INITIALIZER,
			      .changed = PTHREAD_COND_INITIALIZER };
	err = -pthread_create(&w->thread, NULL, work, w);
	if (err) {
		free(w);
		return err;
	}
	pthread_setname_np(w->thread, name);
	*out = w;
	return 0;
}

static void raise_flag(struct worker *w, bool *flag)
{
	pthread_mutex_lock(&w->lock);
	*flag = true;
	pthread_cond_signal(&w->changed);
	pthread_mutex_unlock(&w->lock);
}

void worker__wake(struct worker *w)
{
	raise_flag(w, &w->woken);
}

void worker__stop(struct worker *w)
{
	if (!w)
		return;
	raise_flag(w, &w->stopping);
	pthread_join(w->thread, NULL);
	free(w);
}
