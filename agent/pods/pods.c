#include "agent/pods/pods.h"

#include <errno.h>
#include <poll.h>

#include "agent/journal.h"
#include "agent/pods/pod.h"
#include "agent/pods/watch.h"

#define JOURNAL "pods"
#define FIRST_LIST_MS 10000

struct pods {
	struct watch *watch;
	const char *data_dir;
	json_t *table;
	pods_listener listener;
	void *context;
};

static bool readmits(json_t *before, const json_t *after)
{
	const char *uid;
	json_t *summary;

	json_object_foreach(before, uid, summary)
		if (pod__read(summary, "").opted_out && json_object_get(after, uid) &&
		    !pod__read(json_object_get(after, uid), "").opted_out)
			return true;
	return false;
}

static void take_news(void *context)
{
	struct pods *pods = context;
	json_t *table = watch__take(pods->watch);
	bool readmitted;

	if (!table || json_equal(table, pods->table)) {
		json_decref(table);
		return;
	}
	readmitted = readmits(pods->table, table);
	json_decref(pods->table);
	pods->table = table;
	journal__save(pods->data_dir, JOURNAL, table);
	if (pods->listener)
		pods->listener(pods->context, readmitted);
}

int pods__new(const struct cluster_options *options, const char *data_dir, struct loop *loop,
	      struct pods **out)
{
	struct pods *pods;
	int err;

	if (!options->enabled)
		return 0;
	pods = calloc(1, sizeof(*pods));
	if (!pods)
		return -ENOMEM;
	pods->data_dir = data_dir;
	pods->table = journal__load(data_dir, JOURNAL);
	err = watch__start(options, &pods->watch);
	err = err ?: loop__watch(loop, watch__fd(pods->watch), take_news, pods);
	if (err) {
		pods__free(pods);
		return err;
	}
	poll(&(struct pollfd){ .fd = watch__fd(pods->watch), .events = POLLIN }, 1, FIRST_LIST_MS);
	take_news(pods);
	*out = pods;
	return 0;
}

void pods__free(struct pods *pods)
{
	if (!pods)
		return;
	watch__free(pods->watch);
	json_decref(pods->table);
	free(pods);
}

void pods__listen(struct pods *pods, pods_listener listener, void *context)
{
	pods->listener = listener;
	pods->context = context;
}

json_t *pods__find(const struct pods *pods, const char *uid)
{
	return json_object_get(pods->table, uid);
}

size_t pods__count(const struct pods *pods)
{
	return json_object_size(pods->table);
}

bool pods__is_connected(const struct pods *pods)
{
	return watch__is_connected(pods->watch);
}
