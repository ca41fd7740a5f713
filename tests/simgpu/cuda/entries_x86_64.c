/*
 * entries_x86_64.c - the exported launch functions. Like those of driver 595, each starts with a
 * compare and a branch, which a uprobe must single-step, and pushes its frame 12 bytes in.
 */
int driver_state;

/* clang-format off */
#define ENTRY(name, stack_arguments) \
	".globl " name "\n" \
	".type " name ", @function\n" \
	".p2align 4\n" \
	name ":\n" \
	"	.cfi_startproc\n" \
	"	cmpl $0x321cba00, driver_state(%rip)\n" \
	"	je 1f\n" \
	"	push %rbp\n" \
	"	.cfi_def_cfa_offset 16\n" \
	"	.cfi_offset %rbp, -16\n" \
	"	mov %rsp, %rbp\n" \
	"	.cfi_def_cfa_register %rbp\n" \
	"	sub $(" #stack_arguments " % 2 * 8 + 16), %rsp\n" \
	"	.set offset, 8 + 8 * " #stack_arguments "\n" \
	"	.rept " #stack_arguments "\n" \
	"	pushq offset(%rbp)\n" \
	"	.set offset, offset - 8\n" \
	"	.endr\n" \
	"	call body_" name "\n" \
	"	leave\n" \
	"	.cfi_def_cfa %rsp, 8\n" \
	"	.cfi_restore %rbp\n" \
	"	ret\n" \
	"1:	mov $4, %eax\n" /* CUDA_ERROR_DEINITIALIZED */ \
	"	ret\n" \
	"	.cfi_endproc\n" \
	".size " name ", . - " name "\n"
#define TWINS(name, stack_arguments) \
	__asm__(".pushsection .text\n" \
		ENTRY(name, stack_arguments) ENTRY(name "_ptsz", stack_arguments) ".popsection\n")
/* clang-format on */

TWINS("cuLaunchKernel", 5);
TWINS("cuLaunchCooperativeKernel", 4);
TWINS("cuLaunchKernelEx", 0);
TWINS("cuGraphLaunch", 0);
