#include "agent/metrics/meter.h"

#include <errno.h>
#include <pthread.h>

#include "agent/overhead/overhead.h"
#include "agent/pods/pods.h"
#include "common/clock.h"
#include "common/macros.h"

#define READING_INTERVAL_NS (2 * NS_PER_S)

struct reading {
	uint64_t samples, losses[LOSS_COUNT];
	uint64_t processes, pods;
	double overhead;
	struct shipper_state shipping;
	bool pods_connected;
};

struct meter {
	struct pipeline_parts parts;
	const struct agent_options *options;
	struct shipper *shipper;
	struct health *health;
	struct reading now;
	uint64_t due_ns;

	pthread_mutex_t lock;
	struct reading shown; /* to the server's threads */
};

static void write_shipping(const struct meter *meter, const struct shipper_state *shipping,
			   struct metrics *m)
{
	metrics__single(m, "lockstep_agent_spool_bytes", "Disk space that the spool takes.",
			(double)shipping->spool_bytes);
	metrics__single(m, "lockstep_agent_spool_limit_bytes", "The most that it may take.",
			(double)meter->options->spool_bytes);
	metrics__single(m, "lockstep_agent_spooled_bytes_total", "Bytes of messages made.",
			(double)shipping->spooled_bytes);
	if (meter->options->kafka.brokers)
		metrics__single(m, "lockstep_agent_shipping_delay_seconds",
				"How long messages have waited with none taken by Kafka.",
				(double)shipping->delay_ns / NS_PER_S);
}

static int write_metrics(void *context, struct metrics *m)
{
	struct meter *meter = context;
	struct reading r;

	pthread_mutex_lock(&meter->lock);
	r = meter->shown;
	pthread_mutex_unlock(&meter->lock);
	metrics__single(m, "lockstep_agent_processes", "Processes that are profiled.",
			(double)r.processes);
	metrics__single(m, "lockstep_agent_samples_total", "CPU samples taken.", (double)r.samples);
	metrics__single(m, "lockstep_agent_overhead_ratio",
			"The largest share of a thread that lockstep took in the last window.",
			r.overhead);
	metrics__single(m, "lockstep_agent_overhead_budget_ratio", "The share that it may take.",
			meter->options->budget);
	metrics__family(m, "lockstep_agent_losses_total", "What was lost, by counter.");
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		metrics__add(m, LABELS("loss", loss__name(loss)), (double)r.losses[loss]);
	write_shipping(meter, &r.shipping, m);
	if (meter->options->cluster.enabled) {
		metrics__single(m, "lockstep_agent_pods", "Pods known on this node.",
				(double)r.pods);
		metrics__single(m, "lockstep_agent_pod_watch_up",
				"Whether the Kubernetes API answers.", r.pods_connected);
	}
	return 0;
}

static void on_event(void *context, const struct event *event)
{
	struct meter *meter = context;

	meter->now.samples += event->kind == WIRE__KIND__KIND_SAMPLE;
}

/* A loss that could not be counted counts as one, so that it still raises an alert. */
static void on_loss(void *context, UNUSED const char *job, enum loss loss, uint64_t count)
{
	struct meter *meter = context;

	meter->now.losses[loss] += count == LOSS_UNKNOWN ? 1 : count;
}

static void take_reading(struct meter *meter)
{
	const struct processes *processes = meter->parts.processes;
	struct reading *r = &meter->now;

	r->processes = 0;
	r->overhead = 0;
	for (const struct process *process = processes__next(processes, NULL); process;
	     process = processes__next(processes, process)) {
		if (process->exited || process->subject->hidden)
			continue;
		r->processes++;
		r->overhead = MAX(r->overhead, overhead__reported_share(process));
	}
	r->shipping = shipper__state(meter->shipper);
	/* The shipper knows of a refused message at once; its job reports it only with the next. */
	r->losses[LOSS_MESSAGES_DROPPED] = r->shipping.dropped;
	if (meter->parts.pods) {
		r->pods = pods__count(meter->parts.pods);
		r->pods_connected = pods__is_connected(meter->parts.pods);
	}
	pthread_mutex_lock(&meter->lock);
	meter->shown = *r;
	pthread_mutex_unlock(&meter->lock);
}

static uint64_t tick(void *context, uint64_t now_ns)
{
	struct meter *meter = context;

	if (now_ns >= meter->due_ns) {
		health__beat(meter->health, NULL);
		take_reading(meter);
		meter->due_ns = now_ns + READING_INTERVAL_NS;
	}
	return meter->due_ns;
}

static void stop(void *context)
{
	struct meter *meter = context;

	health__beat(meter->health, "it is stopping");
}

int meter__new(const struct pipeline_parts *parts, const struct agent_options *options,
	       struct shipper *shipper, struct meter **out)
{
	struct meter *meter;
	int err;

	if (!options->health.listen)
		return 0;
	meter = malloc(sizeof(*meter));
	if (!meter)
		return -ENOMEM;
	*meter = (struct meter){ .parts = *parts,
				 .options = options,
				 .shipper = shipper,
				 .lock = PTHREAD_MUTEX_INITIALIZER };
	err = health__start(
		&(struct health_options){ options->health.listen, write_metrics, meter },
		&meter->health);
	err = err
		      ?: recorder__listen(parts->recorder,
					  &(struct recorder_listener){ on_event, on_loss, meter });
	err = err
		      ?: loop__add(parts->loop, &(struct loop_module){ .tick = tick,
								       .stop = stop,
								       .context = meter });
	if (err) {
		meter__free(meter);
		return err;
	}
	*out = meter;
	return 0;
}

void meter__free(struct meter *meter)
{
	if (meter)
		health__free(meter->health);
	free(meter);
}
