/* Files as tenants leave them: stripped, deleted, replaced, cut short and damaged. */
#include "tests/unit/agent/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/stacks/demangle.h"
#include "agent/stacks/root.h"
#include "common/macros.h"

#define NAMED "<library_inner<library_entry<libraries<play<main<"
#define UNNAMED "<unk_lib.so<unk_lib.so<library_entry<libraries<play<main<"
#define BASE 0x10000000
#define NO_PROCESS 0x7fffffff

/* Stops inside lib.so, without having looked at the mappings. */
static void enter_library(struct tracee *tracee, const char *fixture)
{
	tracee__install(tracee, fixture, "lib.so");
	tracee__start(tracee, "scenes", "libraries", tracee__path(tracee, "lib.so"));
	tracee__run_to_breakpoint(tracee);
	tracee__run_to_breakpoint(tracee);
}

static const char *stack_of(struct tracee *tracee)
{
	tracee__snapshot(tracee);
	return tracee__unwind(tracee);
}

static void need_map_files(void)
{
	if (geteuid()) {
		print_message("skipped: only root can open a deleted file through /proc\n");
		skip();
	}
}

/* Maps a file from its first byte, as if a process had done so and gone. */
static const struct mapping *map_file(struct tracee *tracee, const char *path, uint64_t start)
{
	char absolute[PATH_MAX];
	struct stat status;

	if (!tracee->space)
		tracee->space = address_space__new(tracee->stacks, NO_PROCESS);
	assert_non_null(realpath(path, absolute));
	assert_return_code(stat(absolute, &status), errno);
	return address_space__add(tracee->space,
				  &(struct mapping){ start, start + (1 << 20), 0, status.st_dev,
						     status.st_ino, .path = absolute });
}

static void stripped_functions_add_up_by_their_start(void **state)
{
	struct tracee *tracee = *state;
	const struct native_frame *frame = &tracee->frames[2];
	uint64_t bias, offset;

	enter_library(tracee, "libfull-linked.so");
	assert_contains(stack_of(tracee), UNNAMED);
	bias = address_space__find(tracee->space, frame->pc)->bias;
	assert_int_equal(object__address_to_offset(frame->object, frame->function - bias, &offset),
			 0);
	assert_int_equal(frame->frame->offset, offset);
}

static void debug_link_by_build_id(void **state)
{
	tracee__install(*state, "libfull.debug", ".debug/libfull.debug");
	enter_library(*state, "libfull-linked.so");
	assert_contains(stack_of(*state), NAMED);
}

static void debug_link_by_checksum(void **state)
{
	tracee__install(*state, "libplain.debug", "libplain.debug");
	enter_library(*state, "libplain-linked.so");
	assert_contains(stack_of(*state), NAMED);
}

static void wrong_debug_files_are_ignored(void **state)
{
	tracee__install(*state, "libother.so", "libfull.debug");
	tracee__install(*state, "libother.so", "libplain.debug");
	enter_library(*state, "libfull-linked.so");
	assert_contains(stack_of(*state), UNNAMED);
	enter_library(*state, "libplain-linked.so");
	assert_contains(stack_of(*state), UNNAMED);
}

static void fifo_or_huge_debug_file(void **state)
{
	assert_return_code(mkfifo(tracee__path(*state, "libplain.debug"), 0600), errno);
	tracee__install(*state, "libother.so", ".debug/libplain.debug");
	assert_return_code(truncate(tracee__path(*state, ".debug/libplain.debug"), 1LL << 40),
			   errno);
	enter_library(*state, "libplain-linked.so");
	assert_contains(stack_of(*state), UNNAMED);
}

static void mini_debug_info(void **state)
{
	enter_library(*state, "libmini.so");
	assert_contains(stack_of(*state), NAMED);
}

static void deleted_file(void **state)
{
	need_map_files();
	enter_library(*state, "libfull.so");
	unlink(tracee__path(*state, "lib.so"));
	assert_contains(stack_of(*state), NAMED);
}

static void replaced_file(void **state)
{
	need_map_files();
	enter_library(*state, "libfull.so");
	tracee__install(*state, "libother.so", "lib.so");
	assert_contains(stack_of(*state), NAMED);
}

static void file_truncated_while_open(void **state)
{
	struct tracee *tracee = *state;

	enter_library(tracee, "libfull.so");
	tracee__snapshot(tracee);
	assert_return_code(truncate(tracee__path(tracee, "lib.so"), 0), errno);
	assert_contains(tracee__unwind(tracee), "breakpoint<libraries<unk_lib.so");
	assert_true(tracee->result.damaged);
}

static void another_file_at_the_path_is_not_believed(void **state)
{
	struct tracee *tracee = *state;
	struct mapping mapping;

	tracee__install(tracee, "libfull.so", "lib.so");
	mapping = *map_file(tracee, tracee__path(tracee, "lib.so"), BASE);
	assert_int_equal(mapping.kind, MAPPING_FILE);
	tracee__install(tracee, "libother.so", "lib.so");
	assert_ptr_equal(address_space__add(tracee->space, &mapping)->object, mapping.object);

	mapping.inode = 1;
	assert_int_equal(address_space__add(tracee->space, &mapping)->kind, MAPPING_UNREADABLE);
}

static void only_regular_files_are_opened(void **state UNUSED)
{
	struct root *root = root__new(0);

	assert_int_equal(root__open(root, "/dev/null"), -ENOEXEC);
	assert_int_equal(root__open(root, "/proc/self/status"), -ENOEXEC);
	assert_true(root__open(root, "/proc/self/exe") < 0); /* a link out of any root */
	root__drop(root);
}

static void exercise(struct tracee *tracee, const struct mapping *mapping)
{
	struct symbol symbol;

	tracee->input = (struct unwind_input){ .registers[DWARF_SP] = 4096,
					       .stack_address = 4096,
					       .stack = tracee->stack,
					       .stack_bytes = 256 };
	for (uint64_t offset = 0x1000; offset < 0x1180; offset += 11) {
		tracee->input.registers[DWARF_PC] = BASE + offset;
		tracee__unwind(tracee);
		assert_true(tracee->result.count > 0);
	}
	if (mapping->object) {
		object__find_symbol(mapping->object, "library_inner", &symbol);
		object__find_export(mapping->object, "library_entry", &symbol);
	}
}

/* Without a build id, no two rounds share a cache. */
static void random_damage(void **state)
{
	struct tracee *tracee = *state;
	unsigned int seed = 1;

	for (int round = 0; round < 300; round++) {
		struct timespec times[2] = { { round, 0 }, { round, 0 } };
		int fd;
		off_t bytes;

		tracee__install(tracee, "libplain.so", "lib.so");
		fd = open(tracee__path(tracee, "lib.so"), O_WRONLY | O_CLOEXEC);
		bytes = lseek(fd, 0, SEEK_END);
		for (int i = 0; i < round; i++) {
			/* The headers, the CFI, and the tables at the end. */
			const off_t places[] = { rand_r(&seed) % 0x500,
						 0x2000 + rand_r(&seed) % 0xe0,
						 bytes - 1 - rand_r(&seed) % 0xc00 };
			uint8_t byte = rand_r(&seed);

			assert_int_equal(pwrite(fd, &byte, 1, places[round % 3]), 1);
			i += round % 3 == 2 ? 0 : 15;
		}
		futimens(fd, times);
		close(fd);
		exercise(tracee, map_file(tracee, tracee__path(tracee, "lib.so"), BASE));
	}
}

static void copies_share_caches(void **state)
{
	struct tracee *tracee = *state;
	struct object *first;
	size_t bytes;

	tracee__install(tracee, "libfull.so", "a/lib.so");
	tracee__install(tracee, "libfull.so", "b/lib.so");
	exercise(tracee, map_file(tracee, tracee__path(tracee, "a/lib.so"), BASE));
	first = address_space__at(tracee->space, 0)->object;
	bytes = stacks__bytes(tracee->stacks);
	assert_true(bytes > 0);

	object__hold(first);
	exercise(tracee, map_file(tracee, tracee__path(tracee, "b/lib.so"), BASE));
	assert_ptr_not_equal(address_space__at(tracee->space, 0)->object, first);
	assert_int_equal(stacks__bytes(tracee->stacks), bytes);
	object__drop(first);
}

static void caches_are_bounded(void **state)
{
	struct tracee *tracee = *state;

	stacks__free(tracee->stacks);
	tracee->stacks = stacks__new(tracee->pool, &(struct stacks_options){ .cache_bytes = 8192 });
	enter_library(tracee, "libfull.so");
	for (int i = 0; i < 3; i++) {
		assert_contains(stack_of(tracee), NAMED);
		assert_true(stacks__bytes(tracee->stacks) > 8192);
		stacks__trim(tracee->stacks);
		assert_true(stacks__bytes(tracee->stacks) <= 8192);
	}
}

static void lookups_by_name(void **state)
{
	static const char *const fixtures[] = { "libfull.so", "libplain.so", "libmini.so" };
	struct symbol symbol, function;
	int value;

	for (size_t i = 0; i < ARRAY_SIZE(fixtures); i++) {
		struct object *object =
			map_file(*state, tracee__fixture(fixtures[i]), BASE)->object;

		assert_int_equal(object__find_export(object, "library_variable", &symbol), 0);
		assert_int_equal(object__read(object, symbol.address, &value, sizeof(value)), 0);
		assert_int_equal(value, 42);
		assert_int_equal(object__find_export(object, "library_inner", &symbol), -ENOENT);
		assert_int_equal(object__find_symbol(object, "inner", &symbol), -ENOENT);
		assert_int_equal(object__find_symbol(object, "library_inner", &symbol), 0);
		assert_int_equal(object__find_function(object, symbol.address + 1, &function), 0);
		assert_memory_equal(&function, &symbol, sizeof(symbol));
	}
}

static void mappings_overlap_and_fork(void **state)
{
	struct tracee *tracee = *state;
	struct address_space *child;

	map_file(tracee, tracee__fixture("libfull.so"), BASE);
	address_space__add(tracee->space,
			   &(struct mapping){ BASE + 0x4000, BASE + 0x5000, .path = "//anon" });
	child = address_space__clone(tracee->space, NO_PROCESS);
	address_space__clear(tracee->space);
	assert_int_equal(address_space__count(tracee->space), 0);
	assert_int_equal(address_space__reload(child, NULL, NULL), -ESRCH);

	assert_int_equal(address_space__count(child), 3);
	assert_int_equal(address_space__at(child, 0)->end, BASE + 0x4000);
	assert_int_equal(address_space__find(child, BASE + 0x4fff)->kind, MAPPING_GENERATED);
	assert_int_equal(address_space__find(child, BASE + 0x5000)->offset, 0x5000);
	assert_string_equal(object__name(address_space__at(child, 2)->object), "libfull.so");
	address_space__free(child);
}

static void append(const char *path, const char *format, ...) PRINTF(2);

static void append(const char *path, const char *format, ...)
{
	FILE *file = fopen(path, "ae");
	va_list arguments;

	assert_non_null(file);
	va_start(arguments, format);
	vfprintf(file, format, arguments);
	va_end(arguments);
	fclose(file);
}

static void perf_map_grows(void **state)
{
	struct tracee *tracee = *state;
	char path[32];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	unlink(path);
	tracee->space = address_space__new(tracee->stacks, getpid());
	address_space__add(tracee->space, &(struct mapping){ BASE, BASE + 0x10000, .path = "" });
	tracee->input.registers[DWARF_PC] = BASE + 0x18;
	assert_return_code(mkfifo(path, 0600), errno);
	assert_string_equal(tracee__unwind(tracee), "[generated code]");
	unlink(path);

	append(path, "%x 10 stale\n", BASE + 0x10);
	utimensat(AT_FDCWD, path, (struct timespec[2]){ { 1, 0 }, { 1, 0 } }, 0);
	assert_string_equal(tracee__unwind(tracee), "[generated code]");
	unlink(path);

	append(path, "junk\n%20000d\n0x%x 10 first name\n%x 20 sec", 1, BASE + 0x10, BASE);
	assert_string_equal(tracee__unwind(tracee), "first name");
	append(path, "ond\n");
	assert_string_equal(tracee__unwind(tracee), "second");
	for (int i = 1; i < 300; i++)
		append(path, "%x 20 function %d\n", BASE + 0x20 * (300 - i), i);
	assert_string_equal(tracee__unwind(tracee), "second");
	tracee->input.registers[DWARF_PC] = BASE + 0x20;
	assert_string_equal(tracee__unwind(tracee), "function 299");
	assert_int_equal(tracee->frames[0].frame->kind, WIRE__FRAME_KIND__FRAME_GENERATED);
	unlink(path);
}

static void kernel_names(void **state)
{
	struct tracee *tracee = *state;
	const char *path = tracee__path(tracee, "kallsyms");
	struct stacks *stacks =
		stacks__new(tracee->pool, &(struct stacks_options){ .kallsyms = path });
	const struct frame *frame;

	append(path, "ffffffff81000000 T _stext\nffffffff81000100 T schedule\n"
		     "ffffffff81000200 t idle\nffffffff81000210 D data\nffffffff81001000 T _etext\n"
		     "ffffffffc0001000 t nv_ioctl\t[nvidia]\n");
	assert_string_equal(stacks__kernel_frame(stacks, 0xffffffff81000200, false)->name, "idle");
	assert_string_equal(stacks__kernel_frame(stacks, 0xffffffff81000220, true)->name, "idle");
	assert_string_equal(stacks__kernel_frame(stacks, 0xffffffff81000200, true)->name,
			    "schedule");
	frame = stacks__kernel_frame(stacks, 0xffffffffc0001010, false);
	assert_string_equal(frame->name, "nv_ioctl");
	assert_string_equal(frame->library, "nvidia");
	frame = stacks__kernel_frame(stacks, 0xffffffffd0000000, false);
	assert_true(!frame->name && !frame->offset);
	stacks__free(stacks);
}

static void demangling_is_bounded(void **state)
{
	struct tracee *tracee = *state;
	char name[512] = "_Z1f1AIiiE";

	assert_string_equal(demangle(tracee->pool, "_ZN2at3addEi"), "at::add(int)");
	assert_string_equal(demangle(tracee->pool, "_Z!"), "_Z!");
	assert_string_equal(demangle(tracee->pool, "i"), "i");
	/* Each parameter names the one before it twice. */
	for (const char *c = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *c; c++)
		snprintf(name + strlen(name), sizeof(name) - strlen(name), "S_IS%c_S%c_E", *c, *c);
	assert_int_equal(strlen(demangle(tracee->pool, name)), POOL_MAX_TEXT_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TRACEE_TEST(stripped_functions_add_up_by_their_start),
		TRACEE_TEST(debug_link_by_build_id),
		TRACEE_TEST(debug_link_by_checksum),
		TRACEE_TEST(wrong_debug_files_are_ignored),
		TRACEE_TEST(fifo_or_huge_debug_file),
		TRACEE_TEST(mini_debug_info),
		TRACEE_TEST(deleted_file),
		TRACEE_TEST(replaced_file),
		TRACEE_TEST(file_truncated_while_open),
		TRACEE_TEST(another_file_at_the_path_is_not_believed),
		cmocka_unit_test(only_regular_files_are_opened),
		TRACEE_TEST(random_damage),
		TRACEE_TEST(copies_share_caches),
		TRACEE_TEST(caches_are_bounded),
		TRACEE_TEST(lookups_by_name),
		TRACEE_TEST(mappings_overlap_and_fork),
		TRACEE_TEST(perf_map_grows),
		TRACEE_TEST(kernel_names),
		TRACEE_TEST(demangling_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
