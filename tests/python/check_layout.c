/* check_layout.c - compares our offsets with the CPython headers that it is compiled against. */
#if __has_include(<Python.h>)
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include "agent/python/layout.h"

static struct python_layout ours;
static int failures;

static void check(const char *what, size_t our_value, size_t real_value)
{
	if (our_value != real_value) {
		printf("%s is %zu, not %zu\n", what, our_value, real_value);
		failures++;
	}
}

#define SAME(our_value, real_value) check(#our_value, our_value, real_value)
#define AT(our_value, type, field) SAME(our_value, offsetof(type, field))
/* The walker also needs the field to lie within the part of the struct that it reads. */
#define READ(our_value, type, field, bytes)                                                        \
	(AT(our_value, type, field), SAME((our_value) / 8 < (bytes) / 8, 1))
#define THREAD(name, field) READ(ours.name, PyThreadState, field, PYTHON_THREAD_BYTES)
#define FRAME(name, field) READ(ours.name, real_frame, field, PYTHON_FRAME_BYTES(PY_MINOR_VERSION))
#define CODE(name, field) READ(ours.name, PyCodeObject, field, PYTHON_CODE_BYTES)

#if PY_MINOR_VERSION < 11
typedef PyFrameObject real_frame;

static void check_version(void)
{
	const struct owner_layout *at = layout__find_owners(PY_MINOR_VERSION);

	AT(ours.interpreter_threads, PyInterpreterState, tstate_head);
	THREAD(thread_frame, frame);
	FRAME(frame_previous, f_back);
	FRAME(frame_code, f_code);
	FRAME(frame_position, f_lasti);
	CODE(code_name, co_name);
#if PY_MINOR_VERSION == 9
	CODE(code_lines, co_lnotab);
#else
	CODE(code_lines, co_linetable);
#endif
	READ(at->function_code, PyFunctionObject, func_code, at->function_bytes);
	READ(at->function_globals, PyFunctionObject, func_globals, at->function_bytes);
	READ(at->function_closure, PyFunctionObject, func_closure, at->function_bytes);
	READ(at->function_name, PyFunctionObject, func_qualname, at->function_bytes);
	AT(at->code_constants, PyCodeObject, co_consts);
	AT(at->code_flags, PyCodeObject, co_flags);
	AT(at->type_flags, PyTypeObject, tp_flags);
	AT(at->type_dict, PyTypeObject, tp_dict);
	AT(at->dict_keys, PyDictObject, ma_keys);
	AT(at->tuple_items, PyTupleObject, ob_item);
	AT(WRAPPED_OBJECT, PyCellObject, ob_ref);
}
#else
typedef _PyInterpreterFrame real_frame;

#if PY_MINOR_VERSION >= 13
/* Publishes the real offsets, as the interpreter does, and lets the layout adopt them. */
static void adopt_published(void)
{
	union {
		_Py_DebugOffsets table;
		uint64_t words[LAYOUT_PUBLISHED_BYTES / 8];
	} published = { .table = {
				.cookie = "xdebugpy",
				.runtime_state.interpreters_head =
					offsetof(_PyRuntimeState, interpreters.head),
				.interpreter_state.next = offsetof(PyInterpreterState, next),
				.interpreter_state.threads_head =
					offsetof(PyInterpreterState, threads.head),
				.interpreter_state.gc = offsetof(PyInterpreterState, gc),
				.gc.collecting = offsetof(struct _gc_runtime_state, collecting),
				.thread_state.current_frame =
					offsetof(PyThreadState, current_frame),
				.thread_state.thread_id = offsetof(PyThreadState, thread_id),
				.interpreter_frame.owner = offsetof(real_frame, owner),
				.code_object.co_code_adaptive =
					offsetof(PyCodeObject, co_code_adaptive),
			} };

	SAME(layout__adopt_published(&ours, published.words), true);
}
#endif

static void check_version(void)
{
#if PY_MINOR_VERSION >= 13
	adopt_published();
	THREAD(thread_frame, current_frame);
	FRAME(frame_code, f_executable);
	FRAME(frame_position, instr_ptr);
#else
	THREAD(thread_frame, cframe);
	READ(ours.cframe_frame, _PyCFrame, current_frame, PYTHON_CFRAME_BYTES);
	READ(ours.cframe_previous, _PyCFrame, previous, PYTHON_CFRAME_BYTES);
	FRAME(frame_code, f_code);
	FRAME(frame_position, prev_instr);
#endif
#if PY_MINOR_VERSION >= 12
	FRAME(frame_owner, owner);
	SAME(PYTHON_OWNER_C, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
	AT(ours.interpreter_threads, PyInterpreterState, threads.head);
	FRAME(frame_previous, previous);
	CODE(code_name, co_qualname);
	CODE(code_lines, co_linetable);
	AT(ours.code_instructions, PyCodeObject, co_code_adaptive);
}
#endif

static void check_strings(void)
{
	PyASCIIObject str = { .state = { .kind = 4, .compact = 1 } };
	uint32_t state;

	SAME(ours.ascii_data, sizeof(PyASCIIObject));
	SAME(ours.unicode_data, sizeof(PyCompactUnicodeObject));
	AT(ours.unicode_data, PyUnicodeObject, data);
	AT(PYTHON_OBJECT_SIZE, PyASCIIObject, length);
	AT(PYTHON_STR_STATE, PyASCIIObject, state);
	AT(PYTHON_BYTES_DATA, PyBytesObject, ob_sval);
	memcpy(&state, &str.state, sizeof(state));
	SAME(PYTHON_STR_KIND(state), 4);
	SAME(state & (PYTHON_STR_COMPACT | PYTHON_STR_ASCII), PYTHON_STR_COMPACT);
}

int main(void)
{
	SAME(layout__find(PY_MINOR_VERSION, &ours), true);
	check_version();
	check_strings();
	AT(PYTHON_OBJECT_TYPE, PyObject, ob_type);
	AT(PYTHON_OBJECT_SIZE, PyVarObject, ob_size);
	AT(ours.runtime_interpreters, _PyRuntimeState, interpreters.head);
	AT(ours.interpreter_next, PyInterpreterState, next);
	AT(ours.interpreter_collecting, PyInterpreterState, gc.collecting);
	THREAD(thread_next, next);
	THREAD(thread_interpreter, interp);
	THREAD(thread_id, thread_id);
	FRAME(frame_globals, f_globals);
	CODE(code_file, co_filename);
	CODE(code_first_line, co_firstlineno);
	return failures != 0;
}
#endif
