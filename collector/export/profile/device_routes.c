#include "collector/export/profile/device_routes.h"

#include "collector/export/profile/devices.h"
#include "collector/export/profile/routes.h"

#define FIELD(name) offsetof(struct profile_filter, name)

const struct option_row device_filter_rows[] = {
	{ "rank", OPTION_INTEGER, FIELD(rank), "N", NULL, "Only this rank", .max = INT32_MAX },
	{ "node", OPTION_STRING, FIELD(node), "NAME", .help = "Only this node" },
	{ "from", OPTION_TIME, FIELD(from_ns), "TIME",
	  .help = "Only windows that end after this time, such as -5m" },
	{ "to", OPTION_TIME, FIELD(to_ns), "TIME",
	  .help = "Only windows that start before this time" },
	{ 0 },
};

int api__devices(struct api_call *call)
{
	static const struct option_row job_rows[] = {
		{ "job", OPTION_STRING, .offset = FIELD(job) },
		{ 0 },
	};
	struct profile_filter filter = { .rank = -1 };
	const struct option_group groups[] = { { job_rows, &filter },
					       { device_filter_rows, &filter },
					       { 0 } };
	struct store_job job = { 0 };
	json_t *rows = NULL;
	int err = api__parse(call, groups) ?: api__check_filter(call, &filter, &job);

	store_job__clear(&job);
	err = err ?: devices__load(call->store, &filter, &rows);
	if (err)
		return err;
	if (!json_array_size(rows))
		api__note(call, "no device was read for this selection; `lockstep doctor` on the "
				"job's node shows whether NVML is there");
	return api__reply_json(call, rows) ?: api__note_profile_losses(call, &filter);
}
