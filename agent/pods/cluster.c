#include "agent/pods/cluster.h"

#include <curl/curl.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/text_file.h"
#include "common/version.h"

#define MAX_DOCUMENT_BYTES ((size_t)64 << 20)
#define CONNECT_S 10L
#define LIST_S 60L
#define WATCH_S 300L
#define KEEPALIVE_S 20L
#define HTTP_OK 200
#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403
#define HTTP_GONE 410

struct cluster {
	char *pods_url;
	char token_file[PATH_MAX], authority_file[PATH_MAX];
	CURLM *multi;
	_Atomic bool stopped;
};

struct transfer {
	CURL *curl;
	document_handler handle;
	void *context;
	bool by_line; /* a watch has one document on each line; a list is one as a whole */
	char *text;
	size_t bytes;
	int err;
	char problem[CURL_ERROR_SIZE];
};

#define FIELD(name) offsetof(struct cluster_options, name)
const struct option_row cluster_option_rows[] = {
	{ "kubernetes", OPTION_FLAG, FIELD(enabled),
	  .help = "Watch the pods of --node, and name jobs and ranks after their owners" },
	{ "kubernetes-api", OPTION_STRING, FIELD(url), "URL",
	  .help = "The API server (default: the one that every pod is given)" },
	{ "kubernetes-credentials", OPTION_STRING, FIELD(credentials), "DIR",
	  "/var/run/secrets/kubernetes.io/serviceaccount",
	  .help = "The folder with its `token` and `ca.crt`" },
	{ 0 },
};

static char *make_url(const struct cluster_options *options, const char *host)
{
	char *node = curl_easy_escape(NULL, options->node, 0), *url = NULL, own[512];
	bool is_v6 = host && strchr(host, ':');
	const char *base = options->url ?: own;
	int length;

	snprintf(own, sizeof(own), "https://%s%s%s:%s", is_v6 ? "[" : "", host ?: "",
		 is_v6 ? "]" : "", getenv("KUBERNETES_SERVICE_PORT") ?: "443");
	length = (int)strlen(base) - (base[strlen(base) - 1] == '/');
	if (node && asprintf(&url, "%.*s/api/v1/pods?fieldSelector=spec.nodeName%%3D%s", length,
			     base, node) < 0)
		url = NULL;
	curl_free(node);
	return url;
}

int cluster__new(const struct cluster_options *options, struct cluster **out)
{
	const char *host = getenv("KUBERNETES_SERVICE_HOST");
	struct cluster *cluster;

	if (!options->url && !host) {
		log_error("--kubernetes: this is no pod, since KUBERNETES_SERVICE_HOST is not set; "
			  "give --kubernetes-api and --kubernetes-credentials");
		return -EINVAL;
	}
	cluster = calloc(1, sizeof(*cluster));
	if (cluster && !curl_global_init(CURL_GLOBAL_DEFAULT)) {
		snprintf(cluster->token_file, PATH_MAX, "%s/token", options->credentials);
		snprintf(cluster->authority_file, PATH_MAX, "%s/ca.crt", options->credentials);
		cluster->pods_url = make_url(options, host);
		cluster->multi = curl_multi_init();
	}
	if (!cluster || !cluster->pods_url || !cluster->multi) {
		log_error("cannot watch pods: out of memory");
		cluster__free(cluster);
		return -ENOMEM;
	}
	*out = cluster;
	return 0;
}

void cluster__free(struct cluster *cluster)
{
	if (!cluster)
		return;
	curl_multi_cleanup(cluster->multi);
	free(cluster->pods_url);
	free(cluster);
}

static int deliver(struct transfer *t, const char *text, size_t bytes)
{
	json_t *document = json_loadb(text, bytes, JSON_ALLOW_NUL, NULL);
	int err = document ? t->handle(t->context, document) : -EBADMSG;

	json_decref(document);
	return err;
}

static int deliver_lines(struct transfer *t, size_t searched)
{
	size_t start = 0;
	int err = 0;

	for (const char *end;
	     !err && (end = memchr(t->text + searched, '\n', t->bytes - searched));) {
		searched = (size_t)(end - t->text) + 1;
		err = deliver(t, t->text + start, searched - start);
		start = searched;
	}
	t->bytes -= start;
	if (start)
		memmove(t->text, t->text + start, t->bytes);
	return err;
}

static long status_of(const struct transfer *t)
{
	long status = 0;

	curl_easy_getinfo(t->curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t receive(char *data, UNUSED size_t one, size_t bytes, void *context)
{
	struct transfer *t = context;
	char *grown;

	if (status_of(t) != HTTP_OK)
		return 0;
	grown = t->bytes + bytes < MAX_DOCUMENT_BYTES ? realloc(t->text, t->bytes + bytes + 1)
						      : NULL;
	if (!grown) {
		t->err = -EFBIG;
		return 0;
	}
	t->text = grown;
	memcpy(t->text + t->bytes, data, bytes);
	t->bytes += bytes;
	t->err = t->by_line ? deliver_lines(t, t->bytes - bytes) : 0;
	return t->err ? 0 : bytes;
}

/* The kubelet replaces the token and the certificate, so each request reads them anew. */
static int authenticate(const struct cluster *cluster, struct transfer *t)
{
	char *token;
	int err = text_file__read(cluster->token_file, &token);

	if (err) {
		snprintf(t->problem, sizeof(t->problem), "%s: %s", cluster->token_file,
			 text_file__explain(err));
		return err;
	}
	curl_easy_setopt(t->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
	curl_easy_setopt(t->curl, CURLOPT_XOAUTH2_BEARER, text_file__trim(token));
	curl_easy_setopt(t->curl, CURLOPT_CAINFO, cluster->authority_file);
	curl_easy_setopt(t->curl, CURLOPT_FORBID_REUSE, 1L);
	free(token);
	return 0;
}

static int prepare(const struct cluster *cluster, const char *version, struct transfer *t)
{
	/* Spread out, so that a fleet's watches do not all end together. */
	long seconds = version ? WATCH_S + (long)(clock__monotonic_ns() % WATCH_S) : LIST_S;
	/* Version 0 is answered from the server's cache, which has pods by node. */
	char *escaped = curl_easy_escape(NULL, version ?: "0", 0), *url;
	int length = asprintf(&url, "%s&resourceVersion=%s&timeoutSeconds=%ld%s", cluster->pods_url,
			      escaped ?: "0", seconds,
			      version ? "&watch=true&allowWatchBookmarks=true" : "");

	curl_free(escaped);
	if (length < 0)
		return -ENOMEM;
	curl_easy_setopt(t->curl, CURLOPT_URL, url);
	free(url);
	curl_easy_setopt(t->curl, CURLOPT_PROXY, "");
	curl_easy_setopt(t->curl, CURLOPT_USERAGENT, "lockstep-agent/" LOCKSTEP_VERSION);
	curl_easy_setopt(t->curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(t->curl, CURLOPT_CONNECTTIMEOUT, CONNECT_S);
	curl_easy_setopt(t->curl, CURLOPT_TIMEOUT, seconds + CONNECT_S);
	curl_easy_setopt(t->curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(t->curl, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_S);
	curl_easy_setopt(t->curl, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_S / 4);
	curl_easy_setopt(t->curl, CURLOPT_ERRORBUFFER, t->problem);
	curl_easy_setopt(t->curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(t->curl, CURLOPT_WRITEDATA, t);
	return authenticate(cluster, t);
}

static int perform(struct cluster *cluster, struct transfer *t)
{
	const CURLMsg *done = NULL;
	int count, err;

	if (curl_multi_add_handle(cluster->multi, t->curl))
		return -ENOMEM;
	while (!cluster->stopped && !curl_multi_perform(cluster->multi, &count) &&
	       !(done = curl_multi_info_read(cluster->multi, &count)))
		curl_multi_poll(cluster->multi, NULL, 0, (int)(WATCH_S * 1000), NULL);
	err = t->err ?: done && done->data.result == CURLE_OK ? 0 : -EIO;
	curl_multi_remove_handle(cluster->multi, t->curl);
	if (status_of(t) && status_of(t) != HTTP_OK)
		err = status_of(t) == HTTP_GONE ? -ESTALE : -EPROTO;
	return cluster->stopped ? -ECANCELED : err;
}

static void warn(const struct cluster *cluster, const struct transfer *t, int err)
{
	long status = status_of(t);
	char cause[PATH_MAX + 64];

	if (status == HTTP_UNAUTHORIZED)
		snprintf(cause, sizeof(cause), "it refuses the token in %s", cluster->token_file);
	else if (status == HTTP_FORBIDDEN)
		snprintf(cause, sizeof(cause), "this account needs `list` and `watch` on pods");
	else if (status && status != HTTP_OK)
		snprintf(cause, sizeof(cause), "it answers with status %ld", status);
	else if (err == -EBADMSG || err == -EFBIG)
		snprintf(cause, sizeof(cause), "its answer is not what was asked for");
	else
		snprintf(cause, sizeof(cause), "%s", t->problem[0] ? t->problem : strerror(-err));
	log_warn_limited("cannot get pods from the Kubernetes API: %s. Known pods are still "
			 "profiled, and the agent keeps trying",
			 cause);
}

int cluster__request(struct cluster *cluster, const char *version, document_handler handle,
		     void *context)
{
	struct transfer t = {
		.curl = curl_easy_init(), .handle = handle, .context = context, .by_line = version
	};
	int err = t.curl ? prepare(cluster, version, &t) : -ENOMEM;

	err = err ?: perform(cluster, &t);
	if (!err && !version)
		err = deliver(&t, t.text ?: "", t.bytes);
	if (err && err != -ESTALE && err != -ECANCELED)
		warn(cluster, &t, err);
	curl_easy_cleanup(t.curl);
	free(t.text);
	return err;
}

bool cluster__pause(struct cluster *cluster, int ms)
{
	if (!cluster->stopped && ms)
		curl_multi_poll(cluster->multi, NULL, 0, ms, NULL);
	return !cluster->stopped;
}

void cluster__stop(struct cluster *cluster)
{
	cluster->stopped = true;
	curl_multi_wakeup(cluster->multi);
}
