/* registers_x86_64.h - the registers that unwinding uses, by their DWARF numbers. */
#ifndef LOCKSTEP_REGISTERS_X86_64_H
#define LOCKSTEP_REGISTERS_X86_64_H

enum dwarf_register {
	DWARF_RAX,
	DWARF_RDX,
	DWARF_RCX,
	DWARF_RBX,
	DWARF_RSI,
	DWARF_RDI,
	DWARF_RBP,
	DWARF_RSP,
	DWARF_R8,
	DWARF_R9,
	DWARF_R10,
	DWARF_R11,
	DWARF_R12,
	DWARF_R13,
	DWARF_R14,
	DWARF_R15,
	DWARF_RIP,
	DWARF_REGISTERS,

	DWARF_FP = DWARF_RBP,
	DWARF_SP = DWARF_RSP,
	DWARF_PC = DWARF_RIP,
};

#define NATIVE_ELF_MACHINE 62 /* EM_X86_64 */

/* The registers that a call leaves as they were. */
#define DWARF_CALLEE_SAVED (1U << DWARF_RBX | 1U << DWARF_RBP | 0xfU << DWARF_R12)

#endif
