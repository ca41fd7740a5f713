/*
 * tracee.h - runs a program of tests/stacks under ptrace, and unwinds snapshots of it. Stepping
 * through every instruction gives the true call stack to compare with. Failures fail the test.
 */
#ifndef LOCKSTEP_TESTS_TRACEE_H
#define LOCKSTEP_TESTS_TRACEE_H

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>

#include "agent/stacks/stacks.h"

#define TRACEE_STACK_BYTES (128 * 1024)

struct tracee {
	struct pool *pool;
	struct stacks *stacks;
	struct address_space *space;
	pid_t pid, tid;
	char directory[32]; /* for the test's files; removed afterwards */

	struct unwind_input input;
	uint8_t stack[TRACEE_STACK_BYTES];
	struct unwind_result result;
	struct native_frame frames[STACK_MAX_FRAMES];
	char text[1 << 16]; /* "leaf<caller<...", with a * after each scanned frame */
	char seen[1 << 18]; /* each different text of tracee__step_through(), on a line */
};

/* cmocka's set-up and teardown: the state is a struct tracee. */
int tracee__setup(void **state);
int tracee__teardown(void **state);
#define TRACEE_TEST(name) cmocka_unit_test_setup_teardown(name, tracee__setup, tracee__teardown)

/* The path of a built fixture, or of a file in the test's directory. Valid for four calls. */
const char *tracee__fixture(const char *name);
const char *tracee__path(const struct tracee *tracee, const char *name);
/* Copies a fixture into the test's directory, making folders as needed. */
void tracee__install(const struct tracee *tracee, const char *fixture, const char *name);

/* Starts a fixture and stops it at its first instruction. Ends an earlier one. */
void tracee__start(struct tracee *tracee, const char *program, const char *scene,
		   const char *argument);
void tracee__run_to_breakpoint(struct tracee *tracee);
/* Reloads the mappings and takes a snapshot into tracee->input. */
void tracee__snapshot(struct tracee *tracee);
/* Unwinds tracee->input, and returns tracee->text. */
const char *tracee__unwind(struct tracee *tracee);
/* Steps to the next breakpoint, or `limit` times. Every stack must be whole and exactly right. */
void tracee__step_through(struct tracee *tracee, size_t limit);

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		const char *text_ = (text);                                                        \
		if (!strstr(text_, part))                                                          \
			fail_msg("\"%s\" is not in:\n%s", part, text_);                            \
	} while (0)

#endif
