/* Routes served on loopback, where their replies are built, and the guard in front of them. */
#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "collector/client/remote.h"
#include "collector/http/guard.h"
#include "collector/http/server.h"
#include "common/clock.h"
#include "tests/unit/common/folder.h"

#define READER "reader-0123456789"
#define OPERATOR "operator-0123456789"
#define AWKWARD "a b&c=+%2F\"\xc3\xa9"

static int echo(struct api_call *call)
{
	fwrite(call->request->body, 1, call->request->body_bytes, call->out);
	api__note(call, "%s", api__parameter(call, "note"));
	return 0;
}

static const struct api_route echo_route = { "POST", "/echo", API_RIGHT_CAPTURE, echo };

static const struct api_route *route(UNUSED struct api_call *call, UNUSED const char *method)
{
	return &echo_route;
}

static enum api_status post(const struct server *server, const char *token, size_t bytes)
{
	const struct api_parameter parameters[] = { { "note", AWKWARD }, { 0 } };
	char *body = calloc(1, bytes + 1), *reply;
	const struct api_request request = { "/echo", parameters, body, bytes };
	size_t reply_bytes;
	struct api_call call = { .request = &request, .out = open_memstream(&reply, &reply_bytes) };
	struct remote *remote;

	setenv("LOCKSTEP_TOKEN", token, 1);
	assert_int_equal(remote__open(server__url(server), &(struct client_options){ 0 }, &remote),
			 0);
	remote__call(remote, &call);
	remote__free(remote);
	fclose(call.out);
	assert_int_equal(reply_bytes, call.status == API_OK ? bytes : 0);
	if (call.status == API_OK)
		assert_string_equal(call.notes.items[0], AWKWARD);
	api_call__clear(&call);
	free(reply);
	free(body);
	return call.status;
}

static void a_post_needs_the_right_to_capture(UNUSED void **state)
{
	char *dir = folder__new(), path[PATH_MAX];
	const struct api_services services = { .data_dir = dir };
	const struct server_options options = {
		.listen = "127.0.0.1:0",
		.tokens_file = path,
		.request_timeout_ns = 100 * NS_PER_S,
		.services = &services,
		.route = route,
	};
	struct server *server;
	FILE *file;

	snprintf(path, sizeof(path), "%s/tokens", dir);
	file = fopen(path, "w");
	assert_non_null(file);
	fputs("# a comment\nread " READER "\n\ncapture " OPERATOR "\n", file);
	fclose(file);
	assert_int_equal(server__start(&options, &server), 0);
	assert_int_equal(post(server, "", 0), API_UNAUTHORIZED);
	assert_int_equal(post(server, OPERATOR "0", 0), API_UNAUTHORIZED);
	assert_int_equal(post(server, "operator-", 0), API_UNAUTHORIZED);
	assert_int_equal(post(server, READER, 0), API_FORBIDDEN);
	assert_int_equal(post(server, OPERATOR, API_MAX_BODY_BYTES), API_OK);
	server__free(server);
	folder__free(dir);
}

static int write_blanks(struct api_call *call)
{
	fprintf(call->out, "%*s", (int)strtol(api__parameter(call, "bytes"), NULL, 10), "");
	api__note(call, "a note");
	return 0;
}

static const struct api_route *blanks_route(UNUSED struct api_call *call, UNUSED const char *method)
{
	static const struct api_route blanks = { "GET", "/blanks", API_RIGHT_READ, write_blanks };

	return &blanks;
}

static enum api_status get_blanks(const struct server *server, const char *bytes)
{
	const struct api_parameter parameters[] = { { "bytes", bytes }, { 0 } };
	const struct api_request request = { "/blanks", parameters, NULL, 0 };
	size_t reply_bytes;
	char *reply;
	struct api_call call = { .request = &request, .out = open_memstream(&reply, &reply_bytes) };
	struct remote *remote;

	assert_int_equal(remote__open(server__url(server), &(struct client_options){ 0 }, &remote),
			 0);
	remote__call(remote, &call);
	remote__free(remote);
	fclose(call.out);
	assert_int_equal(reply_bytes, call.status == API_OK ? strtol(bytes, NULL, 10) : 0);
	if (call.status == API_OK)
		assert_int_equal(call.notes.count, 1);
	else
		assert_non_null(strstr(call.error, "cannot write the reply in its data directory"));
	api_call__clear(&call);
	free(reply);
	return call.status;
}

static void a_reply_that_the_disk_refuses_is_built_in_memory_if_it_fits(UNUSED void **state)
{
	char *dir = folder__new();
	const struct api_services services = { .data_dir = dir };
	const struct server_options options = {
		.listen = "127.0.0.1:0",
		.request_timeout_ns = 100 * NS_PER_S,
		.services = &services,
		.route = blanks_route,
	};
	const struct api_services no_folder = { .data_dir = dir, .reply_dir = "/dev/null" };
	struct server_options without_disk = options;
	struct server *server;
	struct store *store;

	unsetenv("LOCKSTEP_TOKEN");
	assert_int_equal(store__open(dir, STORE_WRITE, &store), 0);
	assert_int_equal(server__start(&options, &server), 0);
	assert_int_equal(get_blanks(server, "9000000"), API_OK);
	server__free(server);

	without_disk.services = &no_folder;
	assert_int_equal(server__start(&without_disk, &server), 0);
	assert_int_equal(get_blanks(server, "8000000"), API_OK);
	assert_int_equal(get_blanks(server, "9000000"), API_UNAVAILABLE);
	server__free(server);
	store__free(store);
	folder__free(dir);
}

static void other_sites_cannot_post(UNUSED void **state)
{
	static const char json[] = "application/json; charset=utf-8";
	static const struct {
		struct guard_headers headers;
		enum api_status status;
	} cases[] = {
		{ { "localhost:1", "http://localhost:1", "same-origin", .content_type = json },
		  API_OK },
		{ { "localhost:1", "https://proxy.example", "same-origin", .content_type = json },
		  API_OK },
		{ { "localhost:1", "http://localhost:2", "same-site", .content_type = json },
		  API_FORBIDDEN },
		{ { "[::1]:1", .content_type = json }, API_OK },
		{ { "localhost:1", "http://localhost:2", .content_type = json }, API_FORBIDDEN },
		{ { "localhost:1", "null", .content_type = json }, API_FORBIDDEN },
		{ { "localhost:1", NULL, "cross-site", .content_type = json }, API_FORBIDDEN },
		{ { "127.0.0.1.example", "http://127.0.0.1.example", .content_type = json },
		  API_FORBIDDEN },
		{ { "localhost", .content_type = "text/plain; application/json" }, API_WRONG_TYPE },
		{ { "localhost", .content_type = json, .content_length = "1048577" },
		  API_TOO_LARGE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct api_call call = { .status = API_OK };

		guard__check(&call, &echo_route, &cases[i].headers, NULL);
		assert_int_equal(call.status, cases[i].status);
		api_call__clear(&call);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_post_needs_the_right_to_capture),
		cmocka_unit_test(a_reply_that_the_disk_refuses_is_built_in_memory_if_it_fits),
		cmocka_unit_test(other_sites_cannot_post),
	};

	signal(SIGPIPE, SIG_IGN);
	setenv("no_proxy", "*", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
