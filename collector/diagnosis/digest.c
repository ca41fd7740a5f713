#include "collector/diagnosis/digest.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "collector/diagnosis/window.h"
#include "common/hash.h"
#include "common/macros.h"

#define SAMPLED_AGENTS 256 /* of all jobs together */
#define LEAST_SAMPLED_AGENTS 2

void digest__add(struct digest *sum, const struct digest *part)
{
	sum->observed_ns += part->observed_ns;
	sum->steps += part->steps;
	sum->step_ns += part->step_ns;
	sum->collectives += part->collectives;
	sum->launches += part->launches;
	for (int i = 0; i < ACTIVITY_COUNT; i++)
		sum->host_ns[i] += part->host_ns[i];
	sum->cpu_ns += part->cpu_ns;
	sum->traced_ns += part->traced_ns;
	sum->timed_ns += part->timed_ns;
	sum->compute_ns += part->compute_ns;
	sum->communication_ns += part->communication_ns;
	sum->copy_ns += part->copy_ns;
	sum->utilization_percent += part->utilization_percent;
	sum->utilization_readings += part->utilization_readings;
}

static double share(double part, double whole)
{
	return whole > 0 ? fmin(part / whole, 1) : NAN;
}

double digest__step_ns(const struct digest *digest)
{
	return digest->steps > 0 ? digest->step_ns / digest->steps : NAN;
}

double digest__host_share(const struct digest *digest, enum activity activity)
{
	return share(digest->host_ns[activity], digest->observed_ns);
}

double digest__wait_share(const struct digest *digest)
{
	return share(digest->host_ns[ACTIVITY_PEER_WAIT] + digest->host_ns[ACTIVITY_DEVICE_WAIT],
		     digest->observed_ns);
}

double digest__idle_share(const struct digest *digest)
{
	if (digest->timed_ns > 0)
		return 1 - share(digest->compute_ns + digest->communication_ns + digest->copy_ns,
				 digest->timed_ns);
	return 1 - share(digest->utilization_percent, 100 * digest->utilization_readings);
}

int digest_stream__add(const struct window_source *source, struct window *window, void *context)
{
	struct digest_stream *stream = context;
	const char *node = source->batch->node;
	uint64_t key[] = { XXH3_64bits(node, strlen(node)), (uint64_t)source->rank };
	uint64_t *latest_ns = table__get(&stream->latest, key, sizeof(key));
	struct digest_row row = { source->rank, node, window->start_ns, window->end_ns,
				  window->digest };

	if (!latest_ns)
		return -ENOMEM;
	if (*latest_ns == window->end_ns)
		row.digest.observed_ns = 0;
	*latest_ns = window->end_ns;
	return stream->visit(&row, stream->context);
}

struct visit {
	struct window_reader *reader;
	struct digest_stream stream;
	struct table runs; /* of bool: whether the agent's run is in the sample */
};

static int visit_batch(const Wire__Batch *batch, void *context)
{
	struct visit *visit = context;

	return window_reader__read(visit->reader, batch, digest_stream__add, &visit->stream);
}

static int visit_all(struct store *store, const struct store_selection *selection,
		     struct visit *visit)
{
	int err;

	visit->reader = window_reader__new(NULL);
	err = visit->reader ? store__each_batch(store, selection, visit_batch, visit) : -ENOMEM;
	window_reader__free(visit->reader);
	table__clear(&visit->stream.latest);
	return err;
}

int digest__each(struct store *store, const struct store_selection *selection, digest_visitor visit,
		 void *context)
{
	return visit_all(store, selection,
			 &(struct visit){ .stream = { TABLE(uint64_t), visit, context } });
}

/* A run that there is no memory to list joins the sample. */
static bool list_run(const struct store_message *message, void *context)
{
	table__get(&((struct visit *)context)->runs, &message->run, sizeof(message->run));
	return false;
}

static bool is_sampled(const struct store_message *message, void *context)
{
	const struct visit *visit = context;
	const bool *sampled = table__find(&visit->runs, &message->run, sizeof(message->run));

	return !sampled || *sampled;
}

static int compare_runs(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)table__key(*(void *const *)left),
		       *(const uint64_t *)table__key(*(void *const *)right));
}

int digest__sample(struct store *store, const struct store_selection *selection,
		   struct digest_sample *sample, digest_visitor visit, void *context)
{
	struct visit state = { .stream = { TABLE(uint64_t), visit, context }, .runs = TABLE(bool) };
	struct store_selection some = *selection;
	size_t count;
	int err;

	some.wants = list_run;
	err = store__each_batch(store, &some, visit_batch, &state);
	count = sample->agents = state.runs.values.count;
	sample->read = MIN(count, MAX(SAMPLED_AGENTS / MAX(sample->jobs, 1), LEAST_SAMPLED_AGENTS));
	table__sort(&state.runs, compare_runs);
	for (size_t i = 0; i < sample->read; i++)
		*(bool *)state.runs.values.items[(2 * i + 1) * count / (2 * sample->read)] = true;
	some.wants = is_sampled;
	err = err ?: visit_all(store, &some, &state);
	table__clear(&state.runs);
	return err;
}
