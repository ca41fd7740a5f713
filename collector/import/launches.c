#include "collector/import/launches.h"

#include <errno.h>

#define NCCL_PREFIX "nccl:"
#define LONGEST_RANGE_DETAIL 4096

struct lane {
	struct launch *first, *end; /* one thread's launches, by time */
	struct call_spans spans;    /* that hold one of them */
};

struct launches {
	VECTOR(struct launch) all;
	VECTOR(uint64_t) executed;
	VECTOR(char *) ranges; /* a name, then a detail */
	struct table lanes;    /* by pid and tid */
	struct table stacks;   /* from the text of a "Call stack" to const struct call * */
	struct call_tree tree;
};

static int64_t middle_ns(const struct kineto_record *record)
{
	return record->start_ns + (int64_t)(record->duration_ns / 2);
}

static int gather(void *context, const struct kineto_record *record, UNUSED const char *name,
		  UNUSED const char *detail)
{
	struct launches *launches = context;

	if (!record->correlation)
		return 0;
	switch (record->kind) {
	case WIRE__KIND__KIND_LAUNCH:
		return vector__push(&launches->all,
				    (struct launch){ record->correlation, middle_ns(record), NULL,
						     record->pid, record->tid, 0 });
	case WIRE__KIND__KIND_KERNEL:
	case WIRE__KIND__KIND_COPY:
	case WIRE__KIND__KIND_MEMSET:
		return vector__push(&launches->executed, record->correlation);
	default:
		return 0;
	}
}

static int compare_ids(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int compare_places(const void *left, const void *right)
{
	const struct launch *a = left, *b = right;
	int by_thread = COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid);

	return by_thread ?: COMPARE(a->middle_ns, b->middle_ns);
}

static void sort(struct launches *launches, int (*compare)(const void *, const void *))
{
	qsort(launches->all.items, launches->all.count, sizeof(struct launch), compare);
}

/* Keeps one call for each correlation that has device work. */
static void keep_executed(struct launches *launches)
{
	size_t kept = 0, next = 0, count = launches->executed.count;
	uint64_t *executed = launches->executed.items;
	struct launch *all = launches->all.items;

	if (count && all) {
		qsort(executed, count, sizeof(*executed), compare_ids);
		sort(launches, compare_ids);
	}
	vector__each(launch, &launches->all) {
		while (next < count && executed[next] < launch->correlation)
			next++;
		if (next < count && executed[next] == launch->correlation &&
		    (!kept || all[kept - 1].correlation != launch->correlation))
			all[kept++] = *launch;
	}
	launches->all.count = kept;
	vector__free(&launches->executed);
}

static int make_lanes(struct launches *launches)
{
	struct lane *lane = NULL;

	sort(launches, compare_places);
	vector__each(launch, &launches->all) {
		const uint32_t key[] = { launch->pid, launch->tid };

		if (!lane || lane->first->pid != launch->pid || lane->first->tid != launch->tid) {
			lane = table__get(&launches->lanes, key, sizeof(key));
			if (!lane)
				return -ENOMEM;
			lane->first = launch;
		}
		lane->end = launch + 1;
	}
	return 0;
}

static struct launch *first_from(const struct lane *lane, int64_t time_ns)
{
	struct launch *low = lane->first, *high = lane->end;

	while (low < high) {
		struct launch *middle = low + (high - low) / 2;

		if (middle->middle_ns < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The frames are separated by ';', and the innermost comes first. */
static const struct call *parse_stack(struct call_tree *tree, struct slice value)
{
	char *text = malloc(value.length), *last;
	const struct call *call = NULL;

	tree->failed |= !text;
	if (!text)
		return NULL;
	slice__decode(value, text, value.length);
	do {
		last = strrchr(text, ';');
		if (last ? last[1] : *text)
			call = call_tree__add_range(tree, call, last ? last + 1 : text, true);
		if (last)
			*last = '\0';
	} while (last);
	free(text);
	return call;
}

const struct call *launches__own_stack(struct launches *launches,
				       const struct kineto_record *record, const char *name,
				       const char *detail)
{
	const struct slice text = { detail + record->calls_at, record->calls_bytes };
	const struct call **call =
		text.length ? table__get(&launches->stacks, text.at, text.length) : NULL;

	if (call && !*call)
		*call = parse_stack(&launches->tree, text);
	return call && *call ? call_tree__add(&launches->tree, *call, name, NULL, 0) : NULL;
}

static int add_range(struct launches *launches, const char *name, const char *detail)
{
	size_t name_bytes = strnlen(name, CALL_MAX_NAME_BYTES);
	char *text;

	if (strlen(detail) > LONGEST_RANGE_DETAIL)
		detail = "";
	text = malloc(name_bytes + strlen(detail) + 2);
	if (!text || vector__push(&launches->ranges, text)) {
		free(text);
		return -ENOMEM;
	}
	text[name_bytes] = '\0';
	stpcpy((char *)mempcpy(text, name, name_bytes) + 1, detail);
	return 0;
}

static int add_span(void *context, const struct kineto_record *record, const char *name,
		    const char *detail)
{
	struct launches *launches = context;
	const uint32_t key[] = { record->pid, record->tid };
	struct call_span span = { record->start_ns, record->start_ns + (int64_t)record->duration_ns,
				  NULL };
	struct lane *lane = record->kind == WIRE__KIND__KIND_OPERATOR
				    ? table__find(&launches->lanes, key, sizeof(key))
				    : NULL;
	struct launch *launch = lane ? first_from(lane, span.start_ns) : NULL;

	if (!launch || launch == lane->end || launch->middle_ns >= span.end_ns)
		return 0;
	if (!strncmp(name, NCCL_PREFIX, strlen(NCCL_PREFIX))) {
		if (add_range(launches, name, detail))
			return -ENOMEM;
		for (; launch < lane->end && launch->middle_ns < span.end_ns && !launch->range;
		     launch++)
			launch->range = (uint32_t)launches->ranges.count;
	}
	span.call = launches__own_stack(launches, record, name, detail)
			    ?: call_tree__add_range(&launches->tree, NULL, name, record->python);
	return span.call ? vector__push(&lane->spans, span) : -ENOMEM;
}

static void set_stacks(void *context, int64_t start_ns, int64_t end_ns, const struct call *call)
{
	struct lane *lane = context;

	for (; lane->first < lane->end && lane->first->middle_ns < end_ns; lane->first++)
		if (lane->first->middle_ns >= start_ns)
			lane->first->call = call;
}

static int find_stacks(struct launches *launches, const struct draft *draft)
{
	int err = make_lanes(launches) ?: draft__each(draft, add_span, launches);

	table__each(struct lane, lane, &launches->lanes) {
		if (!err)
			call_tree__sweep(&launches->tree, &lane->spans, set_stacks, lane);
		vector__free(&lane->spans);
	}
	table__clear(&launches->lanes);
	sort(launches, compare_ids);
	return err ?: launches->tree.failed ? -ENOMEM : 0;
}

int launches__load(const struct draft *draft, struct launches **out)
{
	struct launches *launches = calloc(1, sizeof(*launches));
	int err;

	if (!launches)
		return -ENOMEM;
	launches->lanes = TABLE(struct lane);
	launches->stacks = TABLE(const struct call *);
	call_tree__init(&launches->tree);
	err = draft__each(draft, gather, launches);
	keep_executed(launches);
	if (!err && launches->all.count)
		err = find_stacks(launches, draft);
	if (err) {
		launches__free(launches);
		return err;
	}
	*out = launches;
	return 0;
}

void launches__free(struct launches *launches)
{
	if (!launches)
		return;
	vector__each(range, &launches->ranges)
		free(*range);
	vector__free(&launches->ranges);
	vector__free(&launches->all);
	table__clear(&launches->stacks);
	call_tree__clear(&launches->tree);
	free(launches);
}

_Static_assert(offsetof(struct launch, correlation) == 0, "launches are compared as their ids");

const struct launch *launches__find(const struct launches *launches, uint64_t correlation)
{
	if (!correlation || !launches->all.count)
		return NULL;
	return bsearch(&correlation, launches->all.items, launches->all.count,
		       sizeof(struct launch), compare_ids);
}

bool launch__is(const struct launch *launch, const struct kineto_record *record)
{
	return launch->pid == record->pid && launch->tid == record->tid &&
	       launch->middle_ns == middle_ns(record);
}

bool launches__range(const struct launches *launches, const struct launch *launch,
		     const char **name, const char **detail)
{
	if (!launch || !launch->range)
		return false;
	*name = launches->ranges.items[launch->range - 1];
	*detail = *name + strlen(*name) + 1;
	return true;
}
