/* Passes every BPF program through the running kernel's verifier, and says how hard each was. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <string.h>

#include "agent/kernel/hooks.h"
#include "lockstep.skel.h"

static void report(const struct bpf_program *program)
{
	struct bpf_prog_info info = { 0 };
	__u32 bytes = sizeof(info);

	bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &bytes);
	printf("loaded %-28s %7u instructions verified\n", bpf_program__name(program),
	       info.verified_insns);
}

static int load(enum hook_way way)
{
	struct lockstep_bpf *skeleton = lockstep_bpf__open();
	struct bpf_program *program;
	int err;

	if (!skeleton)
		return 1;
	/* The verifier skips code that the settings turn off. */
	skeleton->rodata->scope_has_cgroups = true;
	skeleton->rodata->scope_has_pids = true;
	bpf_object__for_each_program(program, skeleton->obj)
		bpf_program__set_autoload(program, true);
	hooks__choose(skeleton, way);

	err = lockstep_bpf__load(skeleton);
	if (err) {
		fprintf(stderr, "cannot load the programs: %s\n", strerror(-err));
	} else {
		bpf_object__for_each_program(program, skeleton->obj)
		{
			if (bpf_program__autoload(program))
				report(program);
		}
	}
	lockstep_bpf__destroy(skeleton);
	return err ? 1 : 0;
}

/* The last resort works on any kernel, and no other test reaches it. */
int main(void)
{
	enum hook_way way = hooks__probe();

	printf("mappings and waits use %s\n", hook_way__describe(way));
	return load(way) || load(HOOKS_SYSTEM_CALLS);
}
