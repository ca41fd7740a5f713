#include "collector/client/remote.h"

#include <curl/curl.h>
#include <errno.h>
#include <string.h>

#include "common/log.h"
#include "common/text_file.h"
#include "common/version.h"

#define CONNECT_TIMEOUT_S 10L
/* The collector is silent while it builds a reply, and a large trace takes minutes. */
#define SILENCE_TIMEOUT_S 900L
#define TOKEN_BYTES 1024

struct remote {
	CURL *curl;
	struct curl_slist *headers;
	char *url; /* without a final slash */
};

struct transfer {
	CURL *curl;
	struct api_call *call;
	char refusal[8192]; /* the start of a reply that is not a success */
	size_t refusal_bytes;
};

static int read_token(const char *path, char token[TOKEN_BYTES])
{
	char *text;
	int err;

	if (!path) {
		snprintf(token, TOKEN_BYTES, "%s", getenv("LOCKSTEP_TOKEN") ?: "");
		return 0;
	}
	err = text_file__read(path, &text);
	if (err) {
		log_error("cannot read the token file %s: %s", path, text_file__explain(err));
		return -EIO;
	}
	snprintf(token, TOKEN_BYTES, "%s", text);
	free(text);
	return 0;
}

static int add_header(struct remote *remote, const char *header)
{
	struct curl_slist *headers = curl_slist_append(remote->headers, header);

	if (!headers)
		return -ENOMEM;
	remote->headers = headers;
	return 0;
}

static int add_token(struct remote *remote, const char *path)
{
	char text[TOKEN_BYTES], header[TOKEN_BYTES + 32], *rest;
	const char *token;
	int err = read_token(path, text);

	if (err)
		return err;
	token = strtok_r(text, " \t\r\n", &rest);
	if (!token && !path)
		return 0;
	if (!token || strtok_r(NULL, " \t\r\n", &rest)) {
		log_error("%s must hold one token and nothing else", path ?: "LOCKSTEP_TOKEN");
		return -EINVAL;
	}
	snprintf(header, sizeof(header), "Authorization: Bearer %s", token);
	return add_header(remote, header);
}

int remote__open(const char *url, const struct client_options *options, struct remote **out)
{
	struct remote *remote = calloc(1, sizeof(*remote));
	size_t length = strlen(url);
	int err = -ENOMEM;

	if (!remote)
		return -ENOMEM;
	while (length && url[length - 1] == '/')
		length--;
	remote->url = strndup(url, length);
	remote->curl = curl_easy_init();
	if (remote->url && remote->curl)
		err = add_header(remote, "Content-Type: application/json");
	err = err ?: add_token(remote, options->token_file);
	if (err) {
		remote__free(remote);
		return err;
	}
	curl_easy_setopt(remote->curl, CURLOPT_HTTPHEADER, remote->headers);
	curl_easy_setopt(remote->curl, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(remote->curl, CURLOPT_USERAGENT, "lockstep/" LOCKSTEP_VERSION);
	curl_easy_setopt(remote->curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	curl_easy_setopt(remote->curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(remote->curl, CURLOPT_LOW_SPEED_TIME, SILENCE_TIMEOUT_S);
	if (!getenv("no_proxy") && !getenv("NO_PROXY"))
		curl_easy_setopt(remote->curl, CURLOPT_NOPROXY, "localhost,127.0.0.1,::1");
	if (options->ca_file)
		curl_easy_setopt(remote->curl, CURLOPT_CAINFO, options->ca_file);
	*out = remote;
	return 0;
}

void remote__free(struct remote *remote)
{
	if (!remote)
		return;
	curl_easy_cleanup(remote->curl);
	curl_slist_free_all(remote->headers);
	free(remote->url);
	free(remote);
}

static char *build_url(const struct remote *remote, const struct api_request *request)
{
	char *url = NULL, separator = '?';
	size_t size;
	FILE *text = open_memstream(&url, &size);
	bool failed = false;

	if (!text)
		return NULL;
	fprintf(text, "%s%s", remote->url, request->path);
	for (const struct api_parameter *p = request->parameters; p && p->name; p++) {
		char *value;

		if (!p->value)
			continue;
		value = curl_easy_escape(remote->curl, p->value, 0);
		failed |= !value;
		fprintf(text, "%c%s=%s", separator, p->name, value ?: "");
		curl_free(value);
		separator = '&';
	}
	if (fclose(text) || failed) {
		free(url);
		return NULL;
	}
	return url;
}

static long status_of(CURL *curl)
{
	long status = 0;

	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t take_body(char *data, UNUSED size_t one, size_t bytes, void *context)
{
	struct transfer *transfer = context;
	size_t kept = MIN(bytes, sizeof(transfer->refusal) - transfer->refusal_bytes);

	if (status_of(transfer->curl) == API_OK)
		return fwrite(data, 1, bytes, transfer->call->out);
	memcpy(transfer->refusal + transfer->refusal_bytes, data, kept);
	transfer->refusal_bytes += kept;
	return bytes;
}

static size_t take_header(char *line, UNUSED size_t one, size_t bytes, void *context)
{
	static const char prefix[] = API_NOTE_HEADER ": ";
	const size_t skipped = sizeof(prefix) - 1;
	struct transfer *transfer = context;
	char *note;

	if (bytes <= skipped || strncasecmp(line, prefix, skipped) != 0)
		return bytes;
	note = curl_easy_unescape(transfer->curl, line + skipped, (int)(bytes - skipped), NULL);
	if (!note)
		return 0;
	api__note(transfer->call, "%.*s", (int)strcspn(note, "\r\n"), note);
	curl_free(note);
	return bytes;
}

static void explain_refusal(const struct remote *remote, const struct transfer *transfer)
{
	json_t *body = json_loadb(transfer->refusal, transfer->refusal_bytes, 0, NULL);
	const char *error = json_string_value(json_object_get(body, "error"));
	long status = status_of(remote->curl);

	if (error)
		api__fail(transfer->call, (enum api_status)status, "%s", error);
	else
		api__fail(transfer->call, API_FAILED,
			  "%s answered with HTTP status %ld; is that the collector's URL?",
			  remote->url, status);
	json_decref(body);
}

static const char *remedy_for(CURLcode result)
{
	switch (result) {
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return "give the certificate of its authority with --ca-file";
	case CURLE_SSL_CONNECT_ERROR:
	case CURLE_GOT_NOTHING:
		return "check whether its URL starts with http:// or https://";
	default:
		return "check the URL, and that the collector runs";
	}
}

void remote__call(struct remote *remote, struct api_call *call)
{
	struct transfer transfer = { .curl = remote->curl, .call = call };
	const struct api_request *request = call->request;
	char *url = build_url(remote, request), detail[CURL_ERROR_SIZE] = "";
	CURLcode result;

	curl_easy_setopt(remote->curl, CURLOPT_URL, url);
	curl_easy_setopt(remote->curl, CURLOPT_HTTPGET, 1L);
	if (request->body) {
		curl_easy_setopt(remote->curl, CURLOPT_POSTFIELDSIZE, (long)request->body_bytes);
		curl_easy_setopt(remote->curl, CURLOPT_POSTFIELDS, request->body);
	}
	curl_easy_setopt(remote->curl, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(remote->curl, CURLOPT_WRITEDATA, &transfer);
	curl_easy_setopt(remote->curl, CURLOPT_HEADERFUNCTION, take_header);
	curl_easy_setopt(remote->curl, CURLOPT_HEADERDATA, &transfer);
	curl_easy_setopt(remote->curl, CURLOPT_ERRORBUFFER, detail);
	result = url ? curl_easy_perform(remote->curl) : CURLE_OUT_OF_MEMORY;
	curl_easy_setopt(remote->curl, CURLOPT_ERRORBUFFER, NULL);
	free(url);

	call->status = API_OK;
	if (ferror(call->out))
		return;
	if (result != CURLE_OK)
		api__fail(call, API_UNAVAILABLE, "cannot reach the collector at %s: %s; %s",
			  remote->url, *detail ? detail : curl_easy_strerror(result),
			  remedy_for(result));
	else if (status_of(remote->curl) != API_OK)
		explain_refusal(remote, &transfer);
}
