/* functions_x86_64.h - the kernel's functions that programs hook. Compiles on both sides. */
#ifndef LOCKSTEP_BPF_FUNCTIONS_X86_64_H
#define LOCKSTEP_BPF_FUNCTIONS_X86_64_H

#define SYSCALL_FUNCTION(name) "__x64_sys_" #name
/* Runs when a thread first goes back to user mode after a switch. */
#define RESUME_FUNCTION "switch_fpu_return"

#endif
