#include "collector/coordination/mode_answers.h"

#include <errno.h>

#include "collector/coordination/fields.h"
#include "collector/store/sql.h"
#include "common/clock.h"

#define KEPT_NS (3600 * NS_PER_S)

int mode_answers__take(struct store *store, const json_t *status, uint64_t now_ns)
{
	int err = sql__execute(store, "DELETE FROM mode_answers WHERE seen_ns < ?", "i",
			       (int64_t)(now_ns - KEPT_NS));

	return err
		       ?: sql__execute(
				  store,
				  "INSERT INTO mode_answers VALUES (?1, ?2, ?3, ?4) ON CONFLICT"
				  " (request, node) DO UPDATE SET seen_ns = ?3, status = ?4",
				  "ttuj", field__text(status, "id"), field__text(status, "node"),
				  now_ns, status);
}

static int take_answer(struct sql_row *row, void *answers)
{
	return json_array_append_new(answers, sql__json(row, 0)) ? -ENOMEM : 0;
}

int api__mode(struct api_call *call)
{
	static const struct option_row rows[] = { { "id", OPTION_STRING, .offset = 0 }, { 0 } };
	const char *id = NULL;
	const struct option_group groups[] = { { rows, &id }, { 0 } };
	json_t *answers;
	int err = api__parse(call, groups);

	if (err || !id)
		return err ?: api__fail(call, API_BAD_REQUEST, "name a mode request with id=ID");
	answers = json_array();
	err = sql__each(call->store, take_answer, answers,
			"SELECT status FROM mode_answers WHERE request = ? ORDER BY node", "t", id);
	err = err ?: api__reply_json(call, json_incref(answers));
	json_decref(answers);
	return err;
}
