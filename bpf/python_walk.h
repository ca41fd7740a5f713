/*
 * python_walk.h - follows CPython's frames. BPF compiles it for running threads and the agent for
 * sleeping ones, so there is one walker. The including file defines:
 *
 *   PYTHON_STEP                        the linkage of the larger steps
 *   python_read(s, to, bytes, address) reads the process's memory; 0 on success
 *   python_recall_code(s)              the id that s->header vouches for, or 0
 *   python_announce_code(s)            makes code s->id known to the agent; 0 on success
 *
 * In BPF the steps are global functions, which the verifier checks once and not once per turn of a
 * loop. It also assumes that their pointer arguments may be NULL, hence the checks for that.
 */
#ifndef LOCKSTEP_PYTHON_WALK_H
#define LOCKSTEP_PYTHON_WALK_H

#include "bpf/python_records.h"

#define PYTHON_MAX_THREAD_STEPS 1024
#define PYTHON_CHUNK_BYTES 192 /* one read takes a str's header and the usual path with it */
#define PYTHON_TEXT_CHUNKS 6   /* enough for PYTHON_MAX_TEXT_BYTES */
#define PYTHON_LINES_CHUNKS 2
#define PYTHON_PAGE_BYTES 4096

enum {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_LINES
};
enum {
	PYTHON_STOP,
	PYTHON_GO_ON,
	PYTHON_FOUND
};

/* Fields of the struct in the window. The masks prove the bounds to the verifier. */
PYTHON_INLINE __u64 python_word(const struct python_scratch *s, __u32 offset)
{
	return s->window[offset / 8 % (PYTHON_WINDOW_BYTES / 8)];
}

PYTHON_INLINE __u32 python_int(const struct python_scratch *s, __u32 offset)
{
	return python_word(s, offset) >> offset % 8 * 8;
}

PYTHON_INLINE __u64 python_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}

PYTHON_INLINE __u64 python_pointer_at(struct python_scratch *s, __u64 address)
{
	return python_read(s, s->window, 8, address) ? 0 : s->window[0];
}

/* Reads a chunk, or at least as much of it as lies in its first page. Returns the bytes read. */
PYTHON_INLINE __u32 python_read_chunk(struct python_scratch *s, __u64 address)
{
	__u64 rest = PYTHON_PAGE_BYTES - address % PYTHON_PAGE_BYTES;

	if (!python_read(s, s->window, PYTHON_CHUNK_BYTES, address))
		return PYTHON_CHUNK_BYTES;
	asm volatile("" : "+r"(rest)); /* keeps the bound on the register that is used */
	if (rest >= PYTHON_CHUNK_BYTES || python_read(s, s->window, rest, address))
		return 0;
	return rest;
}

/* Hashes the window from hash_start to hash_end, and moves on to the next chunk if there is one. */
PYTHON_STEP int python_hash_chunk(struct python_scratch *s)
{
	__u32 got;

	if (!s)
		return PYTHON_STOP;
	for (__u32 i = 0; i < PYTHON_CHUNK_BYTES / 8; i++) {
		__u32 at = s->hash_start + i * 8;
		__u64 word = python_word(s, at);

		if (at >= PYTHON_CHUNK_BYTES)
			break;
		if (at + 8 > s->hash_end) {
			s->hash = python_mix(s->hash, word & ((1ULL << s->hash_end % 8 * 8) - 1));
			return PYTHON_FOUND;
		}
		s->hash = python_mix(s->hash, word);
	}
	if (s->hash_end == PYTHON_CHUNK_BYTES)
		return PYTHON_FOUND;
	s->hash_start = 0;
	s->hash_end -= PYTHON_CHUNK_BYTES;
	s->hash_address += PYTHON_CHUNK_BYTES;
	got = python_read_chunk(s, s->hash_address);
	return got == PYTHON_CHUNK_BYTES || got >= s->hash_end ? PYTHON_GO_ON : PYTHON_STOP;
}

/* Finds and hashes the contents of one of the code's three objects. 0 on success. */
PYTHON_STEP int python_read_contents(struct python_scratch *s, __u32 which)
{
	struct python_contents *contents;
	__u64 bytes, limit = PYTHON_MAX_LINES_BYTES;
	__u32 got, chunks = PYTHON_LINES_CHUNKS;

	if (!s)
		return -1;
	contents = which == PYTHON_NAME   ? &s->contents[PYTHON_NAME]
		   : which == PYTHON_FILE ? &s->contents[PYTHON_FILE]
					  : &s->contents[PYTHON_LINES];
	s->hash_address = contents->object;
	got = python_read_chunk(s, s->hash_address);
	if (got < PYTHON_BYTES_DATA + 8)
		return -1;
	bytes = python_word(s, PYTHON_OBJECT_SIZE);
	contents->character_bytes = 1;
	s->hash_start = PYTHON_BYTES_DATA;
	if (which != PYTHON_LINES) {
		__u32 state = python_int(s, PYTHON_STR_STATE), kind = PYTHON_STR_KIND(state);

		if (kind != 1 && kind != 2 && kind != 4)
			return -1;
		contents->character_bytes = kind;
		bytes *= kind;
		limit = PYTHON_MAX_TEXT_BYTES;
		chunks = PYTHON_TEXT_CHUNKS;
		s->hash_start = state & PYTHON_STR_ASCII ? s->target.layout.ascii_data
							 : s->target.layout.unicode_data;
		if (!(state & PYTHON_STR_COMPACT)) { /* a subclass of str */
			s->hash_address = python_word(s, s->target.layout.unicode_data);
			s->hash_start = 0;
			got = python_read_chunk(s, s->hash_address);
		}
	}
	s->hash = python_mix(s->target.salt, bytes << 3 | contents->character_bytes);
	contents->bytes = bytes < limit ? bytes : limit;
	contents->data = s->hash_address + s->hash_start;
	contents->first_word = python_word(s, s->hash_start);
	s->hash_end = s->hash_start + contents->bytes;
	if (got < PYTHON_CHUNK_BYTES && got < s->hash_end)
		return -1;
	for (__u32 i = 0; i < chunks; i++) {
		int result = python_hash_chunk(s);

		if (result == PYTHON_STOP)
			return -1;
		if (result == PYTHON_FOUND)
			break;
	}
	contents->hash = s->hash;
	return 0;
}

/* Covers the code object in the window from its size to its line table, the last fixed field. */
PYTHON_INLINE __u64 python_hash_header(const struct python_scratch *s)
{
	__u64 hash = python_mix(s->target.salt, s->code);

	for (__u32 at = PYTHON_OBJECT_SIZE; at < PYTHON_OLD_CODE_BYTES; at += 8)
		hash = python_mix(hash, python_word(s, at));
	if (s->target.layout.minor_version >= 11)
		for (__u32 at = PYTHON_OLD_CODE_BYTES; at < PYTHON_CODE_BYTES; at += 8)
			hash = python_mix(hash, python_word(s, at));
	return hash;
}

/*
 * Sets s->id for the code object in the window, or to 0 if its names cannot be read. An address
 * alone will not do: CPython hands a freed code object's memory, and that of its names, straight to
 * the next one. So the id covers the contents.
 */
PYTHON_INLINE void python_identify_code(struct python_scratch *s)
{
	const struct python_layout *layout = &s->target.layout;
	struct python_contents *file = &s->contents[PYTHON_FILE];
	struct python_contents *lines = &s->contents[PYTHON_LINES];
	int same_file = file->object && file->object == python_word(s, layout->code_file);

	s->id = 0;
	s->first_line = python_int(s, layout->code_first_line);
	s->contents[PYTHON_NAME].object = python_word(s, layout->code_name);
	file->object = python_word(s, layout->code_file);
	lines->object = python_word(s, layout->code_lines);
	if ((!same_file && python_read_contents(s, PYTHON_FILE)) ||
	    python_read_contents(s, PYTHON_NAME)) {
		file->object = 0;
		return;
	}
	if (python_read_contents(s, PYTHON_LINES))
		lines->hash = lines->bytes = 0;
	s->id = python_mix(python_mix(s->contents[PYTHON_NAME].hash, s->header), file->hash);
	s->id = python_mix(s->id, lines->hash) * PYTHON_KNOWN_CODES +
		s->header % PYTHON_KNOWN_CODES;
	if (python_announce_code(s))
		s->id = 0;
}

/* Like python_identify_code(), once per walk for each code. Fails if s->code is something else. */
PYTHON_INLINE int python_find_code(struct python_scratch *s)
{
	__u64 slot = (s->code >> 4) * 0x9e3779b97f4a7c15ULL >> 32 & (PYTHON_RECENT_CODES - 1);

	if (s->recent_mask >> slot & 1 && s->recent[slot].address == s->code) {
		s->id = s->recent[slot].id;
		return 0;
	}
	if (python_read(s, s->window, PYTHON_CODE_BYTES, s->code) ||
	    python_word(s, PYTHON_OBJECT_TYPE) != s->target.code_type)
		return -1;
	s->header = python_hash_header(s);
	s->id = python_recall_code(s);
	if (!s->id)
		python_identify_code(s);
	s->recent_mask |= 1U << slot;
	s->recent[slot].address = s->code;
	s->recent[slot].id = s->id;
	return 0;
}

/*
 * 3.11 keeps a _PyCFrame in each call of the eval loop. A call's frames end where those of the
 * call outside it begin, so this looks one ahead.
 */
PYTHON_INLINE void python_look_outward(struct python_scratch *s)
{
	s->outer_frame = s->next_cframe = 0;
	if (s->outer_cframe && !python_read(s, s->window, PYTHON_CFRAME_BYTES, s->outer_cframe)) {
		s->outer_frame = python_word(s, s->target.layout.cframe_frame);
		s->next_cframe = python_word(s, s->target.layout.cframe_previous);
	}
}

PYTHON_INLINE void python_mark_entry(struct python_stack *stack, __u64 anchor)
{
	struct python_frame *last = &stack->frames[(stack->count - 1) % PYTHON_MAX_FRAMES];

	if (stack->count && !(last->position & PYTHON_FRAME_ENTRY)) {
		last->position |= PYTHON_FRAME_ENTRY;
		last->anchor = anchor;
	}
}

/* The offset in bytes of the instruction that the frame in the window is at. */
PYTHON_INLINE __u32 python_position(const struct python_scratch *s)
{
	const struct python_layout *layout = &s->target.layout;
	__u32 position = python_int(s, layout->frame_position);

	if (layout->minor_version >= 11)
		position -= s->code + layout->code_instructions;
	else if (layout->minor_version == 10)
		position *= 2;
	return position & PYTHON_FRAME_ENTRY ? 0 : position; /* negative before the first one */
}

/* Appends s->frame to the stack and moves to its caller. */
PYTHON_STEP int python_next_frame(struct python_stack *stack, struct python_scratch *s)
{
	const struct python_layout *layout;
	struct python_frame *out;
	__u64 frame;

	if (!stack || !s || !s->frame)
		return PYTHON_STOP;
	layout = &s->target.layout;
	frame = s->frame;
	if (python_read(s, s->window, PYTHON_FRAME_BYTES(layout->minor_version), frame))
		goto damaged;
	s->frame = python_word(s, layout->frame_previous);
	if (layout->frame_owner && (__u8)python_int(s, layout->frame_owner) >= PYTHON_OWNER_C) {
		python_mark_entry(stack, frame);
		return PYTHON_GO_ON;
	}
	if (stack->count >= PYTHON_MAX_FRAMES) {
		stack->flags |= PYTHON_STACK_CUT;
		return PYTHON_STOP;
	}
	s->code = python_word(s, layout->frame_code) & ~7ULL; /* 3.14 tags its references */
	s->globals = python_word(s, layout->frame_globals);
	s->position = python_position(s);
	if (s->frame == frame || python_find_code(s))
		goto damaged;

	out = &stack->frames[stack->count++ % PYTHON_MAX_FRAMES];
	out->code = s->id;
	out->position = s->position;
	out->anchor = 0;
	if (layout->minor_version < 11) {
		out->position |= PYTHON_FRAME_ENTRY;
	} else if (layout->minor_version == 11 && s->frame == s->outer_frame) {
		python_mark_entry(stack, s->cframe);
		s->cframe = s->outer_cframe;
		s->outer_cframe = s->next_cframe;
		python_look_outward(s);
	}
	return PYTHON_GO_ON;
damaged:
	stack->flags |= PYTHON_STACK_DAMAGED;
	return PYTHON_STOP;
}

/* Whether s->thread is the wanted thread's state and has a frame. If not, moves to the next. */
PYTHON_STEP int python_try_thread(struct python_scratch *s, __u64 thread_pointer)
{
	const struct python_layout *layout;
	__u64 next;

	if (!s)
		return PYTHON_STOP;
	layout = &s->target.layout;
	if (!s->thread) {
		if (!s->interpreter)
			return PYTHON_STOP;
		s->thread = python_pointer_at(s, s->interpreter + layout->interpreter_threads);
		s->interpreter = python_pointer_at(s, s->interpreter + layout->interpreter_next);
		return PYTHON_GO_ON;
	}
	if (python_read(s, s->window, PYTHON_THREAD_BYTES, s->thread))
		return PYTHON_STOP;
	next = python_word(s, layout->thread_next);
	/*
	 * A thread can have several states: one per interpreter, and until 3.11 those of the
	 * threads that it is starting. The one with a frame is in use.
	 */
	if (python_word(s, layout->thread_id) == thread_pointer) {
		__u64 interpreter = python_word(s, layout->thread_interpreter);

		s->frame = python_word(s, layout->thread_frame);
		if (layout->cframe_previous) {
			s->cframe = s->frame;
			if (python_read(s, s->window, PYTHON_CFRAME_BYTES, s->cframe))
				return PYTHON_STOP;
			s->frame = python_word(s, layout->cframe_frame);
			s->outer_cframe = python_word(s, layout->cframe_previous);
		}
		if (s->frame) {
			s->interpreter = interpreter;
			return PYTHON_FOUND;
		}
	}
	s->thread = next;
	return PYTHON_GO_ON;
}

/*
 * Makes python_try_thread() go through the interpreters' lists. The thread-local pointer to a
 * thread's state is no use: that is NULL while the thread has released the GIL.
 */
PYTHON_INLINE void python_begin_threads(struct python_scratch *s)
{
	s->thread = 0;
	s->interpreter =
		python_pointer_at(s, s->target.runtime + s->target.layout.runtime_interpreters);
}

/* Walks the thread that python_try_thread() found. Returns the bytes of the stack to keep. */
PYTHON_INLINE int python_walk_frames(struct python_stack *stack, struct python_scratch *s)
{
	__u32 count;
	int i;

	stack->count = stack->flags = 0;
	s->recent_mask = 0;
	s->contents[PYTHON_FILE].object = 0;
	if ((__u32)python_pointer_at(s, s->interpreter + s->target.layout.interpreter_collecting))
		stack->flags = PYTHON_STACK_COLLECTING;
	if (s->target.layout.minor_version == 11)
		python_look_outward(s);
	/* From 3.12, every frame may be followed by one that stands for its caller in C. */
	for (i = 0; i <= 2 * PYTHON_MAX_FRAMES; i++)
		if (python_next_frame(stack, s) != PYTHON_GO_ON)
			break;
	count = stack->count;
	/* The outermost frame was called from C, unless we met one that is still being linked in.
	 */
	if (!(stack->flags & PYTHON_STACK_CUT) &&
	    (i > 2 * PYTHON_MAX_FRAMES ||
	     (count &&
	      !(stack->frames[(count - 1) % PYTHON_MAX_FRAMES].position & PYTHON_FRAME_ENTRY))))
		stack->flags |= PYTHON_STACK_DAMAGED;
	return PYTHON_STACK_BYTES(count < PYTHON_MAX_FRAMES ? count : PYTHON_MAX_FRAMES);
}

#endif
