#include "collector/client/watched_stream.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "collector/client/progress.h"

struct watch {
	FILE *out;
	bool is_shared; /* a terminal or a pager shows `out`, so the line must go before it starts
			 */
	pthread_t thread;
	pthread_mutex_t lock; /* over the rest */
	pthread_cond_t stopped;
	bool stop;
	struct progress progress;
	char label[64];
};

static void *tick(void *context)
{
	struct watch *watch = context;
	struct timespec due;

	clock_gettime(CLOCK_MONOTONIC, &due);
	pthread_mutex_lock(&watch->lock);
	for (unsigned int seconds = 1; !watch->stop; seconds++) {
		due.tv_sec++;
		pthread_cond_clockwait(&watch->stopped, &watch->lock, CLOCK_MONOTONIC, &due);
		snprintf(watch->label, sizeof(watch->label), "working for %u s", seconds);
		if (!watch->stop)
			progress__advance(&watch->progress, 0);
	}
	pthread_mutex_unlock(&watch->lock);
	return NULL;
}

static void stop(struct watch *watch)
{
	pthread_mutex_lock(&watch->lock);
	watch->stop = true;
	progress__hide(&watch->progress);
	pthread_cond_signal(&watch->stopped);
	pthread_mutex_unlock(&watch->lock);
}

static ssize_t pass_on(void *context, const char *data, size_t bytes)
{
	struct watch *watch = context;

	if (watch->is_shared)
		stop(watch);
	pthread_mutex_lock(&watch->lock);
	watch->progress.done_bytes += bytes;
	pthread_mutex_unlock(&watch->lock);
	return (ssize_t)fwrite(data, 1, bytes, watch->out);
}

static int finish(void *context)
{
	struct watch *watch = context;

	stop(watch);
	pthread_join(watch->thread, NULL);
	free(watch);
	return 0;
}

FILE *watched_stream__open(FILE *out)
{
	struct progress progress = progress__begin(NULL, 0);
	struct watch *watch = progress.enabled ? malloc(sizeof(*watch)) : NULL;
	struct stat info;
	FILE *stream;

	if (!watch)
		return NULL;
	*watch = (struct watch){ .out = out,
				 .is_shared = !fstat(fileno(out), &info) && !S_ISREG(info.st_mode),
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .stopped = PTHREAD_COND_INITIALIZER,
				 .progress = progress };
	watch->progress.label = watch->label;
	if (pthread_create(&watch->thread, NULL, tick, watch)) {
		free(watch);
		return NULL;
	}
	stream = fopencookie(watch, "w",
			     (cookie_io_functions_t){ .write = pass_on, .close = finish });
	if (!stream)
		finish(watch);
	return stream;
}
