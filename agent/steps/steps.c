#include "agent/steps/steps.h"

#include <string.h>
#include <utlist.h>
#include <xxhash.h>

#include "common/clock.h"
#include "common/macros.h"
#include "common/vector.h"

#define MAX_WAITING 65536
#define WAITING_TICK_NS (20 * NS_PER_MS)

struct stepper {
	struct process *process;
	struct period *period; /* NULL until it is needed, and once the process marks its steps */
	bool marked, has_collectives;
	/* A launch that waits for its stack is overtaken, so all wait one turn and are then sorted.
	 */
	VECTOR(struct period_call) launches;
	uint64_t ripe_ns;
	struct stepper *prev, *next;
};

struct steps {
	struct pipeline_parts parts;
	struct stepper *steppers;
};

static struct stepper *stepper_of(struct steps *steps, struct process *process)
{
	struct stepper *stepper = process ? process->slots[PROCESS_SLOT_STEPS] : NULL;

	if (stepper || !process)
		return stepper;
	stepper = calloc(1, sizeof(*stepper));
	if (!stepper)
		return NULL;
	stepper->process = process;
	process->slots[PROCESS_SLOT_STEPS] = stepper;
	DL_APPEND(steps->steppers, stepper);
	return stepper;
}

static void start_over(struct stepper *stepper)
{
	period__free(stepper->period);
	stepper->period = NULL;
	vector__free(&stepper->launches);
}

static void feed(const struct steps *steps, struct stepper *stepper, const struct period_call *call)
{
	const struct subject *subject = stepper->process->subject;
	struct event event = { .kind = WIRE__KIND__KIND_STEP };
	struct period_step step;

	if (!stepper->period)
		stepper->period =
			period__new(stepper->has_collectives ? &period_rules_for_collectives
							     : &period_rules_for_launches);
	if (!stepper->period || !period__add(stepper->period, call, &step))
		return;
	event.thread = pool__thread(steps->parts.pool, subject, subject->pid, subject->name);
	event.name = pool__string(steps->parts.pool, STEP_INFERRED);
	event.number = step.number;
	event.start_ns = step.start_ns;
	event.duration_ns = step.end_ns - step.start_ns;
	if (event.name)
		recorder__add(steps->parts.recorder, &event);
}

void steps__add_collective(struct steps *steps, struct process *process,
			   const struct period_call *call)
{
	struct stepper *stepper = stepper_of(steps, process);

	if (!stepper || stepper->marked)
		return;
	if (!stepper->has_collectives)
		start_over(stepper);
	stepper->has_collectives = true;
	feed(steps, stepper, call);
}

void steps__note_gap(struct process *process)
{
	struct stepper *stepper = process->slots[PROCESS_SLOT_STEPS];

	if (stepper && stepper->has_collectives && stepper->period)
		period__note_gap(stepper->period);
}

static void add_launch(struct stepper *stepper, const struct event *launch)
{
	uint32_t shape[7] = { launch->shared_bytes };
	struct period_call call = { .time_ns = launch->start_ns, .sequence = -1 };

	memcpy(shape + 1, launch->grid, sizeof(launch->grid));
	memcpy(shape + 4, launch->block, sizeof(launch->block));
	call.symbol = (uint32_t)XXH3_64bits(shape, sizeof(shape));
	if (stepper->launches.count >= MAX_WAITING || vector__push(&stepper->launches, call))
		start_over(stepper);
}

static void on_event(void *context, const struct event *event)
{
	bool is_mark = event->kind == WIRE__KIND__KIND_STEP &&
		       (!event->name || strcmp(event->name, STEP_INFERRED) != 0);
	/* Copies are seen by only one of the two sources of launches. */
	bool is_launch =
		event->kind == WIRE__KIND__KIND_LAUNCH && !(event->flags & EVENT_TIMELINE_ONLY);
	struct steps *steps = context;
	struct stepper *stepper;

	if (!is_mark && !is_launch)
		return;
	stepper = stepper_of(steps,
			     processes__find(steps->parts.processes, event->thread->subject->pid));
	if (!stepper || stepper->marked)
		return;
	if (is_mark) {
		stepper->marked = true;
		start_over(stepper);
	} else if (!stepper->has_collectives) {
		add_launch(stepper, event);
	}
}

static int by_time(const void *left, const void *right)
{
	const struct period_call *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns);
}

static void feed_launches(const struct steps *steps, struct stepper *stepper)
{
	struct period_call *launches = stepper->launches.items;
	size_t count = stepper->launches.count, fed = 0;

	if (!count)
		return;
	qsort(launches, count, sizeof(*launches), by_time);
	for (; fed < count && launches[fed].time_ns <= stepper->ripe_ns; fed++)
		feed(steps, stepper, &launches[fed]);
	stepper->ripe_ns = launches[count - 1].time_ns;
	stepper->launches.count -= fed;
	memmove(launches, launches + fed, stepper->launches.count * sizeof(*launches));
}

static uint64_t tick(void *context, uint64_t now_ns)
{
	const struct steps *steps = context;
	uint64_t next_ns = LOOP_NEVER;
	struct stepper *stepper;

	DL_FOREACH(steps->steppers, stepper) {
		feed_launches(steps, stepper);
		if (stepper->launches.count)
			next_ns = now_ns + WAITING_TICK_NS;
	}
	return next_ns;
}

static void forget(void *context, struct process *process)
{
	struct stepper *stepper = process->slots[PROCESS_SLOT_STEPS];
	struct steps *steps = context;

	if (!stepper)
		return;
	stepper->ripe_ns = UINT64_MAX;
	feed_launches(steps, stepper);
	start_over(stepper);
	DL_DELETE(steps->steppers, stepper);
	free(stepper);
	process->slots[PROCESS_SLOT_STEPS] = NULL;
}

static void on_capture(void *context, struct process *process, const struct capture *capture)
{
	struct stepper *stepper = process->slots[PROCESS_SLOT_STEPS];

	if (!stepper || stepper->marked || stepper->has_collectives || capture)
		return;
	stepper->ripe_ns = UINT64_MAX;
	feed_launches(context, stepper);
	start_over(stepper);
	control__forget_steps(process);
}

struct steps *steps__new(const struct pipeline_parts *parts, struct control *control)
{
	struct steps *steps = calloc(1, sizeof(*steps));
	const struct process_observer observer = { .on_exec = forget,
						   .on_exit = forget,
						   .context = steps };
	const struct recorder_listener listener = { .on_event = on_event, .context = steps };
	const struct capture_source source = { .collect = on_capture, .context = steps };
	const struct loop_module module = { .tick = tick, .context = steps };

	if (!steps)
		return NULL;
	steps->parts = *parts;
	if (recorder__listen(parts->recorder, &listener) || loop__add(parts->loop, &module) ||
	    control__add_source(control, &source) ||
	    processes__observe(parts->processes, &observer)) {
		free(steps);
		return NULL;
	}
	return steps;
}

void steps__free(struct steps *steps)
{
	free(steps);
}
