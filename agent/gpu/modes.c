#include "agent/gpu/modes.h"

#include <errno.h>
#include <string.h>

#include "agent/journal.h"
#include "common/log.h"
#include "common/macros.h"

#define MAX_RULES 256
#define JOURNAL "modes"

const char *const gpu_mode_names[] = { "on-demand", "sampled", "off", NULL };

struct modes {
	enum gpu_mode node_default;
	const char *data_dir;
	VECTOR(struct request *) rules;
};

bool modes__is_target(const struct request *request, const struct process *process)
{
	const struct subject *subject = process->subject;

	/* A pid may come round again, for another process. */
	if (request->pids && (!request__names_number(request->pids, process->pid) ||
			      subject->start_ns + clock__offset_ns() > request->sent_ns + NS_PER_S))
		return false;
	if (request->job && (!subject->job || strcmp(request->job, subject->job) != 0))
		return false;
	return request__names_number(request->ranks, subject->rank);
}

static bool is_within(const json_t *narrow, const json_t *wide)
{
	return !wide || json_equal(narrow, wide);
}

/* Whether `later` leaves nothing for `earlier` to decide. */
static bool supersedes(const struct request *later, const struct request *earlier)
{
	return later->sent_ns >= earlier->sent_ns && is_within(earlier->pids, later->pids) &&
	       is_within(earlier->ranks, later->ranks) &&
	       (!later->job || (earlier->job && !strcmp(earlier->job, later->job)));
}

static int add_rule(struct modes *modes, const json_t *json)
{
	struct request_error error;
	struct request *rule = request__from_json(json, 0, &error);
	size_t kept = 0;
	int err = 0;

	if (!rule || rule->type != REQUEST_MODE) {
		request__free(rule);
		return -ENOMEM;
	}
	vector__each(other, &modes->rules) {
		if (supersedes(rule, *other))
			request__free(*other);
		else
			modes->rules.items[kept++] = *other;
	}
	modes->rules.count = kept;
	err = kept >= MAX_RULES ? -ENOSPC : vector__push(&modes->rules, rule);
	if (err)
		request__free(rule);
	return err;
}

struct modes *modes__new(enum gpu_mode node_default, const char *data_dir)
{
	struct modes *modes = calloc(1, sizeof(*modes));
	json_t *kept = journal__load(data_dir, JOURNAL);

	if (modes) {
		*modes = (struct modes){ .node_default = node_default, .data_dir = data_dir };
		for (size_t i = 0; i < json_array_size(kept); i++)
			add_rule(modes, json_array_get(kept, i));
		vector__each(rule, &modes->rules)
			if (strcmp((*rule)->mode, "default") != 0)
				log_info("gpu: request %s still sets mode %s; 'lockstep mode "
					 "default' ends that",
					 (*rule)->id, (*rule)->mode);
	}
	json_decref(kept);
	return modes;
}

void modes__free(struct modes *modes)
{
	if (!modes)
		return;
	vector__each(rule, &modes->rules)
		request__free(*rule);
	vector__free(&modes->rules);
	free(modes);
}

int modes__add(struct modes *modes, const struct request *request)
{
	json_t *kept;
	int err;

	/* A restarted agent reads the control topic's recent past again. */
	vector__each(rule, &modes->rules)
		if ((*rule)->sent_ns > request->sent_ns && supersedes(*rule, request))
			return 0;
	err = add_rule(modes, request->json);
	if (err)
		return err;
	kept = json_array();
	vector__each(rule, &modes->rules)
		json_array_append(kept, (*rule)->json);
	journal__save(modes->data_dir, JOURNAL, kept);
	json_decref(kept);
	return 0;
}

enum gpu_mode modes__of(const struct modes *modes, const struct process *process, int own)
{
	const struct request *latest = NULL;

	if (own == GPU_MODE_OFF)
		return GPU_MODE_OFF;
	vector__each(rule, &modes->rules)
		if ((!latest || (*rule)->sent_ns >= latest->sent_ns) &&
		    modes__is_target(*rule, process))
			latest = *rule;
	for (int mode = 0; latest && gpu_mode_names[mode]; mode++)
		if (!strcmp(latest->mode, gpu_mode_names[mode]))
			return mode;
	if (own == GPU_MODE_UNSET || modes->node_default == GPU_MODE_OFF)
		return modes->node_default;
	return own;
}
