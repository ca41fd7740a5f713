#include "agent/control/roster.h"

#include <unistd.h>
#include <utlist.h>

#define MAX_DEPARTED 1024

struct roster {
	struct roster_entry *present, *departed; /* the latter oldest first */
	size_t departed_count;
	bool node_has_gpu;
};

struct roster *roster__new(void)
{
	struct roster *roster = calloc(1, sizeof(*roster));

	if (roster)
		roster->node_has_gpu = !access("/proc/driver/nvidia/gpus", F_OK);
	return roster;
}

static void forget(struct roster_entry **list)
{
	struct roster_entry *entry = *list;

	DL_DELETE(*list, entry);
	pool__drop(entry->subject);
	free(entry);
}

void roster__free(struct roster *roster)
{
	if (!roster)
		return;
	while (roster->present)
		forget(&roster->present);
	while (roster->departed)
		forget(&roster->departed);
	free(roster);
}

bool roster__node_has_gpu(const struct roster *roster)
{
	return roster->node_has_gpu;
}

struct roster_entry *roster__entry(struct roster *roster, struct process *process)
{
	struct roster_entry *entry = process->slots[PROCESS_SLOT_CAPTURES];

	if (entry)
		return entry;
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return NULL;
	entry->process = process;
	entry->step = NO_STEP;
	DL_APPEND(roster->present, entry);
	process->slots[PROCESS_SLOT_CAPTURES] = entry;
	return entry;
}

void roster__leave(struct roster *roster, struct process *process, uint64_t now_ns)
{
	struct roster_entry *entry = process->slots[PROCESS_SLOT_CAPTURES];

	if (!entry)
		return;
	process->slots[PROCESS_SLOT_CAPTURES] = NULL;
	entry->process = NULL;
	entry->subject = process->subject;
	entry->left_ns = now_ns;
	pool__hold(entry->subject);
	DL_DELETE(roster->present, entry);
	DL_APPEND(roster->departed, entry);
	roster->departed_count++;
	roster__trim(roster, now_ns);
}

void roster__trim(struct roster *roster, uint64_t now_ns)
{
	while (roster->departed && (roster->departed_count > MAX_DEPARTED ||
				    roster->departed->left_ns + REQUEST_MAX_AGO_NS < now_ns)) {
		forget(&roster->departed);
		roster->departed_count--;
	}
}

static const struct subject *subject_of(const struct roster_entry *entry)
{
	return entry->process ? entry->process->subject : entry->subject;
}

void roster__describe(const struct roster *roster, const struct roster_entry *entry,
		      struct candidate *out)
{
	const struct process *process = entry->process;
	const struct subject *subject = subject_of(entry);

	*out = (struct candidate){ .pid = subject->pid,
				   .job = subject->job,
				   .name = subject->name,
				   .command = process ? process->command_line : NULL,
				   .pod_namespace = subject->pod_namespace,
				   .labels = subject->labels,
				   .rank = subject->rank,
				   .helper = subject->helper,
				   .uses_gpu = entry->uses_gpu || roster->node_has_gpu,
				   .exited = !process,
				   .step = entry->step };
}

static struct roster_entry *after(const struct roster *roster, const struct roster_entry *last)
{
	struct roster_entry *entry = last ? last->next : roster->present;

	return !entry && (!last || last->process) ? roster->departed : entry;
}

bool roster__next(const struct roster *roster, void **cursor, struct candidate *out)
{
	struct roster_entry *entry = after(roster, *cursor);

	while (entry && subject_of(entry)->hidden)
		entry = after(roster, entry);
	if (!entry)
		return false;
	roster__describe(roster, entry, out);
	*cursor = entry;
	return true;
}
