#include "tests/unit/agent/tracee.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/macros.h"

#define RED_ZONE_BYTES 128
#define PAGE_BYTES 4096
#define LONGEST_INSTRUCTION 15
#define LONGEST_PUSH 4 /* a push or a subtraction may expose an old return address */
#define EXIT_NO_PTRACE 77

/* The true call stack: each return address, and where on the stack it is. */
struct shadow {
	struct {
		uint64_t address, slot;
	} calls[STACK_MAX_FRAMES];
	size_t depth;
};

int tracee__setup(void **state)
{
	struct tracee *tracee = calloc(1, sizeof(*tracee));

	if (!tracee)
		return -1;
	*state = tracee;
	tracee->pool = pool__new();
	tracee->stacks = stacks__new(tracee->pool, NULL);
	snprintf(tracee->directory, sizeof(tracee->directory), "/tmp/lockstep-test-XXXXXX");
	return tracee->stacks && mkdtemp(tracee->directory) ? 0 : -1;
}

static void end_process(struct tracee *tracee)
{
	address_space__free(tracee->space);
	tracee->space = NULL;
	if (!tracee->pid)
		return;
	kill(tracee->pid, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		;
	tracee->pid = 0;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
			struct FTW *place UNUSED)
{
	return remove(path);
}

int tracee__teardown(void **state)
{
	struct tracee *tracee = *state;

	end_process(tracee);
	stacks__free(tracee->stacks);
	pool__free(tracee->pool);
	nftw(tracee->directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	free(tracee);
	return 0;
}

static const char *join(const char *directory, const char *middle, const char *name)
{
	static char paths[4][PATH_MAX];
	static size_t next;
	char *path = paths[next++ % ARRAY_SIZE(paths)];

	snprintf(path, PATH_MAX, "%s%s%s", directory, middle, name);
	return path;
}

const char *tracee__fixture(const char *name)
{
	return join(getenv("LOCKSTEP_BUILD") ?: "build", "/tests/stacks/", name);
}

const char *tracee__path(const struct tracee *tracee, const char *name)
{
	return join(tracee->directory, "/", name);
}

void tracee__install(const struct tracee *tracee, const char *fixture, const char *name)
{
	int from = open(tracee__fixture(fixture), O_RDONLY | O_CLOEXEC), to;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", tracee__path(tracee, name));
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	unlink(path);
	to = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
	assert_true(from >= 0 && to >= 0 && sendfile(to, from, NULL, INT_MAX) > 0);
	close(from);
	close(to);
}

void tracee__start(struct tracee *tracee, const char *program, const char *scene,
		   const char *argument)
{
	int status;

	end_process(tracee);
	tracee->pid = tracee->tid = fork();
	if (!tracee->pid) {
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
			_exit(EXIT_NO_PTRACE);
		execl(tracee__fixture(program), program, scene, argument, NULL);
		_exit(1);
	}
	assert_int_equal(waitpid(tracee->pid, &status, 0), tracee->pid);
	if (!WIFSTOPPED(status))
		tracee->pid = 0;
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NO_PTRACE) {
		print_message("skipped: ptrace is not permitted here\n");
		skip();
	}
	assert_true(WIFSTOPPED(status));
	ptrace(PTRACE_SETOPTIONS, tracee->pid, NULL, PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE);
	tracee->space = address_space__new(tracee->stacks, tracee->pid);
	tracee->seen[0] = '\0';
}

void tracee__run_to_breakpoint(struct tracee *tracee)
{
	int status;

	/* A new thread stops once in its creator, and once itself. */
	do {
		ptrace(PTRACE_CONT, tracee->tid, NULL, NULL);
		tracee->tid = waitpid(-1, &status, __WALL);
		assert_true(tracee->tid > 0 && WIFSTOPPED(status));
	} while (status >> 8 != SIGTRAP);
}

/* The main thread's stack starts where /proc says, and another's at its thread pointer. */
static uint64_t stack_top(const struct tracee *tracee, const struct user_regs_struct *registers)
{
	char path[32], text[1024] = "", *field;
	FILE *file;

	if (tracee->tid != tracee->pid)
		return registers->fs_base;
	snprintf(path, sizeof(path), "/proc/%d/stat", tracee->pid);
	file = fopen(path, "re");
	assert_non_null(file);
	assert_non_null(fgets(text, sizeof(text), file));
	fclose(file);
	field = strrchr(text, ')');
	for (int i = 2; field && i < 28; i++)
		field = strchr(field + 1, ' ');
	return field ? strtoull(field, NULL, 10) : 0;
}

static void copy_state(struct tracee *tracee)
{
	struct unwind_input *input = &tracee->input;
	struct user_regs_struct r;

	assert_return_code(ptrace(PTRACE_GETREGS, tracee->tid, NULL, &r), 0);
	*input = (struct unwind_input){
		.registers = { r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9,
			       r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip },
		.stack_address = r.rsp - RED_ZONE_BYTES,
		.stack = tracee->stack,
	};
	input->stack_bytes = MIN(stack_top(tracee, &r) - input->stack_address, TRACEE_STACK_BYTES);
	/* The stack may not have grown into its lowest pages yet. */
	while (address_space__read(tracee->space, input->stack_address, tracee->stack,
				   input->stack_bytes)) {
		size_t skip = PAGE_BYTES - input->stack_address % PAGE_BYTES;

		assert_true(skip < input->stack_bytes);
		input->stack_address += skip;
		input->stack_bytes -= skip;
	}
}

void tracee__snapshot(struct tracee *tracee)
{
	assert_int_equal(address_space__reload(tracee->space, NULL, NULL), 0);
	copy_state(tracee);
}

const char *tracee__unwind(struct tracee *tracee)
{
	FILE *text = fmemopen(tracee->text, sizeof(tracee->text), "w");

	stacks__trim(tracee->stacks);
	pool__sweep(tracee->pool);
	tracee->result =
		unwind__stack(tracee->space, &tracee->input, tracee->frames, STACK_MAX_FRAMES);
	for (size_t i = 0; i < tracee->result.count; i++) {
		const struct frame *frame = tracee->frames[i].frame;

		fprintf(text, "%s%s%s%s", i ? "<" : "", frame->name ? "" : "unk_",
			frame->name ?: frame->library, frame->scanned ? "*" : "");
	}
	fclose(text);
	return tracee->text;
}

static void shadow_push(struct shadow *shadow, uint64_t address, uint64_t slot)
{
	shadow->calls[shadow->depth].address = address;
	shadow->calls[shadow->depth++].slot = slot;
}

/* Runs one instruction, or enters a signal handler. False at a breakpoint. */
static bool step(struct tracee *tracee, struct shadow *shadow)
{
	uint64_t old_pc = tracee->input.registers[DWARF_PC], pc, top = 0;
	uint64_t old_sp = tracee->input.registers[DWARF_SP], sp;
	long deliver = 0;
	siginfo_t info;

	for (;;) {
		ptrace(PTRACE_SINGLESTEP, tracee->tid, NULL, deliver);
		assert_int_equal(waitpid(tracee->tid, NULL, __WALL), tracee->tid);
		assert_return_code(ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info), 0);
		if (info.si_signo == SIGTRAP)
			break;
		deliver = info.si_signo == SIGUSR1 ? SIGUSR1 : 0;
	}
	copy_state(tracee);
	pc = tracee->input.registers[DWARF_PC];
	sp = tracee->input.registers[DWARF_SP];
	address_space__read(tracee->space, sp, &top, sizeof(top));

	while (shadow->depth && shadow->calls[shadow->depth - 1].slot < sp)
		shadow->depth--;
	if (deliver)
		shadow_push(shadow, old_pc, old_sp - sizeof(top));
	if (deliver || (sp == old_sp - sizeof(top) && top > old_pc &&
			top - old_pc <= LONGEST_INSTRUCTION && pc - old_pc > LONGEST_PUSH))
		shadow_push(shadow, top, sp);
	return info.si_code != SI_KERNEL;
}

static void check_against(struct tracee *tracee, const struct shadow *shadow)
{
	const char *text = tracee__unwind(tracee);
	bool right = tracee->result.complete && tracee->result.count == shadow->depth + 1;
	size_t used = strlen(tracee->seen);

	for (size_t i = 1; right && i <= shadow->depth; i++)
		right = tracee->frames[i].pc == shadow->calls[shadow->depth - i].address;
	if (!right || tracee->result.damaged)
		fail_msg("wrong at offset %#lx, %zu frames deep: %s",
			 tracee->frames[0].pc - tracee->frames[0].function, shadow->depth + 1,
			 text);
	if (!strstr(tracee->seen, text))
		snprintf(tracee->seen + used, sizeof(tracee->seen) - used, "%s\n", text);
}

void tracee__step_through(struct tracee *tracee, size_t limit)
{
	static struct shadow shadow;

	/* The frames that are there already are taken on trust; tests check them by name. */
	tracee__snapshot(tracee);
	tracee__unwind(tracee);
	shadow.depth = 0;
	for (size_t i = tracee->result.count; i-- > 1;)
		shadow_push(&shadow, tracee->frames[i].pc, tracee->frames[i].sp - sizeof(uint64_t));
	do
		check_against(tracee, &shadow);
	while (limit-- && step(tracee, &shadow));
}
