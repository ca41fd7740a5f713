#include "tests/unit/collector/told.h"

#include "common/request.h"
#include "tests/unit/unit.h"

char told[4096];

static void collect(enum log_level level, const char *text)
{
	size_t used = strlen(told);

	snprintf(told + used, sizeof(told) - used, "%s %s\n",
		 level == LOG_LEVEL_ERROR ? "error" : "warn", text);
}

const struct complaints *told__start(void)
{
	static const struct complaints complaints = { "f", collect };

	told[0] = '\0';
	return &complaints;
}

json_t *quoted_json(const char *text)
{
	char copy[1024];
	json_t *json;

	snprintf(copy, sizeof(copy), "%s", text);
	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	json = json_loads(copy, 0, NULL);
	assert_non_null(json);
	return json;
}

void assert_request(const json_t *request, const char *expected)
{
	json_t *wanted = quoted_json(expected);
	struct request_error error;
	struct request *accepted;

	if (!json_equal(request, wanted))
		fail_msg("%s is not %s", json_dumps(request, 0), expected);
	json_object_update_new(wanted, quoted_json("{'version':1, 'id':'a', 'job':'j'}"));
	accepted = request__from_json(wanted, 1700000000 * NS_PER_S, &error);
	if (!accepted)
		fail_msg("%s", error.text);
	request__free(accepted);
	json_decref(wanted);
}
