/*
 * probe_x86_64.c - the probe points. They are assembly so that each starts with a push, which the
 * kernel emulates: a compiler might start it with endbr64, at five times the cost a hit.
 */
#include "agent/inject/gpu_ring.h"
#include "agent/inject/nccl_ring.h"

/* clang-format off */
#define PROBE_POINT(symbol) \
	__asm__(".pushsection .text\n" \
		".globl " symbol "\n" \
		".type " symbol ", @function\n" \
		".p2align 4\n" \
		symbol ":\n" \
		"	.cfi_startproc\n" \
		"	push %rbp\n" \
		"	.cfi_def_cfa_offset 16\n" \
		"	pop %rbp\n" \
		"	.cfi_def_cfa_offset 8\n" \
		"	ret\n" \
		"	.cfi_endproc\n" \
		".size " symbol ", . - " symbol "\n" \
		".popsection\n")
/* clang-format on */

PROBE_POINT(GPU_PROBE_SYMBOL);
PROBE_POINT(NCCL_PROBE_SYMBOL);
