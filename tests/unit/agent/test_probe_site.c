#include "agent/probes/probe_site.h"
#include "tests/unit/unit.h"

#define CODE(text) (const uint8_t *)(text), sizeof(text) - 1

static void chooses_the_first_emulated_instruction_that_keeps_the_arguments(UNUSED void **state)
{
	static const struct {
		const uint8_t *code;
		size_t size;
		struct probe_site site;
	} cases[] = {
		{ CODE("\x55"), { 0, 0, true } },                     /* push %rbp */
		{ CODE("\xf3\x0f\x1e\xfa\x41\x57"), { 4, 0, true } }, /* endbr64; push %r15 */
		/* Driver 595: cmpl $c, x(%rip); je; push. Every call reaches the je. */
		{ CODE("\x81\x3d\x3e\x4b\x3b\x05\x00\xba\x1c\x32\x74\x44\x55"), { 10, 0, true } },
		{ CODE("\x48\x83\xec\x18\xe8\0\0\0\0"), { 4, 24, true } }, /* sub $24, %rsp; call */
		/* mov 8(%rsp), %rax; mov %rdi, %r10; test %rdi, %rdi; jne */
		{ CODE("\x48\x8b\x44\x24\x08\x49\x89\xfa\x48\x85\xff\x0f\x85"), { 11, 0, true } },
		{ CODE("\x48\x89\xf7\x55"), { 0, 0, false } },           /* mov %rsi, %rdi */
		{ CODE("\x48\x89\x44\x24\x08\x55"), { 0, 0, false } },   /* mov %rax, 8(%rsp) */
		{ CODE("\x4c\x8b\x07\x55"), { 0, 0, false } },           /* mov (%rdi), %r8 */
		{ CODE("\x49\x83\xec\x08\x55"), { 0, 0, false } },       /* sub $8, %r12 */
		{ CODE("\x48\x81\xec\0\0\x01\0\x55"), { 0, 0, false } }, /* too large a frame */
		{ CODE("\xf3\x0f\x1e\xfa\xc3\x55"), { 0, 0, false } },   /* ret */
		{ CODE("\x81\x3d\x3e"), { 0, 0, false } },               /* cut short */
		{ CODE(""), { 0, 0, false } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct probe_site site = probe_site__choose(cases[i].code, cases[i].size);

		assert_int_equal(site.offset, cases[i].site.offset);
		assert_int_equal(site.stack_bytes, cases[i].site.stack_bytes);
		assert_int_equal(site.emulated, cases[i].site.emulated);
	}
}

static void follows_jumps(UNUSED void **state)
{
	assert_int_equal(probe_site__jump_target(CODE("\xe9\xf0\xff\xff\xff"), 0x100), 0xf5);
	assert_int_equal(probe_site__jump_target(CODE("\xeb\x10"), 0x100), 0x112);
	assert_int_equal(probe_site__jump_target(CODE("\xe9\xf0"), 0x100), 0);
	assert_int_equal(
		probe_site__jump_slot(CODE("\xf3\x0f\x1e\xfa\xf2\xff\x25\x10\0\0\0"), 0x100),
		0x11b);
	assert_int_equal(probe_site__jump_slot(CODE("\xff\x25\x10"), 0x100), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(chooses_the_first_emulated_instruction_that_keeps_the_arguments),
		cmocka_unit_test(follows_jumps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
