#include "agent/python/walker.h"

#include <stdlib.h>

#define NO_THREAD UINT64_MAX

struct walker {
	struct python_scratch scratch; /* first, so that the walk's steps can find the rest */
	struct address_space *space;
	struct codes *codes;
};

static int python_read(struct python_scratch *s, void *to, size_t bytes, uint64_t address)
{
	return address_space__read(((struct walker *)s)->space, address, to, bytes);
}

static int python_announce_code(struct python_scratch *s);

#define python_recall_code(s) 0 /* a sleeping thread is walked too seldom to gain by it */
#define PYTHON_STEP static
#include "bpf/python_walk.h"

static int python_announce_code(struct python_scratch *s)
{
	struct codes *codes = ((struct walker *)s)->codes;
	size_t bytes = sizeof(struct python_code);
	struct python_code *record;
	int err = 0;

	if (codes__find(codes, s->id))
		return 0;
	record = malloc(bytes + s->contents[PYTHON_NAME].bytes + s->contents[PYTHON_FILE].bytes +
			s->contents[PYTHON_LINES].bytes);
	if (!record)
		return -1;
	*record = (struct python_code){
		.id = s->id,
		.address = s->code,
		.globals = s->globals,
		.minor_version = s->target.layout.minor_version,
		.first_line = s->first_line,
	};
	struct python_span *spans[] = { &record->name, &record->file, &record->lines };

	for (int i = PYTHON_NAME; !err && i <= PYTHON_LINES; i++) {
		const struct python_contents *contents = &s->contents[i];

		*spans[i] =
			(struct python_span){ bytes, contents->bytes, contents->character_bytes };
		if (contents->bytes)
			err = python_read(s, (char *)record + bytes, contents->bytes,
					  contents->data);
		bytes += contents->bytes;
	}
	if (!err)
		err = codes__add(codes, record, bytes);
	free(record);
	return err;
}

void walker__list(const struct python_runtime *target, struct address_space *space,
		  thread_states *states)
{
	struct walker walker = { .scratch.target = *target, .space = space };
	struct python_scratch *s = &walker.scratch;

	states->count = 0;
	python_begin_threads(s);
	for (int i = 0; i < PYTHON_MAX_THREAD_STEPS; i++) {
		struct thread_state_place place = { .address = s->thread };

		if (python_try_thread(s, NO_THREAD) != PYTHON_GO_ON)
			return;
		place.thread_pointer = python_word(s, target->layout.thread_id);
		if (place.address && vector__push(states, place))
			return;
	}
}

size_t walker__walk(const struct python_runtime *target, struct address_space *space,
		    const thread_states *states, uint64_t thread_pointer, struct codes *codes,
		    struct python_stack *stack)
{
	struct walker walker = { .scratch.target = *target, .space = space, .codes = codes };

	vector__each(place, states) {
		walker.scratch.thread = place->address;
		if (place->thread_pointer == thread_pointer &&
		    python_try_thread(&walker.scratch, thread_pointer) == PYTHON_FOUND)
			return python_walk_frames(stack, &walker.scratch);
	}
	return 0;
}
