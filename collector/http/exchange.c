#include "collector/http/exchange.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/http/guard.h"

#define NOTE_BYTES 3072
#define ALL_NOTES_BYTES 16384 /* headers must fit the connection's memory */

#define COMMON_POLICY                                                                              \
	"default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
#define PAGE_POLICY                                                                                \
	COMMON_POLICY "; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " \
		      "require-trusted-types-for 'script'"
/* An SVG or a report has a script of its own. It runs in no origin, so it cannot reach a token. */
#define OUTPUT_POLICY                                                                              \
	COMMON_POLICY "; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "   \
		      "sandbox allow-scripts allow-downloads"

struct exchange *exchange__new(struct MHD_Connection *connection, const char *path,
			       const struct api_services *services)
{
	struct exchange *exchange = calloc(1, sizeof(*exchange));

	if (!exchange)
		return NULL;
	exchange->connection = connection;
	exchange->request.path = path;
	exchange->call.request = &exchange->request;
	exchange->call.services = services;
	exchange->call.status = API_OK;
	return exchange;
}

void exchange__free(struct exchange *exchange)
{
	if (!exchange)
		return;
	if (exchange->call.out)
		fclose(exchange->call.out);
	api_call__clear(&exchange->call);
	vector__free(&exchange->parameters);
	free(exchange->body);
	free(exchange);
}

void exchange__add_body(struct exchange *exchange, const char *data, size_t bytes)
{
	size_t before = exchange->request.body_bytes;
	char *body;

	if (exchange->call.status != API_OK || guard__check_size(&exchange->call, before + bytes))
		return;
	body = realloc(exchange->body, before + bytes + 1);
	if (!body) {
		api__fail(&exchange->call, API_FAILED, "out of memory");
		return;
	}
	*(char *)mempcpy(body + before, data, bytes) = '\0';
	exchange->body = body;
	exchange->request.body_bytes += bytes;
}

static enum MHD_Result add_parameter(void *context, UNUSED enum MHD_ValueKind kind,
				     const char *name, size_t name_bytes, const char *value,
				     size_t value_bytes)
{
	struct exchange *exchange = context;

	if (!name_bytes)
		return MHD_YES;
	if (strlen(name) != name_bytes || (value && strlen(value) != value_bytes))
		api__fail(&exchange->call, API_BAD_REQUEST, "a parameter holds a NUL character");
	else if (vector__push(&exchange->parameters, (struct api_parameter){ name, value ?: "" }))
		api__fail(&exchange->call, API_FAILED, "out of memory");
	return exchange->call.status == API_OK ? MHD_YES : MHD_NO;
}

static int open_nameless(const char *dir)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/reply.XXXXXX", dir);
	fd = mkostemp(path, O_CLOEXEC);
	if (fd >= 0)
		unlink(path);
	return fd;
}

/* The page loads even when the disk is full, and can then say so. */
static FILE *open_reply(const struct api_route *route, const struct api_services *services)
{
	int fd = route->right == API_RIGHT_NONE
			 ? memfd_create("reply", MFD_CLOEXEC)
			 : open_nameless(services->reply_dir ?: services->data_dir);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

	if (!file && fd >= 0)
		close(fd);
	return file;
}

void exchange__run(struct exchange *exchange)
{
	struct api_call *call = &exchange->call;

	MHD_get_connection_values_n(exchange->connection, MHD_GET_ARGUMENT_KIND, add_parameter,
				    exchange);
	if (vector__push(&exchange->parameters, (struct api_parameter){ 0 }))
		api__fail(call, API_FAILED, "out of memory");
	if (call->status != API_OK)
		return;
	exchange->request.parameters = exchange->parameters.items;
	if (strcmp(exchange->route->method, "GET") != 0)
		exchange->request.body = exchange->body ?: "";
	call->out = open_reply(exchange->route, call->services);
	if (call->out)
		api__dispatch(call, exchange->route);
	if (!call->out || fflush(call->out) || ferror(call->out))
		api__fail(call, API_UNAVAILABLE,
			  "the collector cannot write the reply in its data directory: %s",
			  strerror(errno));
}

static struct MHD_Response *output_response(FILE *out)
{
	struct MHD_Response *response;
	struct stat info;
	int fd = fstat(fileno(out), &info) ? -1 : fcntl(fileno(out), F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return NULL;
	response = MHD_create_response_from_fd64((uint64_t)info.st_size, fd);
	if (!response)
		close(fd);
	return response;
}

static struct MHD_Response *error_response(const char *error)
{
	json_t *body =
		json_pack("{ss}", "error", error ?: "the collector failed; its log has the cause");
	char *text = json_dumps(body, 0);
	struct MHD_Response *response = NULL;

	if (text)
		response =
			MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY);
	free(text);
	json_decref(body);
	return response;
}

static size_t add_note(struct MHD_Response *response, const char *note)
{
	char encoded[NOTE_BYTES];
	size_t used = 0;

	for (const unsigned char *c = (const unsigned char *)note; *c && used + 4 < sizeof(encoded);
	     c++) {
		if (*c < ' ' || *c > '~' || *c == '%' ||
		    *c == ',') /* browsers join headers with commas */
			used += (size_t)snprintf(encoded + used, 4, "%%%02X", *c);
		else
			encoded[used++] = (char)*c;
	}
	encoded[used] = '\0';
	MHD_add_response_header(response, API_NOTE_HEADER, encoded);
	return used + sizeof(API_NOTE_HEADER ": \r\n");
}

static void add_headers(struct MHD_Response *response, const struct exchange *exchange)
{
	const struct api_call *call = &exchange->call;
	bool is_page = exchange->route && exchange->route->right == API_RIGHT_NONE;
	size_t note_bytes = 0;

	MHD_add_response_header(response, "Content-Type",
				call->status == API_OK ? call->content_type : "application/json");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Cache-Control", "no-store");
	MHD_add_response_header(response, "Content-Security-Policy",
				is_page ? PAGE_POLICY : OUTPUT_POLICY);
	MHD_add_response_header(response, "Cross-Origin-Resource-Policy", "same-origin");
	MHD_add_response_header(response, "Referrer-Policy", "same-origin");
	if (call->status == API_UNAUTHORIZED)
		MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
	vector__each(note, &call->notes) {
		if (note_bytes > ALL_NOTES_BYTES) {
			add_note(response, "further notes were left out");
			break;
		}
		note_bytes += add_note(response, *note);
	}
}

enum MHD_Result exchange__reply(struct exchange *exchange)
{
	const struct api_call *call = &exchange->call;
	struct MHD_Response *response =
		call->status == API_OK ? output_response(call->out) : error_response(call->error);
	enum MHD_Result result;

	if (!response)
		return MHD_NO;
	add_headers(response, exchange);
	result = MHD_queue_response(exchange->connection, call->status, response);
	MHD_destroy_response(response);
	return result;
}
