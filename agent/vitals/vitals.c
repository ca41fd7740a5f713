#include "agent/vitals/vitals.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

#include "agent/vitals/progress.h"
#include "agent/vitals/throttling.h"
#include "common/clock.h"
#include "common/log.h"
#include "lockstep.skel.h"

#define QUIET_NS NS_PER_S
#define PROCESSES_PER_READ 32

/* One process. It outlives the process until its end has been sent. */
struct chart {
	struct vitals *vitals;
	struct process *process;     /* NULL once that is removed */
	const struct thread *thread; /* set while it belongs in the window that is closing */
	Wire__Life life;
	uint64_t ended_ns;
	uint32_t exit_code;
	bool told;  /* its end is in a window */
	bool shown; /* it has been in a window */
	struct progress progress;
	struct throttling throttling;
	struct chart *prev, *next;
};

struct vitals {
	const struct pipeline_parts *parts;
	struct bpf_link *link;
	struct chart *charts;
};

static void set_thread(struct chart *chart, const struct thread *thread)
{
	pool__hold(thread);
	pool__drop(chart->thread);
	chart->thread = thread;
}

static void remove_chart(struct vitals *vitals, struct chart *chart)
{
	DL_DELETE(vitals->charts, chart);
	set_thread(chart, NULL);
	progress__clear(&chart->progress);
	free(chart);
}

static bool is_of_interest(const struct chart *chart)
{
	const struct subject *subject = chart->process->subject;

	/* One that opts out while it runs is reported once more, as no longer watched. */
	if (subject->hidden)
		return chart->shown;
	return chart->progress.lanes.count || (subject->rank >= 0 && !subject->helper);
}

static void note_end(struct chart *chart)
{
	const struct process *process = chart->process;
	int status = process->exit_status;

	chart->ended_ns = process->ended_ns;
	chart->exit_code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
	if (!process->ended_ns)
		chart->life = WIRE__LIFE__LIFE_UNWATCHED;
	else
		chart->life =
			WIFSIGNALED(status) ? WIRE__LIFE__LIFE_KILLED : WIRE__LIFE__LIFE_EXITED;
}

static void enter_in_window(struct chart *chart)
{
	const struct pipeline_parts *parts = chart->vitals->parts;
	const struct subject *subject = chart->process->subject;

	if (chart->process->exited)
		note_end(chart);
	chart->shown = true;
	set_thread(chart, pool__thread(parts->pool, subject, 0, subject->name));
}

/* ---- Processes ---- */

static void on_start(void *context, struct process *process, struct process *parent UNUSED)
{
	struct vitals *vitals = context;
	struct chart *chart = calloc(1, sizeof(*chart));

	if (!chart) {
		recorder__lose(vitals->parts->recorder, process->subject, LOSS_EVENTS_DROPPED, 1);
		return;
	}
	chart->vitals = vitals;
	chart->process = process;
	DL_APPEND(vitals->charts, chart);
	process->slots[PROCESS_SLOT_VITALS] = chart;
}

static void on_exec(void *context UNUSED, struct process *process)
{
	struct chart *chart = process->slots[PROCESS_SLOT_VITALS];

	if (chart)
		progress__clear(&chart->progress);
}

static void on_process_exit(void *context, struct process *process)
{
	struct chart *chart = process->slots[PROCESS_SLOT_VITALS];
	struct vitals *vitals = context;

	process->slots[PROCESS_SLOT_VITALS] = NULL;
	if (!chart)
		return;
	/* When the agent stops, this comes between the last flush and its message. */
	if (chart->told ? !chart->thread : !is_of_interest(chart)) {
		remove_chart(vitals, chart);
		return;
	}
	if (!chart->told) {
		enter_in_window(chart);
		recorder__mention(vitals->parts->recorder, process->subject);
	}
	chart->process = NULL;
}

void vitals__add_call(struct process *process, const struct event *call,
		      const struct collective_detail *detail)
{
	struct chart *chart = process->slots[PROCESS_SLOT_VITALS];

	if (chart && progress__add_call(&chart->progress, call, detail))
		recorder__lose(chart->vitals->parts->recorder, process->subject,
			       LOSS_EVENTS_DROPPED, 1);
}

void vitals__note_gap(struct process *process, const char *backend)
{
	struct chart *chart = process->slots[PROCESS_SLOT_VITALS];

	if (chart)
		progress__note_gap(&chart->progress, backend);
}

static struct chart *chart_with_pid(const struct vitals *vitals, uint32_t pid)
{
	const struct process *process = processes__find(vitals->parts->processes, pid);

	return process ? process->slots[PROCESS_SLOT_VITALS] : NULL;
}

static void on_event(void *context, const struct event *event)
{
	struct chart *chart;

	if (event->kind != WIRE__KIND__KIND_TRANSFER)
		return;
	chart = chart_with_pid(context, event->thread->subject->pid);
	if (chart)
		progress__add_transfer(&chart->progress, event);
}

/* ---- Windows ---- */

static void take_reading(const struct vitals *vitals, const struct listed_process *listed)
{
	struct chart *chart = chart_with_pid(vitals, listed->pid);

	if (!chart || chart->process->exited)
		return;
	chart->life = listed->stopped ? WIRE__LIFE__LIFE_STOPPED : WIRE__LIFE__LIFE_ALIVE;
	throttling__update(&chart->throttling, listed->quotas);
}

static int read_kernel(const struct vitals *vitals)
{
	int fd = bpf_iter_create(bpf_link__fd(vitals->link)), err = 0;
	struct listed_process listed[PROCESSES_PER_READ];
	size_t kept = 0;
	ssize_t bytes;

	if (fd < 0)
		return fd;
	while (!err && (bytes = read(fd, (char *)listed + kept, sizeof(listed) - kept))) {
		size_t whole = (kept + MAX(bytes, 0)) / sizeof(*listed);

		if (bytes < 0 && errno != EAGAIN && errno != EINTR)
			err = -errno;
		for (size_t i = 0; i < whole; i++)
			take_reading(vitals, &listed[i]);
		kept = (kept + MAX(bytes, 0)) % sizeof(*listed);
		memmove(listed, listed + whole, kept);
	}
	close(fd);
	return err;
}

static void flush(void *context, uint64_t now_ns UNUSED)
{
	struct vitals *vitals = context;
	struct chart *chart, *next;
	bool any = false;
	int err;

	DL_FOREACH_SAFE(vitals->charts, chart, next) {
		if (chart->told && !chart->process) {
			remove_chart(vitals, chart);
			continue;
		}
		if (chart->process)
			set_thread(chart, NULL);
		if (chart->process && !chart->told && is_of_interest(chart))
			enter_in_window(chart);
		if (!chart->thread)
			continue;
		recorder__mention(vitals->parts->recorder, chart->thread->subject);
		chart->told = chart->life >= WIRE__LIFE__LIFE_EXITED;
		chart->throttling.worst.cgroup_id = 0;
		any = true;
	}
	err = any ? read_kernel(vitals) : 0;
	if (err)
		log_warn_limited("cannot read the CPU quotas of ranks: %s", strerror(-err));
}

static Wire__Throttling *write_throttling(const struct cpu_quota *quota, struct pool *pool,
					  struct tables *tables)
{
	Wire__Throttling *to = quota->cgroup_id ? tables__allocate(tables, sizeof(*to)) : NULL;

	if (!to)
		return NULL;
	wire__throttling__init(to);
	to->cgroup = tables__text(
		tables, pool__text(pool, quota->name, strnlen(quota->name, sizeof(quota->name))));
	to->limit_cpus = (double)quota->quota_ns / (double)quota->period_ns;
	to->periods = quota->periods;
	to->throttled_periods = quota->throttled_periods;
	to->throttled_ns = quota->throttled_ns;
	return to;
}

static void write_chart(const struct chart *chart, uint64_t quiet_ns, struct tables *tables,
			Wire__Profile *profile)
{
	Wire__Vitals *to = tables__allocate(tables, sizeof(*to));

	if (!to)
		return;
	wire__vitals__init(to);
	to->thread = tables__thread(tables, chart->thread);
	to->life = chart->life;
	if (chart->ended_ns) {
		to->ended_ns = tables__unix_ns(tables, chart->ended_ns);
		to->exit_code = chart->exit_code;
	}
	to->throttling =
		write_throttling(&chart->throttling.worst, chart->vitals->parts->pool, tables);
	progress__write(&chart->progress, quiet_ns, tables, to);
	profile->vitals[profile->n_vitals++] = to;
}

static bool is_in_batch(const struct chart *chart, const struct batch *batch)
{
	return chart->thread && chart->thread->subject->job == batch->job;
}

static void write_job(void *context, const struct batch *batch, struct tables *tables,
		      Wire__Profile *profile)
{
	uint64_t length_ns = batch->end_ns - MIN(batch->start_ns, batch->end_ns);
	uint64_t quiet_ns = batch->end_ns - MIN(QUIET_NS, length_ns / 2);
	const struct vitals *vitals = context;
	const struct chart *chart;
	size_t count = 0;

	DL_FOREACH(vitals->charts, chart)
		count += is_in_batch(chart, batch);
	profile->vitals = tables__allocate(tables, count * sizeof(Wire__Vitals *));
	DL_FOREACH(vitals->charts, chart)
		if (profile->vitals && is_in_batch(chart, batch))
			write_chart(chart, quiet_ns, tables, profile);
}

static int start(void *context)
{
	struct vitals *vitals = context;
	int err;

	vitals->link =
		bpf_program__attach(kernel__skeleton(vitals->parts->kernel)->progs.list_processes);
	err = vitals->link ? 0 : -errno;
	if (err)
		log_error("cannot attach the iterator of processes: %s; run `lockstep doctor`",
			  strerror(-err));
	return err;
}

int vitals__new(const struct pipeline_parts *parts, struct vitals **out)
{
	struct vitals *vitals = calloc(1, sizeof(*vitals));
	const struct process_observer observer = { on_start, on_exec, NULL, on_process_exit,
						   vitals };
	const struct loop_module module = { .start = start, .flush = flush, .context = vitals };
	const struct recorder_listener listener = { .on_event = on_event, .context = vitals };

	if (!vitals)
		return -ENOMEM;
	vitals->parts = parts;
	*out = vitals; /* once it has joined the pipeline, it must outlive the processes */
	recorder__annex(parts->recorder, &(struct batch_annex){ write_job, vitals });
	return processes__observe(parts->processes, &observer)
		       ?: loop__add(parts->loop, &module)
		       ?: recorder__listen(parts->recorder, &listener);
}

void vitals__free(struct vitals *vitals)
{
	if (!vitals)
		return;
	while (vitals->charts)
		remove_chart(vitals, vitals->charts);
	bpf_link__destroy(vitals->link);
	free(vitals);
}
