/* python_records.h - what the Python walker and the agent tell each other. Compiles on both sides.
 */
#ifndef LOCKSTEP_PYTHON_RECORDS_H
#define LOCKSTEP_PYTHON_RECORDS_H

#ifndef __bpf__
#include <linux/types.h>
#endif

#define PYTHON_INLINE static inline __attribute__((always_inline))

#define PYTHON_MAX_FRAMES 1024 /* just over CPython's default recursion limit */
#define PYTHON_KNOWN_CODES 65536
#define PYTHON_MAX_TEXT_BYTES 1024   /* a longer name or path is cut */
#define PYTHON_MAX_LINES_BYTES 65536 /* code past this much line table has no line */

/* The frame is the first that one call of the eval loop ran: C code called it. */
#define PYTHON_FRAME_ENTRY (1U << 31)

struct python_frame {
	__u64 code;     /* the id of a python_code that was sent earlier; 0 if it could not be */
	__u32 position; /* the instruction's offset in bytes, or'd with PYTHON_FRAME_ENTRY */
	__u32 anchor;   /* entry frames: low half of an address in the eval loop's C frame, or 0 */
};

enum python_stack_flags {
	PYTHON_STACK_CUT = 1 << 0,        /* there were more than PYTHON_MAX_FRAMES */
	PYTHON_STACK_DAMAGED = 1 << 1,    /* the walk met memory that is not a frame */
	PYTHON_STACK_COLLECTING = 1 << 2, /* some thread is in the garbage collector */
};

/* Only `count` frames, leaf first, are sent. */
struct python_stack {
	__u32 count;
	__u32 flags;
	struct python_frame frames[PYTHON_MAX_FRAMES];
};

#define PYTHON_STACK_BYTES(count) (8 + (count) * sizeof(struct python_frame))

/* Where something lies in a code record. */
struct python_span {
	__u32 offset, bytes;
	__u32 character_bytes; /* text: 1 (Latin-1), 2 or 4 */
};

/* A code object, sent when first met. What its spans point to follows. */
struct python_code {
	__u64 id;
	__u64 address;
	__u64 globals; /* of the frame that ran it */
	__u32 minor_version;
	__u32 first_line;
	struct python_span name, file, lines;
	__u32 padding;
};

/* A code that the agent has, in the slot that the low bits of its id and of its header's hash name.
 */
struct python_known {
	__u64 id;
	__u32 seal;
	__u16 first_tick, read_tick; /* when its names were first and last read */
};

/* Offsets of the fields that the walker reads. Those that a version lacks are 0. */
struct python_layout {
	__u32 minor_version;
	__u16 runtime_interpreters;
	__u16 interpreter_next, interpreter_threads, interpreter_collecting;
	__u16 thread_next, thread_interpreter, thread_id;
	__u16 thread_frame; /* in 3.11 and 3.12 it leads to a _PyCFrame */
	__u16 cframe_frame, cframe_previous;
	__u16 frame_previous, frame_code, frame_position, frame_owner, frame_globals;
	__u16 code_name, code_file, code_lines, code_first_line, code_instructions;
	__u16 ascii_data, unicode_data;
};

/* What all versions have in common. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_OBJECT_SIZE 16 /* the length of a bytes, a str or a tuple */
#define PYTHON_BYTES_DATA 32
#define PYTHON_STR_STATE 32
#define PYTHON_STR_KIND(state) ((state) >> 2 & 7)
#define PYTHON_STR_COMPACT (1 << 5)
#define PYTHON_STR_ASCII (1 << 6)
#define PYTHON_OWNER_C 3 /* from 3.12, frames of this owner and above stand for a call from C */
/* How much of each struct holds all of the fields that are read. */
#define PYTHON_THREAD_BYTES 184
#define PYTHON_CFRAME_BYTES 24
#define PYTHON_FRAME_BYTES(minor_version)                                                          \
	((minor_version) < 11 ? 112 : (minor_version) < 14 ? 72 : 80)
#define PYTHON_CODE_BYTES 144
#define PYTHON_OLD_CODE_BYTES 128 /* before 3.11 */

/* A process that runs a known CPython. Addresses are the process's own. */
struct python_runtime {
	__u64 runtime;     /* _PyRuntime */
	__u64 code_type;   /* PyCode_Type */
	__u64 salt;        /* random, so that no process can choose the id of another's code */
	__u64 reuses_code; /* BPF has seen one header stand for two names */
	struct python_layout layout;
};

/* The executable mapping of an interpreter's file. */
struct python_file {
	__u64 inode, offset;
	__u64 device; /* the kernel's own form */
};

#define PYTHON_WINDOW_BYTES 256
#define PYTHON_RECENT_CODES 32

/* The contents of a str or a bytes in the process. */
struct python_contents {
	__u64 object, data, hash, first_word;
	__u32 bytes, character_bytes;
};

/* The walker's variables, which would not fit BPF's stack. Needs no initialisation. */
struct python_scratch {
	struct python_runtime target;
	__u64 thread, interpreter, frame;
	__u64 cframe, outer_cframe,
		next_cframe; /* from the current call of the eval loop outward */
	__u64 outer_frame;
	__u64 code, globals, id;
	__u64 header;                       /* a hash of the code's address and fixed fields */
	struct python_contents contents[3]; /* of the code: name, file and line table */
	__u64 hash, hash_address;
	__u32 hash_start, hash_end;
	__u32 first_line, position;
	__u32 recent_mask, tick;
	struct {
		__u64 address, id;
	} recent[PYTHON_RECENT_CODES];
	__u64 window[PYTHON_WINDOW_BYTES / 8];
};

_Static_assert(sizeof(struct python_frame) == 16, "no implicit padding");
_Static_assert(sizeof(struct python_code) == 72, "no implicit padding");
_Static_assert(sizeof(struct python_runtime) == 80, "no implicit padding");

#endif
