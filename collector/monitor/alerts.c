#include "collector/monitor/alerts.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "collector/coordination/fields.h"
#include "collector/store/sql.h"
#include "common/utf8.h"

#define LINE_BYTES 2048
#define LONGEST_ENTITY 5

/* Chat services show `text`, and would take a name such as <!channel> for a command. */
static json_t *chat_text(const json_t *finding)
{
	char line[LINE_BYTES], escaped[LONGEST_ENTITY * LINE_BYTES], *end = escaped;
	const char *closed = field__text(finding, "closed");

	snprintf(line, sizeof(line), "lockstep: job %s: %s%s%s%s", field__text(finding, "job"),
		 *closed ? "closed (" : "", closed, *closed ? "): " : "",
		 field__text(finding, "summary"));
	utf8__make_printable(line);
	*end = '\0';
	for (const char *c = line; *c; c++)
		end = stpcpy(end, *c == '&'   ? "&amp;"
				  : *c == '<' ? "&lt;"
				  : *c == '>' ? "&gt;"
					      : (char[]){ *c, '\0' });
	return json_string(escaped);
}

int alerts__add(struct store *store, const char *event, const json_t *finding, uint64_t now_ns)
{
	json_t *body =
		json_pack("{si ss sI so sO}", "version", ALERT_VERSION, "event", event, "time_ns",
			  (json_int_t)now_ns, "text", chat_text(finding), "finding", finding);
	int err = -ENOMEM;

	if (body)
		err = sql__execute(store, "INSERT INTO alerts (made_ns, body) VALUES (?, ?)", "uj",
				   now_ns, body);
	json_decref(body);
	return err;
}

static int take_alert(struct sql_row *row, void *context)
{
	struct alert *alert = context;

	*alert = (struct alert){ sql__signed(row, 0), sql__unsigned(row, 1),
				 sql__copy_text(row, 2) };
	return alert->body ? 0 : -ENOMEM;
}

int alerts__oldest(struct store *store, struct alert *out)
{
	*out = (struct alert){ 0 };
	return sql__each(store, take_alert, out,
			 "SELECT number, made_ns, body FROM alerts ORDER BY number LIMIT 1", "");
}

int alerts__remove(struct store *store, const struct alert *alert)
{
	return sql__execute(store, "DELETE FROM alerts WHERE number = ? AND made_ns = ?", "iu",
			    alert->number, alert->made_ns);
}
