#include "collector/monitor/finding_routes.h"

#include "collector/monitor/ledger.h"

struct parameters {
	struct ledger_query query;
	bool open;
};

#define FIELD(name) offsetof(struct parameters, name)
static const struct option_row rows[] = {
	{ "job", OPTION_STRING, .offset = FIELD(query.job) },
	{ "open", OPTION_FLAG, .offset = FIELD(open) },
	{ "from", OPTION_TIME, .offset = FIELD(query.from_ns) },
	{ "to", OPTION_TIME, .offset = FIELD(query.to_ns) },
	{ "limit", OPTION_INTEGER, FIELD(query.limit), .fallback = "1000", .min = 1,
	  .max = 100000 },
	{ 0 },
};

int api__findings(struct api_call *call)
{
	struct parameters given = { 0 };
	const struct option_group groups[] = { { rows, &given }, { 0 } };
	struct store_job job = { 0 };
	json_t *findings;
	int err = api__parse(call, groups);

	if (!err && given.query.job)
		err = api__find_job(call, given.query.job, &job);
	store_job__clear(&job);
	if (api__parameter(call, "open"))
		given.query.filter = given.open ? LEDGER_ONLY_OPEN : LEDGER_ONLY_CLOSED;
	err = err ?: ledger__list(call->store, &given.query, &findings);
	if (err)
		return err;
	if ((int64_t)json_array_size(findings) == given.query.limit)
		api__note(call,
			  "only the latest %zu findings are listed; raise `limit`, or give `to`",
			  json_array_size(findings));
	return api__reply_json(call, json_pack("{so}", "findings", findings));
}
