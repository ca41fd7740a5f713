/*
 * python.bpf.c - walks the current thread's Python frames. A frame is sent as a code id and a
 * position. A code's names and line table go to a ring of their own when it is first met, so the
 * agent has them even if the code is freed or the process exits a moment later.
 */
#include "bpf/kernel_types.h"

#include "bpf/python.h"
#include "bpf/python_trust.h"

#define THREAD_SLOTS 8192

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, __u32);
	__type(value, struct python_runtime);
} python_runtimes SEC(".maps");

/* The interpreters in use, with addresses that count from the start of the mapping. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__type(key, struct python_file);
	__type(value, struct python_runtime);
} python_files SEC(".maps");

/* Each thread's state when it was last walked. Only a guess, so threads may share a slot. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, THREAD_SLOTS);
	__type(key, __u32);
	__type(value, __u64);
} python_threads SEC(".maps");

/* The agent clears a slot to be told again. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PYTHON_KNOWN_CODES);
	__type(key, __u32);
	__type(value, struct python_known);
} python_known SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 21);
} python_codes SEC(".maps");

static __always_inline struct python_known *slot_of(const struct python_scratch *s)
{
	__u32 slot = s->header % PYTHON_KNOWN_CODES;

	return bpf_map_lookup_elem(&python_known, &slot);
}

static __always_inline __u64 python_recall_code(const struct python_scratch *s)
{
	const struct python_known *known = s->target.reuses_code ? NULL : slot_of(s);

	return known ? python_known__recall(known, s->header, s->tick) : 0;
}

#define PYTHON_STEP __noinline
#define python_read(s, to, bytes, address) bpf_probe_read_user(to, bytes, (const void *)(address))
int python_announce_code(struct python_scratch *s);

#include "bpf/python_walk.h"

static __always_inline long copy_contents(struct python_code *code, struct python_span *span,
					  const struct python_contents *contents, __u32 offset,
					  __u32 room)
{
	__u64 bytes = contents->bytes;

	asm volatile("" : "+r"(bytes)); /* keeps the bound on the register that is used */
	if (bytes > room)
		return -1;
	span->offset = offset;
	span->bytes = bytes;
	span->character_bytes = contents->character_bytes;
	return bpf_probe_read_user((char *)code + offset, bytes, (const void *)contents->data);
}

/* A reservation's size must be a constant, so records come in a few sizes. */
static __always_inline int send_code(const struct python_scratch *s, __u32 text_room,
				     __u32 lines_room)
{
	const __u32 start = sizeof(struct python_code);
	struct python_code *code =
		bpf_ringbuf_reserve(&python_codes, start + 2 * text_room + lines_room, 0);

	if (!code)
		return -1;
	code->id = s->id;
	code->address = s->code;
	code->globals = s->globals;
	code->minor_version = s->target.layout.minor_version;
	code->first_line = s->first_line;
	if (copy_contents(code, &code->name, &s->contents[PYTHON_NAME], start, text_room) ||
	    copy_contents(code, &code->file, &s->contents[PYTHON_FILE], start + text_room,
			  text_room)) {
		bpf_ringbuf_discard(code, BPF_RB_NO_WAKEUP);
		return -1;
	}
	if (copy_contents(code, &code->lines, &s->contents[PYTHON_LINES], start + 2 * text_room,
			  lines_room))
		code->lines.bytes = 0;
	bpf_ringbuf_submit(code, BPF_RB_NO_WAKEUP);
	return 0;
}

static __always_inline int send_smallest(const struct python_scratch *s)
{
	__u32 lines_bytes = s->contents[PYTHON_LINES].bytes;

	if (lines_bytes <= 512 &&
	    (s->contents[PYTHON_NAME].bytes | s->contents[PYTHON_FILE].bytes) < 256)
		return send_code(s, 256, 512);
	if (lines_bytes <= 4096)
		return send_code(s, PYTHON_MAX_TEXT_BYTES, 4096);
	return send_code(s, PYTHON_MAX_TEXT_BYTES, PYTHON_MAX_LINES_BYTES);
}

__noinline int python_announce_code(struct python_scratch *s)
{
	struct python_known *known = s ? slot_of(s) : NULL;
	bool has_file;

	if (!known || (known->id != s->id && send_smallest(s)))
		return -1;
	/* Generated code is said to be from "<string>" or the like, and is the kind that is freed.
	 */
	has_file = (__u8)s->contents[PYTHON_FILE].first_word != '<';
	if (has_file && python_known__is_refuted(known, s->header, s->id))
		s->target.reuses_code = true;
	python_known__note(known, s->header, s->id, s->tick, has_file);
	return 0;
}

/* Tries `guess` first. */
static __always_inline int find_thread(struct python_scratch *s, __u64 thread_pointer, __u64 guess)
{
	s->thread = guess;
	if (guess && python_try_thread(s, thread_pointer) == PYTHON_FOUND)
		return 0;
	python_begin_threads(s);
	for (int i = 0; i < PYTHON_MAX_THREAD_STEPS; i++) {
		int result = python_try_thread(s, thread_pointer);

		if (result != PYTHON_GO_ON)
			return result == PYTHON_FOUND ? 0 : -1;
	}
	return -1;
}

__noinline int python__walk(struct python_stack *stack, struct python_scratch *scratch, __u32 pid,
			    __u64 thread_pointer)
{
	struct python_runtime *target;
	__u32 key = pid;
	__u64 *guess;
	int bytes;

	if (!stack || !scratch)
		return 0;
	target = bpf_map_lookup_elem(&python_runtimes, &key);
	if (!target)
		return 0;
	scratch->target = *target;
	key = (__u32)bpf_get_current_pid_tgid() % THREAD_SLOTS;
	guess = bpf_map_lookup_elem(&python_threads, &key);
	if (!guess)
		return 0;
	if (find_thread(scratch, thread_pointer, *guess)) {
		*guess = 0;
		return 0;
	}
	*guess = scratch->thread;
	scratch->tick = bpf_ktime_get_ns() >> PYTHON_TICK_BITS;
	bytes = python_walk_frames(stack, scratch);
	if (scratch->target.reuses_code)
		target->reuses_code = true;
	return bytes;
}

__noinline int python__mapped(__u32 pid, __u64 device, __u64 inode, __u64 offset, __u64 start)
{
	const struct python_file file = { .inode = inode, .offset = offset, .device = device };
	const struct python_runtime *known = bpf_map_lookup_elem(&python_files, &file);
	struct python_runtime target;

	if (!known)
		return 0;
	target = *known;
	target.runtime += start;
	target.code_type += start;
	target.salt = (__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();
	return bpf_map_update_elem(&python_runtimes, &pid, &target, BPF_NOEXIST);
}

__noinline int python__inherit(__u32 parent_pid, __u32 child_pid)
{
	const struct python_runtime *target = bpf_map_lookup_elem(&python_runtimes, &parent_pid);

	if (!target)
		return python__forget(child_pid);
	return bpf_map_update_elem(&python_runtimes, &child_pid, target, BPF_ANY);
}

__noinline int python__forget(__u32 pid)
{
	bpf_map_delete_elem(&python_runtimes, &pid);
	return 0;
}
