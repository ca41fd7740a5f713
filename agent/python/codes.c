#include "agent/python/codes.h"

#include <errno.h>

#include "agent/python/lines.h"
#include "agent/python/text.h"
#include "common/clock.h"
#include "common/hash.h"

#define MAX_BYTES (16 << 20)
#define AGE_PERIOD_NS (60 * NS_PER_S)
#define CROWDED_AGE_PERIOD_NS NS_PER_S
/* Freeing comes a period after retracting, so that no record in a ring names a code that is gone.
 */
#define RETRACT_AGE 2

struct code {
	uint64_t id;
	uint64_t address, globals; /* globals is 0 once the name is final */
	const char *name, *file;
	uint32_t first_line;
	uint32_t age; /* periods since it was last used */
	bool hidden;
	line_ranges lines;
	size_t bytes;
	UT_hash_handle hh;
};

struct codes {
	struct pool *pool;
	code_retractor retract;
	void *context;
	struct code *by_id;
	size_t bytes;
	uint64_t aged_ns;
};

struct codes *codes__new(struct pool *pool, code_retractor retract, void *context)
{
	struct codes *codes = malloc(sizeof(*codes));

	if (codes)
		*codes = (struct codes){ .pool = pool, .retract = retract, .context = context };
	return codes;
}

static void drop_frames(struct code *code)
{
	vector__each(range, &code->lines) {
		pool__drop(range->frame);
		range->frame = NULL;
	}
}

static void free_code(struct code *code)
{
	drop_frames(code);
	vector__free(&code->lines);
	pool__drop(code->name);
	pool__drop(code->file);
	free(code);
}

void codes__free(struct codes *codes)
{
	if (!codes)
		return;
	HASH_RELEASE_ALL(codes->by_id, free_code);
	free(codes);
}

static bool fits(const struct python_span *span, size_t bytes, size_t limit)
{
	return span->bytes <= limit && (size_t)span->offset + span->bytes <= bytes &&
	       span->character_bytes >= 1 && span->character_bytes <= 4;
}

static const char *hold_text(struct pool *pool, const struct python_code *record,
			     const struct python_span *span)
{
	const char *text = text__from_python(pool, (const char *)record + span->offset, span->bytes,
					     span->character_bytes);

	pool__hold(text);
	return text;
}

int codes__add(struct codes *codes, const struct python_code *record, size_t bytes)
{
	struct code *code;

	if (bytes < sizeof(*record) || !fits(&record->name, bytes, PYTHON_MAX_TEXT_BYTES) ||
	    !fits(&record->file, bytes, PYTHON_MAX_TEXT_BYTES) ||
	    !fits(&record->lines, bytes, PYTHON_MAX_LINES_BYTES))
		return -EINVAL;
	if (codes__find(codes, record->id))
		return 0;
	code = codes->bytes < MAX_BYTES ? calloc(1, sizeof(*code)) : NULL;
	if (!code)
		return -ENOMEM;
	code->id = record->id;
	code->address = record->address;
	code->globals = record->minor_version < 11 ? record->globals : 0;
	code->first_line = record->first_line;
	code->name = hold_text(codes->pool, record, &record->name);
	code->file = hold_text(codes->pool, record, &record->file);
	/* From 3.13 a frame with no source runs between a class's caller and its __init__. */
	code->hidden = code->first_line == 0 && code->name == code->file;
	if (!lines__decode(record->minor_version, record->first_line,
			   (const uint8_t *)record + record->lines.offset, record->lines.bytes,
			   &code->lines))
		HASH_ADD(hh, codes->by_id, id, sizeof(code->id), code);
	if (!code->hh.tbl) {
		free_code(code);
		return -ENOMEM;
	}
	code->bytes = sizeof(*code) + code->lines.capacity * sizeof(*code->lines.items) +
		      record->name.bytes + record->file.bytes;
	codes->bytes += code->bytes;
	return 0;
}

struct code *codes__find(struct codes *codes, uint64_t id)
{
	struct code *code;

	HASH_FIND(hh, codes->by_id, &id, sizeof(id), code);
	if (code)
		code->age = 0;
	return code;
}

void codes__age(struct codes *codes, uint64_t now_ns)
{
	uint64_t period_ns = codes->bytes > MAX_BYTES / 2 ? CROWDED_AGE_PERIOD_NS : AGE_PERIOD_NS;
	struct code *code, *next;

	if (now_ns - codes->aged_ns < period_ns)
		return;
	codes->aged_ns = now_ns;
	HASH_ITER(hh, codes->by_id, code, next) {
		if (++code->age == RETRACT_AGE)
			codes->retract(codes->context, code->id);
		if (code->age <= RETRACT_AGE)
			continue;
		codes->bytes -= code->bytes;
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow the links */
		HASH_DEL(codes->by_id, code);
		free_code(code);
	}
}

void code__qualify(struct code *code, const struct qualifier *qualifier)
{
	const struct bare_code bare = {
		.address = code->address,
		.globals = code->globals,
		.name = code->name,
		.file = code->file,
		.first_line = code->first_line,
	};
	const char *name;

	if (!code->globals || !qualifier__is_ready(qualifier))
		return;
	code->globals = 0;
	name = qualifier__name(qualifier, &bare);
	if (!name)
		return;
	pool__hold(name);
	pool__drop(code->name);
	code->name = name;
	drop_frames(code);
}

const struct frame *code__frame(struct code *code, struct pool *pool, uint32_t position)
{
	struct line_range *range = lines__find(&code->lines, position);

	if (!range->frame && !code->hidden) {
		range->frame = pool__frame(
			pool,
			&(struct frame){
				.kind = WIRE__FRAME_KIND__FRAME_PYTHON,
				.name = code->name ? code->name : pool__string(pool, "<unnamed>"),
				.file = code->file,
				.line = range->line,
				.first_line = code->first_line,
			});
		pool__hold(range->frame);
	}
	return range->frame;
}
