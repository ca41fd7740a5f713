#include "agent/gpu/driver/probe_set.h"

#include <errno.h>
#include <string.h>

#include "common/log.h"
#include "common/macros.h"

#define MAX_FILES 32

bool probe_set__add(struct probe_set *set, struct object *object, enum probe_library library)
{
	vector__each(entry, &set->entries) {
		if (entry->object == object && entry->library == library)
			return false;
	}
	if (set->entries.count >= MAX_FILES ||
	    vector__push(&set->entries, (struct probe_set_entry){ object, library, NULL, NULL })) {
		log_warn_limited("gpu: not probing one more %s: there is room for %d files",
				 object__name(object), MAX_FILES);
		return false;
	}
	object__hold(object);
	return true;
}

static const char *purpose_of(enum probe_library library)
{
	if (library == PROBE_RARE_SYNC)
		return "for rare calls of";
	return library == PROBE_SYNC ? "for blocking calls of" : "in";
}

static int attach(const struct probe_set *set, struct probe_set_entry *entry)
{
	int err;

	if (!entry->file) {
		entry->file = probe_file__new(entry->object, entry->library);
		if (!entry->file)
			return -ENOMEM;
		if (!entry->file->count && !probe_library__blocks(entry->library))
			log_warn_limited("gpu: %s exports none of the functions to probe; is it "
					 "CUDA's stub library and not the driver's?",
					 object__name(entry->object));
	}
	if (!entry->file->count)
		return 0;
	err = prober__attach(set->prober, object__fd(entry->object), entry->file->points,
			     MIN(entry->file->count, prober__max_points(set->prober)), set->pid,
			     &entry->link);
	if (!err && set->pid != PROBE_EVERY_PROCESS)
		log_debug("gpu: probing %s %s process %u", object__name(entry->object),
			  purpose_of(entry->library), set->pid);
	if (err && err != -ESRCH)
		log_warn_limited("gpu: cannot probe %s: %s; launch probes need root and a kernel "
				 "with CONFIG_UPROBE_EVENTS",
				 object__name(entry->object), strerror(-err));
	return err;
}

int probe_set__attach(struct probe_set *set, enum probe_library library)
{
	int err = 0;

	vector__each(entry, &set->entries) {
		if (entry->library == library && !entry->link)
			err = attach(set, entry) ?: err;
	}
	return err;
}

void probe_set__detach(struct probe_set *set, enum probe_library library)
{
	vector__each(entry, &set->entries) {
		if (entry->library != library)
			continue;
		prober__detach(set->prober, entry->link);
		entry->link = NULL;
	}
}

void probe_set__clear(struct probe_set *set)
{
	vector__each(entry, &set->entries) {
		prober__detach(set->prober, entry->link);
		probe_file__free(entry->file);
		object__drop(entry->object);
	}
	vector__free(&set->entries);
}
