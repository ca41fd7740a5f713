#include "collector/diagnosis/digest.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "collector/diagnosis/window.h"
#include "common/hash.h"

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

struct visit {
	struct window_reader *reader;
	struct table latest; /* the end of each rank's latest window */
	digest_visitor visitor;
	void *context;
};

static int visit_window(const struct window_source *source, struct window *window, void *context)
{
	struct visit *visit = context;
	const char *node = source->batch->node;
	uint64_t key[] = { XXH3_64bits(node, strlen(node)), (uint64_t)source->rank };
	uint64_t *latest_ns = table__get(&visit->latest, key, sizeof(key));
	struct digest_row row = { source->rank, node, window->start_ns, window->end_ns,
				  window->digest };

	if (!latest_ns)
		return -ENOMEM;
	if (*latest_ns == window->end_ns)
		row.digest.observed_ns = 0;
	*latest_ns = window->end_ns;
	return visit->visitor(&row, visit->context);
}

static int visit_batch(const Wire__Batch *batch, void *context)
{
	struct visit *visit = context;

	return window_reader__read(visit->reader, batch, visit_window, visit);
}

int digest__each(struct store *store, const struct store_selection *selection, digest_visitor visit,
		 void *context)
{
	struct visit state = { window_reader__new(NULL), TABLE(uint64_t), visit, context };
	int err = state.reader ? store__each_batch(store, selection, visit_batch, &state) : -ENOMEM;

	window_reader__free(state.reader);
	table__clear(&state.latest);
	return err;
}
