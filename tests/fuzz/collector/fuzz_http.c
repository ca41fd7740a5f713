/* The parameters of every route, and the headers that the guards read. */
#include <string.h>

#include "collector/http/guard.h"
#include "tests/fuzz/collector/readers.h"
#include "tests/fuzz/fuzz.h"

static struct store *store;

void target__start(void)
{
	store = readers__new_store("store");
	for (int32_t rank = 0; rank < 2; rank++) {
		batch__store(readers__sample(NULL, rank), store);
		batch__store(readers__sample("c", rank), store);
	}
	for (const char *const *url = readers__urls; *url; url++)
		fuzz__seed_text(0, *url);
	fuzz__seed_text(
		1, "[::1]:7465\nhttp://[::1]:7465\nsame-origin\nBearer a\napplication/json; a\n12");
}

static void check_headers(char *lines)
{
	const struct api_route route = { "POST", "/", API_RIGHT_CAPTURE, NULL };
	struct api_call call = { .request = &(struct api_request){ .path = "/" } };
	struct guard_headers headers = { 0 };

	headers.host = strsep(&lines, "\n");
	headers.origin = strsep(&lines, "\n");
	headers.fetch_site = strsep(&lines, "\n");
	headers.authorization = strsep(&lines, "\n");
	headers.content_type = strsep(&lines, "\n");
	headers.content_length = lines;
	guard__check(&call, &route, &headers, NULL);
	api_call__clear(&call);
}

void target__run(struct input input)
{
	bool is_headers = input__byte(&input) & 1;
	char *text = input__text(input);

	if (is_headers)
		check_headers(text);
	else
		readers__get(store, text);
	free(text);
}
