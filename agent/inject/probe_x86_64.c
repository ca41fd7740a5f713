/*
 * probe_x86_64.c - the probe point. It is assembly so that its first instruction is always a push,
 * which the kernel emulates: a compiler might start it with endbr64, at five times the cost a hit.
 */
#include "agent/inject/gpu_ring.h"

/* clang-format off */
__asm__(".pushsection .text\n"
	".globl " GPU_PROBE_SYMBOL "\n"
	".type " GPU_PROBE_SYMBOL ", @function\n"
	".p2align 4\n"
	GPU_PROBE_SYMBOL ":\n"
	"	.cfi_startproc\n"
	"	push %rbp\n"
	"	.cfi_def_cfa_offset 16\n"
	"	pop %rbp\n"
	"	.cfi_def_cfa_offset 8\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size " GPU_PROBE_SYMBOL ", . - " GPU_PROBE_SYMBOL "\n"
	".popsection\n");
/* clang-format on */
