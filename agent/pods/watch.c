#include "agent/pods/watch.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "agent/pods/pod.h"
#include "common/clock.h"
#include "common/log.h"

#define MIN_PAUSE_MS 100
#define MAX_PAUSE_MS 15000
#define STEADY_NS (10 * NS_PER_S) /* a request that lasted this long ends the backoff */

struct watch {
	struct cluster *cluster;
	pthread_t thread;
	bool has_thread;
	int news_fd;
	json_t *_Atomic news;
	_Atomic bool connected;

	/* These belong to the thread. */
	json_t *table;
	char version[128]; /* "" until the pods have been listed */
};

static int publish(struct watch *watch)
{
	json_t *copy = json_deep_copy(watch->table);

	if (!copy)
		return -ENOMEM;
	json_decref(atomic_exchange(&watch->news, copy));
	eventfd_write(watch->news_fd, 1);
	return 0;
}

static int note_version(struct watch *watch, const json_t *object)
{
	const json_t *version =
		json_object_get(json_object_get(object, "metadata"), "resourceVersion");

	if (!json_string_length(version) || json_string_length(version) >= sizeof(watch->version))
		return -EBADMSG;
	snprintf(watch->version, sizeof(watch->version), "%s", json_string_value(version));
	watch->connected = true;
	return 0;
}

/* Returns whether the table has changed. Most updates of a pod change nothing that we keep. */
static bool put(struct watch *watch, const json_t *object)
{
	const char *uid = pod__uid(object);
	json_t *summary = uid ? pod__summarise(object) : NULL;
	bool changed = summary && !json_equal(summary, json_object_get(watch->table, uid));

	if (changed)
		json_object_set(watch->table, uid, summary);
	json_decref(summary);
	return changed;
}

static int take_list(void *context, json_t *list)
{
	const json_t *items = json_object_get(list, "items");
	struct watch *watch = context;

	if (!items)
		return -EBADMSG;
	json_object_clear(watch->table);
	for (size_t i = 0; i < json_array_size(items); i++)
		put(watch, json_array_get(items, i));
	return publish(watch) ?: note_version(watch, list);
}

static int take_event(void *context, json_t *event)
{
	const char *type = json_string_value(json_object_get(event, "type")) ?: "";
	const json_t *object = json_object_get(event, "object");
	struct watch *watch = context;
	bool changed = false;

	/* Usually 410, for an expired version. After any other, a new list is safe too. */
	if (!strcmp(type, "ERROR"))
		return -ESTALE;
	if (!strcmp(type, "DELETED"))
		changed = !json_object_del(watch->table, pod__uid(object));
	else if (strcmp(type, "BOOKMARK") != 0)
		changed = put(watch, object);
	return (changed ? publish(watch) : 0) ?: note_version(watch, object);
}

static void follow(struct watch *watch)
{
	int err = 0;

	if (!watch->version[0]) {
		err = cluster__request(watch->cluster, NULL, take_list, watch);
		malloc_trim(0); /* whole pods are a hundred times their summaries */
	}
	err = err ?: cluster__request(watch->cluster, watch->version, take_event, watch);
	/* A server that was restored or replaced may not know our version, and may not say so. */
	if (err)
		watch->version[0] = '\0';
	if (err && err != -ESTALE) {
		watch->connected = false;
		eventfd_write(watch->news_fd, 1);
	}
}

static void *run(void *context)
{
	struct watch *watch = context;
	int pause_ms = 0;

	/* Up to half of each pause is random, so that a fleet does not come back all at once. */
	while (cluster__pause(watch->cluster,
			      pause_ms - (int)(clock__monotonic_ns() % (pause_ms / 2 + 1)))) {
		uint64_t start_ns = clock__monotonic_ns();

		follow(watch);
		if (clock__monotonic_ns() - start_ns >= STEADY_NS)
			pause_ms = 0;
		pause_ms = MIN(MAX(2 * pause_ms, MIN_PAUSE_MS), MAX_PAUSE_MS);
	}
	return NULL;
}

int watch__start(const struct cluster_options *options, struct watch **out)
{
	struct watch *watch = calloc(1, sizeof(*watch));
	int err;

	if (!watch)
		return -ENOMEM;
	watch->news_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	watch->table = json_object();
	err = cluster__new(options, &watch->cluster);
	if (!err && (watch->news_fd < 0 || !watch->table ||
		     pthread_create(&watch->thread, NULL, run, watch))) {
		log_error("cannot watch pods: out of memory, descriptors or threads");
		err = -ENOMEM;
	}
	if (err) {
		watch__free(watch);
		return err;
	}
	watch->has_thread = true;
	pthread_setname_np(watch->thread, "pods");
	*out = watch;
	return 0;
}

void watch__free(struct watch *watch)
{
	if (!watch)
		return;
	if (watch->has_thread) {
		cluster__stop(watch->cluster);
		pthread_join(watch->thread, NULL);
	}
	cluster__free(watch->cluster);
	json_decref(watch->table);
	json_decref(watch->news);
	if (watch->news_fd >= 0)
		close(watch->news_fd);
	free(watch);
}

int watch__fd(const struct watch *watch)
{
	return watch->news_fd;
}

json_t *watch__take(struct watch *watch)
{
	eventfd_t count;

	eventfd_read(watch->news_fd, &count);
	return atomic_exchange(&watch->news, NULL);
}

bool watch__is_connected(const struct watch *watch)
{
	return watch->connected;
}
