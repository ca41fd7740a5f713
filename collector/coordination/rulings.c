#include "collector/coordination/rulings.h"

#include <string.h>
#include <xxhash.h>

#include "collector/coordination/fields.h"
#include "common/macros.h"

/* Among thousands of nodes one is always slow, so those without the job get less time. */
#define BYSTANDER_SHARE 5
/* Agents stop waiting for an assignment, so it cannot wait long for a silent node. */
#define ASSIGN_PATIENCE_NS (REQUEST_ASSIGN_NS * 3 / 4)
/* A start a day ahead, an hour's wait for a step, and the longest length. */
#define LONGEST_SILENCE_NS (86400 * NS_PER_S + 2 * REQUEST_MAX_DURATION_NS)
#define MAX_STEP (1LL << 47)

static bool has_passed(const struct ruling_clock *clock, uint64_t due_ns, uint64_t patience_ns)
{
	uint64_t since_ns = MAX(due_ns, clock->listening_ns);

	return clock->now_ns >= since_ns && clock->now_ns - since_ns >= patience_ns;
}

static bool knows_its_nodes(const struct dossier *d)
{
	vector__each(a, &d->answers)
		if (a->needed)
			return true;
	return false;
}

static bool is_ready(const struct answer *a)
{
	return a->state == CAPTURE_ACCEPTED && field__is(a->status, "waiting_for", "assign");
}

static bool all_have_spoken(const struct dossier *d, const struct ruling_clock *clock)
{
	uint64_t patience_ns = MIN(clock->patience_ns, ASSIGN_PATIENCE_NS);
	bool known = knows_its_nodes(d);

	vector__each(a, &d->answers) {
		bool searching = field__is(a->status, "waiting_for", "targets");

		if (!searching && a->state != NO_ANSWER)
			continue;
		if (!a->needed && (known || request__samples_nodes(d->request))) {
			if (!has_passed(clock, d->opened_ns, patience_ns / BYSTANDER_SHARE))
				return false;
		} else if (!has_passed(clock, d->opened_ns + (searching ? d->request->wait_ns : 0),
				       patience_ns)) {
			return false;
		}
	}
	return true;
}

struct ticket {
	uint64_t number;
	const struct answer *answer;
};

static int compare_tickets(const void *a, const void *b)
{
	return COMPARE(((const struct ticket *)a)->number, ((const struct ticket *)b)->number);
}

static int64_t latest_step(const struct answer *a, int64_t step)
{
	const json_t *processes = json_object_get(a->status, "processes");

	for (size_t i = 0; i < json_array_size(processes); i++)
		step = MAX(step, field__integer(json_array_get(processes, i), "step", 0));
	return MIN(step, MAX_STEP);
}

/*
 * Lists the ready nodes that take part, and returns how many more a sample wants. Lots are drawn by
 * the id, so that samples neither favour the quickest nodes nor always hit the same ones.
 */
static int64_t choose(const struct dossier *d, json_t *nodes, int64_t *step)
{
	int64_t wanted[] = { d->request->cpu_nodes, d->request->gpu_nodes };
	uint64_t seed = XXH3_64bits(d->id, strlen(d->id));
	VECTOR(struct ticket) tickets = { 0 };

	vector__each(a, &d->answers) {
		struct ticket ticket = { XXH3_64bits_withSeed(a->node, strlen(a->node), seed), a };

		if (is_ready(a) && vector__push(&tickets, ticket))
			break;
	}
	if (tickets.count)
		qsort(tickets.items, tickets.count, sizeof(*tickets.items), compare_tickets);
	vector__each(ticket, &tickets) {
		int64_t *places = &wanted[field__flag(ticket->answer->status, "gpu")];

		if (request__samples_nodes(d->request) && !*places)
			continue;
		*places -= *places > 0;
		*step = latest_step(ticket->answer, *step);
		json_array_append_new(nodes, json_string(ticket->answer->node));
	}
	vector__free(&tickets);
	return wanted[0] + wanted[1];
}

static bool anyone_is_ready(const struct dossier *d)
{
	vector__each(a, &d->answers)
		if (is_ready(a))
			return true;
	return false;
}

json_t *ruling__assignment(const struct dossier *d, const struct ruling_clock *clock)
{
	const struct request *r = d->request;
	json_t *nodes, *assignment = NULL;
	int64_t step = 0;

	if (!r || d->assignment || !anyone_is_ready(d) || !all_have_spoken(d, clock))
		return NULL;
	nodes = json_array();
	if (nodes && (!choose(d, nodes, &step) || clock->now_ns >= d->opened_ns + r->wait_ns))
		assignment = json_pack(
			"{si ss ss sO* so*}", "version", REQUEST_VERSION, "type", "assign", "id",
			d->id, "nodes", request__samples_nodes(r) ? nodes : NULL, "start_step",
			request__uses_steps(r) ? json_integer(request__first_step(r, step)) : NULL);
	json_decref(nodes);
	return assignment;
}

/* When the node's next message should have come. */
static uint64_t due_ns(const struct dossier *d, const struct answer *a)
{
	uint64_t due = a->alive_ns + STATUS_HEARTBEAT_NS;
	uint64_t end_ns = field__time_ns(a->status, "end");

	if (capture_state__is_final(a->state))
		return 0;
	if (!field__is(a->status, "origin", "agent"))
		due = MIN(due, a->answered_ns + LONGEST_SILENCE_NS);
	if (!end_ns || !d->requested || !d->request)
		return due;
	return MIN(due, end_ns + request__settle_ns(d->request) + NS_PER_S);
}

static bool is_awaited(const struct dossier *d, const struct answer *a, bool nodes_known,
		       const struct ruling_clock *clock)
{
	uint64_t brief_ns = clock->patience_ns / BYSTANDER_SHARE;

	if (a->state == NO_ANSWER)
		return !has_passed(clock, d->opened_ns,
				   nodes_known && !a->needed ? brief_ns : clock->patience_ns);
	return !answer__is_settled(a) &&
	       !has_passed(clock, MAX(due_ns(d, a), d->changed_ns), clock->patience_ns);
}

bool ruling__closes(const struct dossier *d, const struct ruling_clock *clock)
{
	bool nodes_known = knows_its_nodes(d);

	vector__each(a, &d->answers)
		if (is_awaited(d, a, nodes_known, clock))
			return false;
	return d->answers.count || has_passed(clock, d->opened_ns, clock->patience_ns);
}
