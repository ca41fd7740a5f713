/*
 * Functions without CFI, in the styles of hand-written and generated kernels. Each takes a count
 * of rounds, and leaves most of its frame unwritten, so stale return addresses survive in it.
 */
#define FUNCTION(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name

	.text
/* Saves registers and puts the frame pointer to other use. Position-independent, to be copied. */
FUNCTION(bare_pushes)
	push %rbx
	push %rbp
	push %r12
	sub $1024, %rsp
	mov %rdi, %rbp
	xor %ebx, %ebx
1:	cmp %rbp, %rbx
	jge 2f
	mov %rbx, %r12
	imul %r12, %r12
	inc %rbx
	jmp 1b
2:	add $1024, %rsp
	pop %r12
	pop %rbp
	pop %rbx
	ret
END(bare_pushes)
	.globl bare_pushes_end
bare_pushes_end:

/* Aligns the stack, keeps the old sp in rbx, and saves with moves. */
FUNCTION(bare_aligned)
	sub $24, %rsp
	mov %rbx, (%rsp)
	mov %rbp, 8(%rsp)
	mov %rsp, %rbx
	sub $900, %rsp
	and $-64, %rsp
	mov %rdi, %rbp
1:	dec %rbp
	jg 1b
	mov %rbx, %rsp
	mov (%rsp), %rbx
	mov 8(%rsp), %rbp
	add $24, %rsp
	ret
END(bare_aligned)

/* Its frame's size is in a register, so following the code does not help: it takes a scan. */
FUNCTION(bare_opaque)
	push %rbp
	mov $1024, %eax
	sub %rax, %rsp
	mov %rdi, %rbp
1:	dec %rbp
	jg 1b
	add %rax, %rsp
	pop %rbp
	ret
END(bare_opaque)

FUNCTION(bare_tail_call)
	inc %rdi
	jmp bare_opaque
END(bare_tail_call)

/* Has CFI, but the CFI does not mention its pushes. */
FUNCTION(bare_wrong_cfi)
	.cfi_startproc
	push $1
	push $2
1:	dec %rdi
	jg 1b
	add $16, %rsp
	ret
	.cfi_endproc
END(bare_wrong_cfi)

	.section .note.GNU-stack, "", @progbits
