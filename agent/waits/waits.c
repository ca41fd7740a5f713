#include "agent/waits/waits.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

#include "agent/waits/budget.h"
#include "agent/waits/open_waits.h"
#include "common/log.h"
#include "lockstep.skel.h"

#define FEWEST_THREADS 16384
#define THREADS_PER_CPU 512
#define CAPTURE_STACKS_PER_S 4000
#define CAPTURE_INTERVAL_NS (500 * NS_PER_US)
/* A wait that is younger than this at a window's end is counted when it ends. */
#define YOUNGEST_CLAIMED_NS (100 * NS_PER_MS)
#define MOST_READS_PER_WINDOW 2048
#define ADOPTION_PAUSE_NS NS_PER_S
#define PROGRAM_COUNT 3

struct waits {
	const struct pipeline_parts *parts;
	struct lockstep_bpf *skeleton;
	struct thread_listing *listing;
	struct open_waits *open;
	struct bpf_program *programs[PROGRAM_COUNT];
	struct bpf_link *links[PROGRAM_COUNT];
	struct wait_budget budgets[WAIT_PACE_COUNT];
	uint64_t settled_ns; /* when every wait was last claimed */
	uint64_t adopted_ns;
	bool settled_this_turn, has_newcomers, has_begun, stopped;
};

static void on_record(void *context, const struct record_header *record, size_t bytes)
{
	struct waits *waits = context;
	const struct process *process = processes__find(waits->parts->processes, record->pid);
	bool captured = process && open_waits__is_captured(process);

	if (record->kind == RECORD_WAIT_STACK)
		waits->budgets[captured ? WAIT_PACE_CAPTURE : WAIT_PACE_USUAL].stacks++;
	open_waits__add_record(waits->open, record, bytes);
}

static void set_intervals(struct waits *waits, uint64_t now_ns)
{
	for (int pace = 0; pace < WAIT_PACE_COUNT; pace++)
		waits->skeleton->bss->wait_intervals_ns[pace] =
			wait_budget__adjust(&waits->budgets[pace], now_ns);
}

static int start(void *context)
{
	struct waits *waits = context;

	set_intervals(waits, clock__monotonic_ns());
	for (int i = 0; i < PROGRAM_COUNT; i++) {
		waits->links[i] = bpf_program__attach(waits->programs[i]);
		if (!waits->links[i]) {
			int err = -errno;

			log_error("cannot attach to %s: %s; add --no-offcpu to run without waits",
				  bpf_program__section_name(waits->programs[i]), strerror(-err));
			return err;
		}
	}
	return 0;
}

/* A listing adopts the threads that were already asleep when their process came into scope. */
static uint64_t tick(void *context, uint64_t now_ns)
{
	struct waits *waits = context;

	waits->settled_this_turn = false;
	set_intervals(waits, now_ns);
	if (waits->has_newcomers && now_ns >= waits->adopted_ns + ADOPTION_PAUSE_NS) {
		waits->has_newcomers = false;
		waits->adopted_ns = now_ns;
		thread_listing__visit(waits->listing, LISTING_ADOPT, 0, NULL, NULL);
	}
	return LOOP_NEVER;
}

/* The drain brings every mapping that was made before the claimed waits began. */
static void claim_and_read(struct waits *waits, uint64_t before_ns, size_t most_reads)
{
	open_waits__claim(waits->open, before_ns);
	kernel__drain(waits->parts->kernel);
	open_waits__read_stacks(waits->open, most_reads);
}

static void flush(void *context, uint64_t now_ns)
{
	struct waits *waits = context;
	uint64_t age_ns = MAX(waits->budgets[WAIT_PACE_USUAL].interval_ns, YOUNGEST_CLAIMED_NS);

	if (!waits->stopped)
		claim_and_read(waits, now_ns - MIN(now_ns, age_ns), MOST_READS_PER_WINDOW);
	open_waits__count(waits->open, now_ns);
}

static void detach(struct waits *waits)
{
	for (int i = PROGRAM_COUNT; i--;) {
		bpf_link__destroy(waits->links[i]);
		waits->links[i] = NULL;
	}
}

static void stop(void *context)
{
	struct waits *waits = context;

	claim_and_read(waits, UINT64_MAX, SIZE_MAX);
	detach(waits);
	waits->stopped = true;
}

static void collect(void *context, struct process *process, const struct capture *capture)
{
	struct waits *waits = context;
	int fd = bpf_map__fd(waits->skeleton->maps.wait_captured);
	bool wanted = capture && capture->request->offcpu;

	open_waits__set_captured(process, wanted);
	if (!wanted)
		waits->skeleton->bss->wait_captured_count -=
			!bpf_map_delete_elem(fd, &process->pid);
	else if (!bpf_map_update_elem(fd, &process->pid, &(uint8_t){ 1 }, BPF_NOEXIST))
		waits->skeleton->bss->wait_captured_count++;
}

/* It takes two turns: the second has drained the waits that ended before they were listed. */
static bool settle(void *context, struct process *process, struct capture *capture, bool force)
{
	struct waits *waits = context;
	uint64_t now_ns = clock__monotonic_ns(), end_ns = capture__end_of(capture, process->pid);

	if (!capture->request->offcpu || waits->stopped)
		return true;
	if (waits->settled_ns < end_ns && !waits->settled_this_turn) {
		open_waits__claim(waits->open, UINT64_MAX);
		waits->settled_ns = now_ns;
		waits->settled_this_turn = true;
	}
	if (waits->settled_this_turn && !force)
		return false;
	open_waits__outline(waits->open, process, MIN(end_ns, waits->settled_ns));
	return true;
}

static void on_start(void *context, struct process *process UNUSED, struct process *parent)
{
	struct waits *waits = context;

	waits->has_newcomers |= !parent;
	/* Not in start(): --capture begins after that, and would have less of a wait than profiles.
	 */
	if (!waits->has_begun)
		thread_listing__visit(waits->listing, LISTING_ADOPT, 0, NULL, NULL);
	waits->has_begun = true;
}

static void on_process_exit(void *context, struct process *process)
{
	const struct waits *waits = context;

	if (waits->skeleton->bss->wait_captured_count)
		collect(context, process, NULL);
}

static int join(struct waits *waits, struct control *control)
{
	const struct pipeline_parts *parts = waits->parts;
	const struct loop_module module = { start, tick, flush, stop, waits };
	const struct process_observer observer = { .on_start = on_start,
						   .on_exit = on_process_exit,
						   .context = waits };
	const struct capture_source source = { .collect = collect,
					       .settle = settle,
					       .context = waits };

	bpf_map__set_max_entries(waits->skeleton->maps.thread_waits,
				 MAX(FEWEST_THREADS, THREADS_PER_CPU * libbpf_num_possible_cpus()));
	kernel__handle(parts->kernel, RECORD_WAIT, on_record, waits);
	kernel__handle(parts->kernel, RECORD_WAIT_STACK, on_record, waits);
	waits->open = open_waits__new(parts, waits->listing);
	if (!waits->open || processes__observe(parts->processes, &observer) ||
	    loop__add(parts->loop, &module) || control__add_source(control, &source))
		return -ENOMEM;
	return 0;
}

int waits__new(const struct pipeline_parts *parts, struct control *control,
	       struct thread_listing *listing, const struct waits_options *options,
	       struct waits **out)
{
	struct lockstep_bpf *skeleton = kernel__skeleton(parts->kernel);
	uint64_t stacks_per_s = options->stacks_per_s;
	uint64_t now_ns = clock__monotonic_ns();
	struct waits *waits = malloc(sizeof(*waits));

	if (!waits)
		return -ENOMEM;
	*waits = (struct waits){
		.parts = parts,
		.skeleton = skeleton,
		.listing = listing,
		.programs = { kernel__resume_program(parts->kernel), skeleton->progs.on_wakeup,
			      skeleton->progs.on_switch },
		.budgets = { wait_budget__make(stacks_per_s, WAIT_USUAL_INTERVAL_NS, now_ns),
			     wait_budget__make(MAX(stacks_per_s, CAPTURE_STACKS_PER_S),
					       CAPTURE_INTERVAL_NS, now_ns) },
	};
	for (int i = 0; i < PROGRAM_COUNT; i++)
		bpf_program__set_autoload(waits->programs[i], !options->off);
	*out = waits;
	return options->off ? 0 : join(waits, control);
}

void waits__free(struct waits *waits)
{
	if (!waits)
		return;
	detach(waits);
	open_waits__free(waits->open);
	free(waits);
}
