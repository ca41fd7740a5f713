/* flame.c - /api/v1/flame: a profile, and perhaps one to compare it with, as a tree in columns. */
#include <errno.h>
#include <string.h>

#include "collector/export/profile/routes.h"
#include "collector/export/profile/text.h"
#include "collector/views/flame_tree.h"
#include "collector/views/stream.h"
#include "collector/views/views.h"

struct flame {
	struct profile_query query;
	bool vs_peers;
	int64_t max_nodes;

	bool compared;
	size_t peers;
	struct catalog catalog;
	struct profile profiles[TREE_SIDES];
	struct flame_tree tree;
};

#define FIELD(name) offsetof(struct flame, name)
static const struct option_row rows[] = {
	{ "job", OPTION_STRING, .offset = FIELD(query.filter.job) },
	{ "vs-job", OPTION_STRING, .offset = FIELD(query.versus.job) },
	{ "vs-peers", OPTION_FLAG, .offset = FIELD(vs_peers) },
	{ "max-nodes", OPTION_INTEGER, FIELD(max_nodes), NULL, "1000000", .min = 1,
	  .max = 10000000 },
	{ 0 },
};

static int parse(struct api_call *call, struct flame *flame)
{
	const struct option_group groups[] = {
		{ rows, flame },
		{ profile_query_rows, &flame->query },
		{ stack_view_rows, &flame->query.view },
		{ diff_rows, &flame->query },
		{ 0 },
	};
	int err = api__parse(call, groups);

	if (err)
		return err;
	flame->compared = profile_query__complete(&flame->query);
	if (!flame->vs_peers)
		return 0;
	if (flame->compared || flame->query.filter.rank < 0)
		return api__fail(call, API_BAD_REQUEST,
				 "vs-peers needs a rank, and no other vs- parameter");
	flame->compared = true;
	flame->query.versus.rank = -1;
	flame->query.versus.node = NULL;
	return 0;
}

static bool is_peer(const struct flame *flame, const struct profile_source *source)
{
	return source->rank >= 0 && source->rank != flame->query.filter.rank;
}

static int add_side(struct api_call *call, struct flame *flame, enum tree_side side)
{
	const struct profile_filter *filter =
		side == TREE_BASE ? &flame->query.versus : &flame->query.filter;
	struct profile *profile = &flame->profiles[side];
	bool only_peers = side == TREE_BASE && flame->vs_peers;
	int err = api__load_profile(call, &flame->catalog, flame->query.type, filter, profile);
	int32_t previous = -1;

	if (!err && !only_peers)
		err = api__note_profile_losses(call, &profile->filter);
	if (err)
		return err;
	table__each(struct profile_row, row, &profile->rows)
		if (row->amount.value > 0 && (!only_peers || is_peer(flame, row->source)) &&
		    vector__push(&flame->tree.stacks,
				 (struct tree_stack){ row->thread, row->stack, row->amount.value,
						      side }))
			return -ENOMEM;
	table__each(struct profile_source, source, &profile->sources) {
		flame->peers += only_peers && is_peer(flame, source) && source->rank != previous;
		previous = source->rank;
	}
	return 0;
}

static json_t *describe_side(const struct flame *flame, enum tree_side side)
{
	const struct profile *profile = &flame->profiles[side];

	return json_pack("{so sI sI so so}", "total", stream__real(flame->tree.total[side]),
			 "start_ns", (json_int_t)profile->start_ns, "end_ns",
			 (json_int_t)profile->end_ns, "coverage",
			 stream__real(profile->traced_ns / profile->present_ns), "truncated",
			 stream__real(profile->truncated / profile->total.value));
}

static void write_values(const struct flame_tree *tree, enum tree_side side, const char *member,
			 FILE *out)
{
	double carry = 0;

	fprintf(out, "],\"%s\":[", member);
	for (size_t i = 0; i < tree->nodes.count; i++)
		stream__integer(out, i, profile__round_on(tree->nodes.items[i].self[side], &carry));
}

static int write_tree(const struct flame *flame, FILE *out)
{
	const struct flame_tree *tree = &flame->tree;
	const struct profile *subject = &flame->profiles[TREE_SUBJECT];
	const char *unit = subject->type == PROFILE_CPU ? "samples" : "launches";
	int err = stream__open(
		out,
		json_pack("{ss ss ss so so sI so}", "job", subject->filter.job, "type",
			  profile_type_names[subject->type], "unit",
			  profile__is_time(subject) ? "ns" : unit, "subject",
			  describe_side(flame, TREE_SUBJECT), "base",
			  flame->compared ? describe_side(flame, TREE_BASE) : json_null(), "peers",
			  (json_int_t)flame->peers, "folded", stream__real(tree->folded)));

	fputs(",\"names\":[", out);
	table__each(struct tree_name, name, &tree->names)
		err = err ?: stream__value(out, table__number(name), json_string(name->text));
	fputs("],\"kinds\":[", out);
	table__each(struct tree_name, name, &tree->names)
		fprintf(out, "%s\"%s\"", table__number(name) ? "," : "", name->kind);
	fputs("],\"name\":[", out);
	for (size_t i = 0; i < tree->nodes.count; i++)
		stream__integer(out, i, tree->nodes.items[i].name);
	fputs("],\"depth\":[", out);
	for (size_t i = 0; i < tree->nodes.count; i++)
		stream__integer(out, i, tree->nodes.items[i].depth);
	write_values(tree, TREE_SUBJECT, "self", out);
	if (flame->compared)
		write_values(tree, TREE_BASE, "base_self", out);
	fputs("]}\n", out);
	return err;
}

int api__flame(struct api_call *call)
{
	struct flame flame = { .query = PROFILE_QUERY_INIT };
	int err = parse(call, &flame);

	if (err)
		return err;
	catalog__init(&flame.catalog, flame.query.view);
	flame.tree.by_function = flame.query.grain == GRAIN_FUNCTION;
	flame.query.filter.pooled = !flame.vs_peers;
	err = add_side(call, &flame, TREE_SUBJECT);
	if (!err && flame.compared)
		err = add_side(call, &flame, TREE_BASE);
	err = err ?: flame_tree__build(&flame.tree, (size_t)flame.max_nodes);
	err = err ?: write_tree(&flame, call->out);
	flame_tree__clear(&flame.tree);
	for (int side = 0; side < TREE_SIDES; side++)
		profile__clear(&flame.profiles[side]);
	catalog__clear(&flame.catalog);
	return err;
}
