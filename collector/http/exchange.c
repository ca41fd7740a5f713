#include "collector/http/exchange.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collector/http/guard.h"

#define MEMORY_REPLY_BYTES (8 << 20)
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

/* Pages take memory only once they are written. A write past the end fails. */
static int open_in_memory(void)
{
	int fd = memfd_create("reply", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || !(ftruncate(fd, MEMORY_REPLY_BYTES) || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW)))
		return fd;
	close(fd);
	return -1;
}

/* Takes the descriptor, which may be -1. Returns 0, or -errno if the reply could not be written. */
static int answer_into(struct exchange *exchange, int fd)
{
	struct api_call *call = &exchange->call;
	int err = 0;

	api_call__clear(call);
	call->out = fd < 0 ? NULL : fdopen(fd, "w");
	if (call->out)
		api__dispatch(call, exchange->route);
	if (!call->out || fflush(call->out) || ferror(call->out))
		err = -(errno ?: EIO);
	if (!call->out && fd >= 0)
		close(fd);
	if (call->out && err) {
		fclose(call->out);
		call->out = NULL;
	}
	return err;
}

/* A query's reply may be of any size, so it goes to memory only when the disk will not take it. */
static void answer(struct exchange *exchange)
{
	const struct api_services *services = exchange->call.services;
	const struct api_route *route = exchange->route;
	int disk_err = 0, err;

	if (route->right != API_RIGHT_NONE && !exchange->request.body) {
		disk_err = answer_into(exchange,
				       open_nameless(services->reply_dir ?: services->data_dir));
		if (!disk_err)
			return;
	}
	err = answer_into(exchange, open_in_memory());
	if (err && disk_err)
		api__fail(&exchange->call, API_UNAVAILABLE,
			  "the collector cannot write the reply in its data directory: %s; free "
			  "some space there, or ask for less",
			  strerror(-disk_err));
	else if (err)
		api__fail(&exchange->call, API_UNAVAILABLE,
			  "the collector cannot write the reply: %s", strerror(-err));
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
	answer(exchange);
}

static struct MHD_Response *output_response(FILE *out)
{
	struct MHD_Response *response;
	off_t bytes = ftello(out);
	int fd = bytes < 0 ? -1 : fcntl(fileno(out), F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return NULL;
	response = MHD_create_response_from_fd64((uint64_t)bytes, fd);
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
