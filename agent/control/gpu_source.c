#include "agent/control/gpu_source.h"

#include "common/log.h"

/* Without `with_stack`. A prime, so that it does not fall in step with a job's launches. */
#define STACK_EVERY 101

static bool needs_gpu(const struct capture *capture)
{
	/* Under --capture every process is traced from the start. */
	return capture && capture->origin != ORIGIN_AGENT &&
	       (capture->request->launches || capture->request->device);
}

static void collect(void *context, struct process *process, const struct capture *capture)
{
	struct gpu_capture wanted = { .stack_every = STACK_EVERY };

	if (needs_gpu(capture)) {
		wanted.device = capture->request->device;
		if (capture->request->with_stack)
			wanted.stack_every = 1;
	}
	if (gpu__capture(context, process, needs_gpu(capture) ? &wanted : NULL))
		log_warn_limited("cannot trace the launches of process %u: out of memory",
				 process->pid);
}

static bool settle(void *context UNUSED, struct process *process, struct capture *capture,
		   bool force)
{
	if (needs_gpu(capture) && gpu__is_off(process))
		capture__warn(capture,
			      "process %u is in GPU mode off, so it has no GPU events; "
			      "see 'lockstep mode'",
			      process->pid);
	if (!needs_gpu(capture) || !capture__is_exclusive(capture) || gpu__is_quiet(process))
		return true;
	if (force)
		capture__warn(capture,
			      "process %u was still tracing; its last kernels may be missing",
			      process->pid);
	return false;
}

static json_t *set_mode(void *context, const struct request *request)
{
	return gpu__set_mode(context, request);
}

struct capture_source gpu_source__make(struct gpu *gpu)
{
	return (struct capture_source){
		.collect = collect, .settle = settle, .set_mode = set_mode, .context = gpu
	};
}
