#include "collector/import/draft.h"

#include <errno.h>

#include "common/utf8.h"

#define MAX_MEMBERS 4096
#define MAX_MEMBER_BYTES (8 << 20) /* of all together */

static struct draft_task *get_thread(struct draft *draft, uint32_t pid, uint32_t tid)
{
	const uint32_t key[] = { pid, tid };

	return table__get(&draft->threads, key, sizeof(key));
}

static int check_task(const struct draft *draft, const struct draft_task *task)
{
	if (MAX(draft->threads.values.count, draft->processes.values.count) > KINETO_MAX_THREADS)
		return -E2BIG;
	return task ? 0 : -ENOMEM;
}

static int add_event(void *context, const struct kineto_record *record, const char *name,
		     const char *detail)
{
	struct draft *draft = context;

	if (record->on_host) {
		struct draft_task *thread = get_thread(draft, record->pid, record->tid);
		int err = check_task(draft, thread);

		if (err)
			return err;
		thread->events++;
		thread->launches += record->kind == WIRE__KIND__KIND_LAUNCH;
	}
	draft->events++;
	draft->kernels += record->kind == WIRE__KIND__KIND_KERNEL;
	draft->first_ns = MIN(draft->first_ns, record->start_ns);
	draft->last_ns = MAX(draft->last_ns, record->start_ns + (int64_t)record->duration_ns);
	fwrite_unlocked(record, sizeof(*record), 1, draft->scratch);
	fwrite_unlocked(name, record->name_bytes + 1, 1, draft->scratch);
	fwrite_unlocked(detail, record->detail_bytes + 1, 1, draft->scratch);
	return ferror_unlocked(draft->scratch) ? -errno : 0;
}

static int set_name(struct draft *draft, struct draft_task *task, const char *name)
{
	int err = check_task(draft, task);

	if (err)
		return err;
	free(task->name);
	task->name = strdup(name);
	return task->name ? 0 : -ENOMEM;
}

static int name_thread(void *context, uint32_t pid, uint32_t tid, const char *name)
{
	return set_name(context, get_thread(context, pid, tid), name);
}

static int name_process(void *context, uint32_t pid, const char *name)
{
	struct draft *draft = context;

	return set_name(draft, table__get(&draft->processes, &pid, sizeof(pid)), name);
}

static void read_placement(struct draft *draft, const struct scan_value *info)
{
	for (size_t i = 0; i < info->member_count; i++) {
		const struct scan_member *member = &info->members[i];
		int64_t number = slice__integer(member->value, -1);

		if (member->inner || number < 0 || number >= INT32_MAX)
			continue;
		if (slice__is(member->key, "rank"))
			draft->origin.claimed = (int32_t)number;
		else if (slice__is(member->key, "world_size"))
			draft->world_size = (uint32_t)number;
		else if (slice__is(member->key, "pg_count"))
			draft->one_group = number == 1;
	}
}

static int add_member(void *context, const char *key, const struct scan_value *value)
{
	struct draft *draft = context;
	const struct slice text = value->text;
	struct draft_member *member;

	if (!strcmp(key, "baseTimeNanoseconds") && !slice__is(text, "null") &&
	    !slice__fixed(text, 0, &draft->base_ns))
		return -ERANGE;
	if (!strcmp(key, "distributedInfo"))
		read_placement(draft, value);
	if (!strcmp(key, "host_name") && slice__starts(text, "\"") && !slice__is(text, "\"\"")) {
		slice__decode(text, draft->origin.node, sizeof(draft->origin.node));
		utf8__make_printable(draft->origin.node);
	}
	if (text.length > KINETO_MAX_DETAIL_BYTES || draft->member_bytes > MAX_MEMBER_BYTES ||
	    draft->members.values.count == MAX_MEMBERS) {
		draft->outcome.shortened++;
		return 0;
	}
	member = table__get(&draft->members, key, strlen(key));
	if (!member)
		return -ENOMEM;
	draft->member_bytes += text.length;
	free(member->text);
	member->text = strndup(text.at, text.length);
	member->is_json = !slice__starts(text, "\"");
	if (member->text && !member->is_json)
		slice__decode(text, member->text, text.length);
	return member->text ? 0 : -ENOMEM;
}

/* The process that launched the most owns the device's work. */
static int find_main_process(struct draft *draft)
{
	const struct draft_task *main = NULL;

	table__each(struct draft_task, thread, &draft->threads) {
		const uint32_t *pid = table__key(thread);
		struct draft_task *process = table__get(&draft->processes, pid, sizeof(*pid));

		if (!process)
			return -ENOMEM;
		process->events += thread->events;
		process->launches += thread->launches;
		if (process->events &&
		    (!main || (COMPARE(process->launches, main->launches)
				       ?: COMPARE(process->events, main->events)) > 0)) {
			main = process;
			draft->origin.pid = *pid;
		}
	}
	return 0;
}

static int place_in_time(struct draft *draft)
{
	int64_t start_ns, end_ns;

	if (__builtin_add_overflow(draft->base_ns, draft->first_ns, &start_ns))
		return -ERANGE;
	if (start_ns < 0) {
		draft->shifted = true;
		draft->base_ns = -draft->first_ns;
		start_ns = 0;
	}
	if (__builtin_add_overflow(draft->base_ns, draft->last_ns, &end_ns))
		return -ERANGE;
	draft->origin.start_ns = (uint64_t)start_ns;
	draft->origin.end_ns = (uint64_t)end_ns;
	return 0;
}

int draft__read(const char *path, FILE *file, struct input_watcher watcher, FILE *scratch,
		off_t offset, struct draft *out)
{
	const struct kineto_visitor visitor = { add_event,  name_thread, name_process,
						add_member, out,         watcher };
	int err;

	*out = (struct draft){
		.path = path,
		.origin = { .pid = 1, .claimed = -1, .rank = -1, .node = DRAFT_UNKNOWN_NODE },
		.first_ns = INT64_MAX,
		.last_ns = INT64_MIN,
		.processes = TABLE(struct draft_task),
		.threads = TABLE(struct draft_task),
		.members = TABLE(struct draft_member),
		.scratch = scratch,
		.offset = offset,
	};
	if (fseeko(scratch, offset, SEEK_SET))
		return -errno;
	err = kineto__read(file, &visitor, &out->outcome);
	if (err || !out->events)
		return err;
	out->origin.digest = out->outcome.digest;
	return fflush(scratch) ? -errno : find_main_process(out) ?: place_in_time(out);
}

void draft__clear(struct draft *draft)
{
	table__each(struct draft_task, process, &draft->processes)
		free(process->name);
	table__each(struct draft_task, thread, &draft->threads)
		free(thread->name);
	table__each(struct draft_member, member, &draft->members)
		free(member->text);
	table__clear(&draft->processes);
	table__clear(&draft->threads);
	table__clear(&draft->members);
}

int draft__each(const struct draft *draft, draft_visitor visit, void *context)
{
	char *text = malloc(KINETO_MAX_NAME_BYTES + KINETO_MAX_DETAIL_BYTES);
	int err = text ? 0 : -ENOMEM;

	if (!err && fseeko(draft->scratch, draft->offset, SEEK_SET))
		err = -errno;
	for (uint64_t i = 0; !err && i < draft->events; i++) {
		struct kineto_record record;

		if (!fread_unlocked(&record, sizeof(record), 1, draft->scratch) ||
		    record.name_bytes >= KINETO_MAX_NAME_BYTES ||
		    record.detail_bytes >= KINETO_MAX_DETAIL_BYTES ||
		    !fread_unlocked(text, record.name_bytes + record.detail_bytes + 2, 1,
				    draft->scratch)) {
			err = -EIO;
			break;
		}
		record.start_ns += draft->base_ns;
		err = visit(context, &record, text, text + record.name_bytes + 1);
	}
	free(text);
	return err;
}
