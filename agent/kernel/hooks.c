#include "agent/kernel/hooks.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include "bpf/functions_x86_64.h"
#include "common/macros.h"
#include "lockstep.skel.h"

/* Takes the name of a tracepoint's type. -1 if there is none. */
static int count_arguments(const struct btf *btf, const char *name)
{
	int id = btf__find_by_name_kind(btf, name, BTF_KIND_TYPEDEF);
	const struct btf_type *pointer;

	if (id <= 0)
		return -1;
	pointer = btf__type_by_id(btf, btf__type_by_id(btf, id)->type);
	return btf_vlen(btf__type_by_id(btf, pointer->type)) - 1; /* the first is private */
}

/* The lock's tracepoint once had a third argument: a cgroup's path, built in every page fault. */
static bool has_tracepoints(const struct btf *btf)
{
	return count_arguments(btf, "btf_trace_mmap_lock_start_locking") == 2 &&
	       count_arguments(btf, "btf_trace_vm_unmapped_area") == 2 &&
	       count_arguments(btf, "btf_trace_sched_exit_tp") >= 0;
}

static bool can_hook(const struct btf *btf, const char *function)
{
	const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					 { .code = BPF_JMP | BPF_EXIT } };
	int id = btf__find_by_name_kind(btf, function, BTF_KIND_FUNC), program_fd, link_fd;
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FENTRY,
		    .attach_btf_id = id);

	if (id <= 0)
		return false;
	program_fd =
		bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", code, ARRAY_SIZE(code), &options);
	if (program_fd < 0)
		return false;
	link_fd = bpf_raw_tracepoint_open(NULL, program_fd);
	if (link_fd >= 0)
		close(link_fd);
	close(program_fd);
	return link_fd >= 0;
}

enum hook_way hooks__probe(void)
{
	struct btf *btf = btf__load_vmlinux_btf();
	enum hook_way way = HOOKS_SYSTEM_CALLS;

	if (btf && has_tracepoints(btf))
		way = HOOKS_TRACEPOINTS;
	else if (btf && can_hook(btf, RESUME_FUNCTION) &&
		 can_hook(btf, SYSCALL_FUNCTION(pkey_mprotect)))
		way = HOOKS_FUNCTIONS;
	btf__free(btf);
	return way;
}

const char *hook_way__describe(enum hook_way way)
{
	static const char *const texts[HOOK_WAY_COUNT] = {
		"tracepoints of the memory lock and the scheduler",
		"trampolines on the kernel's functions",
		"the tracepoint on every system call",
	};

	return texts[way];
}

struct hooks hooks__choose(struct lockstep_bpf *skeleton, enum hook_way way)
{
	const typeof(skeleton->progs) *programs = &skeleton->progs;
	const struct hooks ways[HOOK_WAY_COUNT] = {
		{ { programs->on_free_range, programs->on_memory_lock },
		  programs->on_scheduler_exit },
		{ { programs->after_mmap, programs->after_mprotect, programs->after_pkey_mprotect },
		  programs->on_user_resume },
		{ { programs->after_any_call }, programs->on_wait_return },
	};

	for (enum hook_way each = 0; each < HOOK_WAY_COUNT; each++) {
		bpf_program__set_autoload(ways[each].resume, each == way);
		for (size_t i = 0; i < HOOKS_MAX_MAPPING_PROGRAMS && ways[each].mappings[i]; i++)
			bpf_program__set_autoload(ways[each].mappings[i], each == way);
	}
	return ways[way];
}
