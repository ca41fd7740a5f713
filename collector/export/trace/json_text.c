#include "collector/export/trace/json_text.h"

#include <yajl/yajl_parse.h>

static const char *skip_space(const char *at, const char *end)
{
	while (at < end && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'))
		at++;
	return at;
}

/* From an opening quote to just after its partner, or NULL. */
static const char *skip_string(const char *at, const char *end)
{
	for (at++; at < end; at++) {
		if (*at == '"')
			return at + 1;
		if (*at == '\\' && ++at == end)
			break;
	}
	return NULL;
}

/* To the comma or the brace that follows a member's value, or NULL. */
static const char *skip_value(const char *at, const char *end)
{
	for (size_t depth = 0; at && at < end;) {
		if (*at == '"') {
			at = skip_string(at, end);
			continue;
		}
		if (!depth && (*at == ',' || *at == '}' || *at == ']'))
			return at;
		depth += *at == '{' || *at == '[';
		depth -= *at == '}' || *at == ']';
		at++;
	}
	return NULL;
}

bool json_text__next(struct slice *object, struct json_member *out)
{
	const char *end, *at, *after;

	if (!object->length || (*object->at != '{' && *object->at != ','))
		return false;
	end = object->at + object->length;
	at = skip_space(object->at + 1, end);
	after = at < end && *at == '"' ? skip_string(at, end) : NULL;
	if (!after)
		return false;
	out->key = (struct slice){ at, (size_t)(after - at) };
	at = skip_space(after, end);
	if (at == end || *at != ':')
		return false;
	at = skip_space(at + 1, end);
	after = skip_value(at, end);
	if (!after || after == at)
		return false;
	*object = (struct slice){ after, (size_t)(end - after) };
	while (skip_space(after - 1, after) == after)
		after--;
	out->value = (struct slice){ at, (size_t)(after - at) };
	return true;
}

struct slice json_text__find(struct slice object, const char *key)
{
	struct json_member member;

	while (json_text__next(&object, &member))
		if (slice__is(slice__unquote(member.key), key))
			return member.value;
	return (struct slice){ 0 };
}

bool json_text__is_valid(struct slice text)
{
	yajl_handle parser = yajl_alloc(NULL, NULL, NULL);
	bool valid =
		parser && text.length && !memchr(text.at, '\f', text.length) &&
		!memchr(text.at, '\v', text.length) && /* yajl takes these for spaces */
		yajl_parse(parser, (const unsigned char *)text.at, text.length) == yajl_status_ok &&
		yajl_complete_parse(parser) == yajl_status_ok;

	if (parser)
		yajl_free(parser);
	return valid;
}
