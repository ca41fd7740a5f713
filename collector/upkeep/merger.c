#include "collector/upkeep/merger.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <string.h>

#include "collector/upkeep/merged_tables.h"
#include "common/macros.h"

#define TOTAL_BYTES 48

struct total_key {
	uint32_t kind, thread, stack, name, action, detail;
	double mean_bytes;
};

struct merged_total {
	Wire__Total wire;
	Wire__Range range;
	size_t capacity; /* of its buckets */
};

struct merged_vitals {
	Wire__Vitals wire;
	Wire__Throttling throttling;
	uint64_t told_ns;
};

struct merger {
	Wire__Batch batch;
	Wire__Profile profile;
	struct merged_tables tables;
	struct table totals, vitals, losses;
	size_t buckets;
	enum merger_part part;
};

struct merger *merger__new(enum merger_part part)
{
	struct merger *m = calloc(1, sizeof(*m));

	if (!m)
		return NULL;
	wire__batch__init(&m->batch);
	wire__profile__init(&m->profile);
	m->batch.node = m->batch.job = NULL;
	m->part = part;
	m->totals = TABLE(struct merged_total);
	m->vitals = TABLE(struct merged_vitals);
	m->losses = TABLE(Wire__Loss);
	if (!merged_tables__init(&m->tables))
		return m;
	merger__free(m);
	return NULL;
}

void merger__free(struct merger *m)
{
	if (!m)
		return;
	table__each(struct merged_total, total, &m->totals) {
		free(total->wire.buckets);
		free(total->wire.bucket_counts);
	}
	table__clear(&m->totals);
	table__clear(&m->vitals);
	table__clear(&m->losses);
	merged_tables__clear(&m->tables);
	free(m->batch.node);
	free(m->batch.job);
	free(m);
}

static void add_count(uint64_t *sum, uint64_t part)
{
	*sum += MIN(part, UINT64_MAX - *sum);
}

static void add_amount(double *sum, double part)
{
	*sum = fmin(*sum + part, DBL_MAX);
}

static int grow_buckets(struct merged_total *sum)
{
	size_t capacity = sum->capacity * 2 + 4;
	uint32_t *buckets = reallocarray(sum->wire.buckets, capacity, sizeof(*buckets));
	uint64_t *counts;

	if (!buckets)
		return -ENOMEM;
	sum->wire.buckets = buckets;
	counts = reallocarray(sum->wire.bucket_counts, capacity, sizeof(*counts));
	if (!counts)
		return -ENOMEM;
	sum->wire.bucket_counts = counts;
	sum->capacity = capacity;
	return 0;
}

static int add_bucket(struct merger *m, struct merged_total *sum, uint32_t bucket, uint64_t count)
{
	Wire__Total *t = &sum->wire;
	size_t i = 0;

	while (i < t->n_buckets && t->buckets[i] != bucket)
		i++;
	if (i == t->n_buckets) {
		if (i == sum->capacity && grow_buckets(sum))
			return -ENOMEM;
		t->buckets[i] = bucket;
		t->bucket_counts[i] = 0;
		t->n_buckets = t->n_bucket_counts = i + 1;
		m->buckets++;
	}
	add_count(&t->bucket_counts[i], count);
	return 0;
}

static void add_range(struct merged_total *sum, const Wire__Range *range)
{
	if (!sum->wire.range) {
		wire__range__init(&sum->range);
		sum->range.least = range->least;
		sum->range.most = range->most;
		sum->wire.range = &sum->range;
	}
	sum->range.sum += range->sum;
	sum->range.least = MIN(sum->range.least, range->least);
	sum->range.most = MAX(sum->range.most, range->most);
}

static struct total_key key_of(struct merged_tables *tables, const Wire__Total *part,
			       uint32_t stack)
{
	struct total_key key = { (uint32_t)part->kind,
				 merged_tables__thread(tables, part->thread),
				 stack,
				 merged_tables__string(tables, part->name),
				 merged_tables__string(tables, part->action),
				 merged_tables__string(tables, part->detail),
				 -1 };

	/* Readers scale these bytes by the weight, which adds up only for calls of one size. */
	if (part->kind == WIRE__KIND__KIND_COLLECTIVE && part->weight != (double)part->count)
		key.mean_bytes = (double)part->bytes / (double)MAX(part->count, 1);
	return key;
}

static int add_total(struct merger *m, struct merged_total *sum, const Wire__Total *part)
{
	const struct total_key *key = table__key(sum);
	int err = 0;

	if (!sum->wire.base.descriptor) {
		wire__total__init(&sum->wire);
		sum->wire.kind = part->kind;
		sum->wire.thread = key->thread;
		sum->wire.stack = key->stack;
		sum->wire.name = key->name;
		sum->wire.action = key->action;
		sum->wire.detail = key->detail;
	}
	add_count(&sum->wire.count, part->count);
	add_count(&sum->wire.bytes, part->bytes);
	add_count(&sum->wire.seen_ns, part->seen_ns);
	add_amount(&sum->wire.weight, part->weight);
	add_amount(&sum->wire.duration_ns, part->duration_ns);
	sum->wire.longest_ns = MAX(sum->wire.longest_ns, part->longest_ns);
	if (part->range && part->count)
		add_range(sum, part->range);
	for (size_t i = 0; i < part->n_buckets && !err; i++)
		err = add_bucket(m, sum, part->buckets[i], part->bucket_counts[i]);
	return err;
}

/* Most of the time goes in waiting for memory, so several are looked up together. */
static int add_totals(struct merger *m, const Wire__Total *const *parts, size_t count)
{
	struct total_key keys[TABLE_KEYS_AT_ONCE];
	struct table_key wanted[TABLE_KEYS_AT_ONCE];
	uint32_t stacks[TABLE_KEYS_AT_ONCE];
	void *sums[TABLE_KEYS_AT_ONCE];
	int err = 0;

	for (size_t i = 0; i < count; i++)
		stacks[i] = parts[i]->stack;
	merged_tables__stacks(&m->tables, stacks, count);
	for (size_t i = 0; i < count; i++) {
		keys[i] = key_of(&m->tables, parts[i], stacks[i]);
		wanted[i] = (struct table_key){ &keys[i], sizeof(keys[i]) };
	}
	table__get_all(&m->totals, wanted, count, sums);
	for (size_t i = 0; i < count && !err; i++)
		err = sums[i] ? add_total(m, sums[i], parts[i]) : -ENOMEM;
	return err;
}

static void add_throttling(struct merger *m, struct merged_vitals *sum,
			   const Wire__Throttling *part)
{
	if (!sum->wire.throttling)
		wire__throttling__init(&sum->throttling);
	sum->wire.throttling = &sum->throttling;
	sum->throttling.cgroup = merged_tables__string(&m->tables, part->cgroup);
	sum->throttling.limit_cpus = part->limit_cpus;
	add_count(&sum->throttling.periods, part->periods);
	add_count(&sum->throttling.throttled_periods, part->throttled_periods);
	add_count(&sum->throttling.throttled_ns, part->throttled_ns);
}

static int add_vitals(struct merger *m, const Wire__Vitals *part, uint64_t told_ns)
{
	uint32_t thread = merged_tables__thread(&m->tables, part->thread);
	struct merged_vitals *sum = table__get(&m->vitals, &thread, sizeof(thread));

	if (!sum)
		return -ENOMEM;
	if (!sum->wire.base.descriptor)
		wire__vitals__init(&sum->wire);
	sum->wire.thread = thread;
	if (told_ns >= sum->told_ns) {
		sum->told_ns = told_ns;
		sum->wire.life = part->life;
		sum->wire.ended_ns = part->ended_ns;
		sum->wire.exit_code = part->exit_code;
	}
	if (part->throttling)
		add_throttling(m, sum, part->throttling);
	return 0;
}

static int add_loss(struct merger *m, const Wire__Loss *part)
{
	Wire__Loss *sum = table__get(&m->losses, part->name, strlen(part->name));

	if (!sum)
		return -ENOMEM;
	if (!sum->base.descriptor)
		wire__loss__init(sum);
	sum->name = (char *)table__key(sum);
	sum->unknown |= part->unknown;
	add_count(&sum->count, part->count);
	return 0;
}

static int add_header(struct merger *m, const Wire__Batch *part)
{
	Wire__Batch *sum = &m->batch;

	if (!m->profile.merged_windows) {
		sum->node = strdup(part->node);
		sum->job = strdup(part->job);
		sum->agent_run = part->agent_run;
		sum->start_ns = part->start_ns;
	}
	if (part->end_ns >= sum->end_ns)
		sum->monotonic_offset_ns = part->monotonic_offset_ns;
	sum->clock_error_ns = MAX(sum->clock_error_ns, part->clock_error_ns);
	sum->sequence = MAX(sum->sequence, part->sequence);
	sum->start_ns = MIN(sum->start_ns, part->start_ns);
	sum->end_ns = MAX(sum->end_ns, part->end_ns);
	add_count(&m->profile.merged_windows, part->profile->merged_windows ?: 1);
	return sum->node && sum->job ? 0 : -ENOMEM;
}

static enum merger_part part_of(const Wire__Total *total)
{
	return total->kind == WIRE__KIND__KIND_BLOCKED || total->kind == WIRE__KIND__KIND_RUNNABLE
		       ? MERGER_WAITS
		       : MERGER_MAIN;
}

static enum merger_part parts_in(const Wire__Profile *profile)
{
	unsigned int parts = profile->merged_windows && profile->n_totals && !profile->n_vitals
				     ? 0
				     : MERGER_MAIN;

	for (size_t i = 0; i < profile->n_totals && parts != MERGER_ALL; i++)
		parts |= part_of(profile->totals[i]);
	return (enum merger_part)parts;
}

int merger__add(struct merger *m, const Wire__Batch *batch)
{
	const Wire__Profile *profile = batch->profile;
	int err;

	if (!(parts_in(profile) & m->part))
		return 0;
	err = add_header(m, batch) ?: merged_tables__enter(&m->tables, batch);
	for (size_t i = 0; i < profile->n_totals && !err;) {
		const Wire__Total *parts[TABLE_KEYS_AT_ONCE];
		size_t count = 0;

		for (; i < profile->n_totals && count < ARRAY_SIZE(parts); i++)
			if (part_of(profile->totals[i]) & m->part)
				parts[count++] = profile->totals[i];
		err = count ? add_totals(m, parts, count) : 0;
	}
	for (size_t i = 0; m->part & MERGER_MAIN && i < profile->n_vitals && !err; i++)
		err = add_vitals(m, profile->vitals[i], batch->end_ns);
	for (size_t i = 0; m->part & MERGER_MAIN && i < batch->n_losses && !err; i++)
		err = add_loss(m, batch->losses[i]);
	return err ?: m->tables.err;
}

bool merger__is_empty(const struct merger *m)
{
	return !m->profile.merged_windows;
}

size_t merger__bytes(const struct merger *m)
{
	return m->tables.bytes + m->totals.values.count * TOTAL_BYTES +
	       m->buckets * sizeof(uint64_t);
}

Wire__Batch *merger__sum(struct merger *m)
{
	if (merged_tables__export(&m->tables, &m->batch))
		return NULL;
	m->profile.totals = (Wire__Total **)m->totals.values.items;
	m->profile.n_totals = m->totals.values.count;
	m->profile.vitals = (Wire__Vitals **)m->vitals.values.items;
	m->profile.n_vitals = m->vitals.values.count;
	m->batch.losses = (Wire__Loss **)m->losses.values.items;
	m->batch.n_losses = m->losses.values.count;
	m->batch.profile = &m->profile;
	return &m->batch;
}
