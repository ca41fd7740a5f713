/* launch_x86_64.h - finds a probed function's arguments. `frame` is sp as it was on entry. */
#ifndef LOCKSTEP_BPF_LAUNCH_X86_64_H
#define LOCKSTEP_BPF_LAUNCH_X86_64_H

#include "bpf/kernel_types.h"

static __always_inline __u64 return_address(__u64 frame)
{
	__u64 address;

	bpf_probe_read_user(&address, sizeof(address), (void *)frame);
	return address;
}

static __always_inline __u64 frame_on_return(const struct pt_regs *regs)
{
	return regs->sp - sizeof(__u64);
}

/* `index` is a constant, from 0. The upper half of a 32-bit argument is undefined. */
static __always_inline __u64 argument(struct pt_regs *regs, __u64 frame, int index)
{
	__u64 value;

	switch (index) {
	case 0:
		return regs->di;
	case 1:
		return regs->si;
	case 2:
		return regs->dx;
	case 3:
		return regs->cx;
	case 4:
		return regs->r8;
	case 5:
		return regs->r9;
	default:
		bpf_probe_read_user(&value, sizeof(value), (void *)frame + 8 * (index - 5));
		return value;
	}
}

#endif
