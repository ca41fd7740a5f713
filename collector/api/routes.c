/* routes.c - the table of routes. */
#include <string.h>

#include "collector/api/api.h"
#include "collector/api/jobs.h"
#include "collector/coordination/capture_routes.h"
#include "collector/coordination/mode_answers.h"
#include "collector/export/profile/device_routes.h"
#include "collector/export/profile/routes.h"
#include "collector/export/trace/routes.h"
#include "collector/report/report_routes.h"
#include "collector/monitor/finding_routes.h"
#include "collector/views/views.h"

/* openapi.yaml describes each of these, and a test compares the two. */
static const struct api_route routes[] = {
	{ "GET", "/", API_RIGHT_NONE, api__asset },
	{ "GET", "/app.js", API_RIGHT_NONE, api__asset },
	{ "GET", "/app.css", API_RIGHT_NONE, api__asset },
	{ "GET", "/api/v1/openapi.json", API_RIGHT_NONE, api__asset },
	{ "GET", "/api/v1/flame", API_RIGHT_READ, api__flame },
	{ "GET", "/api/v1/fleet", API_RIGHT_READ, api__fleet },
	{ "GET", "/api/v1/series", API_RIGHT_READ, api__series },
	{ "GET", "/api/v1/timeline", API_RIGHT_READ, api__timeline },
	{ "GET", "/api/v1/report/html", API_RIGHT_READ, api__report_page },
	{ "GET", "/api/v1/jobs", API_RIGHT_READ, api__jobs },
	{ "GET", "/api/v1/job", API_RIGHT_READ, api__job },
	{ "GET", "/api/v1/health", API_RIGHT_READ, api__health },
	{ "GET", "/api/v1/profile", API_RIGHT_READ, api__profile },
	{ "GET", "/api/v1/report", API_RIGHT_READ, api__report },
	{ "GET", "/api/v1/devices", API_RIGHT_READ, api__devices },
	{ "GET", "/api/v1/diff", API_RIGHT_READ, api__diff },
	{ "GET", "/api/v1/trace", API_RIGHT_READ, api__coordinated_trace },
	{ "GET", "/api/v1/trace/ranks", API_RIGHT_READ, api__coordinated_rank_traces },
	{ "GET", "/api/v1/trace/summary", API_RIGHT_READ, api__trace_summary },
	{ "GET", "/api/v1/stacks", API_RIGHT_READ, api__stacks },
	{ "POST", "/api/v1/captures", API_RIGHT_CAPTURE, api__submit },
	{ "GET", "/api/v1/captures", API_RIGHT_READ, api__captures },
	{ "GET", "/api/v1/capture", API_RIGHT_READ, api__capture },
	{ "GET", "/api/v1/mode", API_RIGHT_READ, api__mode },
	{ "GET", "/api/v1/findings", API_RIGHT_READ, api__findings },
	{ "GET", "/api/v1/nodes", API_RIGHT_READ, api__nodes },
};

const struct api_route *api__route(struct api_call *call, const char *method)
{
	const char *path = call->request->path, *other_method = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
		if (strcmp(routes[i].path, path) != 0)
			continue;
		if (!strcmp(routes[i].method, method))
			return &routes[i];
		other_method = routes[i].method;
	}
	if (other_method)
		api__fail(call, API_WRONG_METHOD, "%s takes %s, not %s", path, other_method,
			  method);
	else
		api__fail(call, API_NOT_FOUND, "there is no route %s; try /api/v1/jobs", path);
	return NULL;
}
