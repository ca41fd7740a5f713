#include "agent/profiles/pool.h"

#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/macros.h"
#include "common/utf8.h"

#define FIRST_BUCKETS 4096

enum value_kind {
	VALUE_TEXT,
	VALUE_FRAME,
	VALUE_STACK,
	VALUE_SUBJECT,
	VALUE_THREAD,
};

struct entry {
	struct entry *next;       /* in its bucket */
	struct entry *next_loose; /* in the pool's loose list, while `loose` */
	struct pool *pool;
	uint32_t hash, holds, bytes, round, scratch;
	uint8_t kind;
	bool loose;
	_Alignas(8) char value[];
};

struct pool {
	struct entry **buckets;
	size_t bucket_count, count, bytes;
	/* Entries that had no holder at some time since the last sweep; it looks at no others. */
	struct entry *loose;
	uint32_t round;
};

static struct entry *entry_of(const void *value)
{
	return (struct entry *)((const char *)value - offsetof(struct entry, value));
}

struct pool *pool__new(void)
{
	struct pool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return NULL;
	pool->bucket_count = FIRST_BUCKETS;
	pool->buckets = calloc(pool->bucket_count, sizeof(struct entry *));
	if (!pool->buckets) {
		free(pool);
		return NULL;
	}
	return pool;
}

void pool__free(struct pool *pool)
{
	if (!pool)
		return;
	for (size_t i = 0; i < pool->bucket_count; i++) {
		for (struct entry *e = pool->buckets[i], *next; e; e = next) {
			next = e->next;
			free(e);
		}
	}
	free(pool->buckets);
	free(pool);
}

static void set_loose(struct entry *e)
{
	if (e->loose)
		return;
	e->loose = true;
	e->next_loose = e->pool->loose;
	e->pool->loose = e;
}

void pool__hold(const void *value)
{
	if (value)
		entry_of(value)->holds++;
}

void pool__drop(const void *value)
{
	if (value && !--entry_of(value)->holds)
		set_loose(entry_of(value));
}

static void visit_parts(const struct entry *e, void (*visit)(const void *value))
{
	const struct subject *subject = (const void *)e->value;
	const struct thread *thread = (const void *)e->value;
	const struct frame *frame = (const void *)e->value;
	const struct stack *stack = (const void *)e->value;

	switch (e->kind) {
	case VALUE_FRAME:
		visit(frame->name);
		visit(frame->library);
		visit(frame->file);
		break;
	case VALUE_STACK:
		for (uint32_t i = 0; i < stack->count; i++)
			visit(stack->frames[i]);
		break;
	case VALUE_SUBJECT:
		visit(subject->job);
		visit(subject->name);
		visit(subject->pod);
		visit(subject->pod_namespace);
		visit(subject->container);
		visit(subject->labels);
		break;
	case VALUE_THREAD:
		visit(thread->subject);
		visit(thread->name);
		break;
	default:
		break;
	}
}

static struct entry **bucket_of(const struct pool *pool, uint32_t hash)
{
	return &pool->buckets[hash & (pool->bucket_count - 1)];
}

/* If this fails the chains only get longer. */
static void add_buckets(struct pool *pool)
{
	struct entry **old = pool->buckets, **grown;
	size_t old_count = pool->bucket_count;

	grown = calloc(old_count * 2, sizeof(struct entry *));
	if (!grown)
		return;
	pool->buckets = grown;
	pool->bucket_count *= 2;
	for (size_t i = 0; i < old_count; i++) {
		for (struct entry *e = old[i], *next; e; e = next) {
			next = e->next;
			e->next = *bucket_of(pool, e->hash);
			*bucket_of(pool, e->hash) = e;
		}
	}
	free(old);
}

/* Values are compared as bytes, so callers clear their padding. A NUL follows each copy. */
static const void *intern(struct pool *pool, enum value_kind kind, const void *value, size_t bytes)
{
	uint32_t hash = (uint32_t)XXH3_64bits(value, bytes);
	struct entry *e;

	for (e = *bucket_of(pool, hash); e; e = e->next)
		if (e->hash == hash && e->bytes == bytes && e->kind == kind &&
		    !memcmp(e->value, value, bytes))
			return e->value;
	e = malloc(sizeof(*e) + bytes + 1);
	if (!e)
		return NULL;
	if (pool->count >= pool->bucket_count)
		add_buckets(pool);
	*e = (struct entry){ .next = *bucket_of(pool, hash),
			     .pool = pool,
			     .hash = hash,
			     .bytes = (uint32_t)bytes,
			     .kind = kind };
	memcpy(e->value, value, bytes);
	e->value[bytes] = '\0';
	*bucket_of(pool, hash) = e;
	pool->count++;
	pool->bytes += sizeof(*e) + bytes;
	set_loose(e);
	visit_parts(e, pool__hold);
	return e->value;
}

const char *pool__text(struct pool *pool, const char *bytes, size_t length)
{
	char valid[POOL_MAX_TEXT_BYTES];

	if (!length)
		return NULL;
	length = MIN(length, sizeof(valid));
	memcpy(valid, bytes, length);
	utf8__make_valid(valid, length);
	return intern(pool, VALUE_TEXT, valid, length);
}

const char *pool__string(struct pool *pool, const char *string)
{
	return string ? pool__text(pool, string, strlen(string)) : NULL;
}

const struct frame *pool__frame(struct pool *pool, const struct frame *frame)
{
	struct frame clean;

	memset(&clean, 0, sizeof(clean));
	clean.name = frame->name;
	clean.library = frame->library;
	clean.file = frame->file;
	clean.offset = frame->offset;
	clean.line = frame->line;
	clean.first_line = frame->first_line;
	clean.kind = frame->kind;
	clean.scanned = frame->scanned;
	return intern(pool, VALUE_FRAME, &clean, sizeof(clean));
}

const struct stack *pool__stack(struct pool *pool, const struct frame *const *frames, size_t count,
				bool truncated)
{
	union {
		struct stack stack;
		char room[sizeof(struct stack) + STACK_MAX_FRAMES * sizeof(void *)];
	} clean;

	memset(&clean.stack, 0, sizeof(clean.stack));
	clean.stack.truncated = truncated || count > STACK_MAX_FRAMES;
	clean.stack.count = count = MIN(count, STACK_MAX_FRAMES);
	if (count)
		memcpy(clean.stack.frames, frames, count * sizeof(void *));
	return intern(pool, VALUE_STACK, &clean, sizeof(clean.stack) + count * sizeof(void *));
}

const struct subject *pool__subject(struct pool *pool, const struct subject *subject)
{
	struct subject clean;

	memset(&clean, 0, sizeof(clean));
	clean.job = subject->job;
	clean.name = subject->name;
	clean.pod = subject->pod;
	clean.pod_namespace = subject->pod_namespace;
	clean.container = subject->container;
	clean.labels = subject->labels;
	clean.hidden = subject->hidden;
	clean.start_ns = subject->start_ns;
	clean.pid = subject->pid;
	clean.rank = subject->rank;
	clean.world_size = subject->world_size;
	clean.helper = subject->helper;
	return intern(pool, VALUE_SUBJECT, &clean, sizeof(clean));
}

const struct thread *pool__thread(struct pool *pool, const struct subject *subject, uint32_t tid,
				  const char *name)
{
	struct thread clean;

	if (!subject)
		return NULL;
	memset(&clean, 0, sizeof(clean));
	clean.subject = subject;
	clean.name = pool__string(pool, name);
	clean.tid = tid;
	return intern(pool, VALUE_THREAD, &clean, sizeof(clean));
}

static void remove_entry(struct pool *pool, struct entry *e)
{
	struct entry **link = bucket_of(pool, e->hash);

	while (*link != e)
		link = &(*link)->next;
	*link = e->next;
	pool->count--;
	pool->bytes -= sizeof(*e) + e->bytes;
	visit_parts(e, pool__drop);
	free(e);
}

void pool__sweep(struct pool *pool)
{
	struct entry *e;

	while ((e = pool->loose)) {
		pool->loose = e->next_loose;
		e->loose = false;
		if (!e->holds)
			remove_entry(pool, e);
	}
}

size_t pool__bytes(const struct pool *pool)
{
	return pool->bytes;
}

void pool__new_round(struct pool *pool)
{
	pool->round++;
}

uint32_t *pool__scratch(struct pool *pool, const void *value)
{
	struct entry *e = entry_of(value);

	if (e->round != pool->round) {
		e->round = pool->round;
		e->scratch = 0;
	}
	return &e->scratch;
}
