/* registers_x86_64.h - what the BPF programs need to know of x86-64. */
#ifndef LOCKSTEP_BPF_REGISTERS_X86_64_H
#define LOCKSTEP_BPF_REGISTERS_X86_64_H

#include "bpf/functions_x86_64.h"
#include "bpf/kernel_types.h"
#include "bpf/records.h"

#define RED_ZONE_BYTES 128

#define SYSCALL_MMAP 9
#define SYSCALL_MPROTECT 10
#define SYSCALL_RT_SIGRETURN 15
#define SYSCALL_EXECVE 59
#define SYSCALL_EXIT 60
#define SYSCALL_EXIT_GROUP 231
#define SYSCALL_EXECVEAT 322
#define SYSCALL_PKEY_MPROTECT 329

/* These hold on the way out of a system call too. */
#define syscall_number(regs) ((regs)->orig_ax)
#define syscall_address(regs) ((regs)->di)
#define syscall_protection(regs) ((regs)->dx)
#define syscall_mmap_flags(regs) ((regs)->r10)
#define syscall_mmap_fd(regs) ((regs)->r8)

#define in_user_mode(regs) ((long)(regs)->ip >= 0) /* the kernel has the upper half */

static __always_inline struct pt_regs *user_registers(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task);
}

/* A number for the place in user code, which is the same throughout a system call. */
#define user_place(regs) ((regs)->sp << 16 ^ (regs)->ip)

/* Whether the thread is in a system call that returns to its caller. */
static __always_inline bool syscall_will_return(struct pt_regs *regs)
{
	long number = syscall_number(regs);

	/* The entry code puts -ENOSYS where the result will go. */
	if (number < 0 || (long)regs->ax != -ENOSYS)
		return false;
	return number != SYSCALL_RT_SIGRETURN && number != SYSCALL_EXECVE &&
	       number != SYSCALL_EXECVEAT && number != SYSCALL_EXIT && number != SYSCALL_EXIT_GROUP;
}

static __always_inline void read_registers(struct stack_snapshot *out, struct task_struct *task)
{
	struct pt_regs *regs = user_registers(task);

	out->registers[0] = regs->ax;
	out->registers[1] = regs->dx;
	out->registers[2] = regs->cx;
	out->registers[3] = regs->bx;
	out->registers[4] = regs->si;
	out->registers[5] = regs->di;
	out->registers[6] = regs->bp;
	out->registers[7] = regs->sp;
	out->registers[8] = regs->r8;
	out->registers[9] = regs->r9;
	out->registers[10] = regs->r10;
	out->registers[11] = regs->r11;
	out->registers[12] = regs->r12;
	out->registers[13] = regs->r13;
	out->registers[14] = regs->r14;
	out->registers[15] = regs->r15;
	out->registers[16] = regs->ip;
	out->thread_pointer = task->thread.fsbase;
}

#endif
