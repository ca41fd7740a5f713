#include "collector/monitor/webhook.h"

#include <curl/curl.h>
#include <errno.h>
#include <string.h>

#include "collector/monitor/alerts.h"
#include "common/worker.h"
#include "collector/store/lease.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/version.h"

#define TIMEOUT_MS 10000L
#define LEASE_NS (30 * NS_PER_S)
#define IDLE_NS (5 * NS_PER_S) /* other collectors add alerts too */
#define FIRST_RETRY_NS (NS_PER_S / 2)
#define LAST_RETRY_NS (60 * NS_PER_S)
#define GIVE_UP_NS (3600 * NS_PER_S)
#define FAREWELL_NS (2 * NS_PER_S)
#define ORIGIN_BYTES 320

struct webhook {
	struct store *store;
	struct worker *worker;
	CURL *curl;
	struct curl_slist *headers;
	char origin[ORIGIN_BYTES];
	uint64_t retry_ns, retry_at_ns;
	_Atomic uint64_t deadline_ns; /* monotonic; 0 until the collector stops */
	struct monitor_counters *counters;
};

enum delivery {
	DELIVERY_TAKEN,
	DELIVERY_REFUSED,
	DELIVERY_FAILED, /* worth another try */
};

static int read_origin(const char *url, char origin[static ORIGIN_BYTES])
{
	char *scheme = NULL, *host = NULL, *port = NULL;
	CURLU *parsed = curl_url();
	bool good = parsed && !curl_url_set(parsed, CURLUPART_URL, url, 0) &&
		    !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
		    !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
		    !curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) &&
		    (!strcmp(scheme, "http") || !strcmp(scheme, "https"));

	if (good)
		snprintf(origin, ORIGIN_BYTES, "%s://%s:%s", scheme, host, port);
	else
		log_error("--webhook takes a whole http:// or https:// URL, with no spaces; the "
			  "value is not shown, since it may hold a secret");
	curl_free(scheme);
	curl_free(host);
	curl_free(port);
	curl_url_cleanup(parsed);
	return good ? 0 : -EINVAL;
}

static size_t discard(char *data UNUSED, size_t size, size_t count, void *context UNUSED)
{
	return size * count;
}

static bool is_out_of_time(const struct webhook *w)
{
	uint64_t deadline_ns = w->deadline_ns;

	return deadline_ns && clock__monotonic_ns() >= deadline_ns;
}

static int on_progress(void *context, curl_off_t expected UNUSED, curl_off_t received UNUSED,
		       curl_off_t to_send UNUSED, curl_off_t sent UNUSED)
{
	return is_out_of_time(context);
}

static int prepare(struct webhook *w, const char *url)
{
	w->curl = curl_easy_init();
	w->headers = curl_slist_append(NULL, "Content-Type: application/json");
	if (!w->curl || !w->headers || !curl_slist_append(w->headers, "Expect:") ||
	    curl_easy_setopt(w->curl, CURLOPT_URL, url))
		return -ENOMEM;
	curl_easy_setopt(w->curl, CURLOPT_HTTPHEADER, w->headers);
	curl_easy_setopt(w->curl, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(w->curl, CURLOPT_FOLLOWLOCATION, 0L);
	curl_easy_setopt(w->curl, CURLOPT_USERAGENT, "lockstep/" LOCKSTEP_VERSION);
	curl_easy_setopt(w->curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(w->curl, CURLOPT_TIMEOUT_MS, TIMEOUT_MS);
	curl_easy_setopt(w->curl, CURLOPT_WRITEFUNCTION, discard);
	curl_easy_setopt(w->curl, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(w->curl, CURLOPT_XFERINFODATA, w);
	curl_easy_setopt(w->curl, CURLOPT_NOPROGRESS, 0L);
	if (!getenv("no_proxy") && !getenv("NO_PROXY"))
		curl_easy_setopt(w->curl, CURLOPT_NOPROXY, "localhost,127.0.0.1,::1");
	return 0;
}

/* libcurl's detailed messages may quote the URL, so only its general ones are logged. */
static enum delivery post(struct webhook *w, const char *body)
{
	long status = 0;
	CURLcode result;

	curl_easy_setopt(w->curl, CURLOPT_POSTFIELDS, body);
	result = curl_easy_perform(w->curl);
	if (result) {
		log_warn_limited("cannot reach the webhook at %s: %s; its alerts wait for an hour",
				 w->origin, curl_easy_strerror(result));
		return DELIVERY_FAILED;
	}
	curl_easy_getinfo(w->curl, CURLINFO_RESPONSE_CODE, &status);
	if (status / 100 == 2)
		return DELIVERY_TAKEN;
	if (status >= 500 || status == 408 || status == 429) {
		log_warn_limited("the webhook at %s answered %ld; its alerts wait for an hour",
				 w->origin, status);
		return DELIVERY_FAILED;
	}
	log_warn_limited("the webhook at %s answered %ld, so an alert was dropped; %s", w->origin,
			 status,
			 status / 100 == 3 ? "redirects are not followed, so give the final URL"
					   : "check --webhook");
	return DELIVERY_REFUSED;
}

/* Returns whether the alert is settled. */
static bool deliver(struct webhook *w, const struct alert *alert)
{
	enum delivery delivery = DELIVERY_REFUSED;
	uint64_t now_ns = clock__unix_ns();

	if (store__claim_duty(w->store, "webhook", now_ns, LEASE_NS))
		return false;
	if (alert->made_ns + GIVE_UP_NS > now_ns)
		delivery = post(w, alert->body);
	else
		log_warn_limited("alerts were dropped after an hour without the webhook at %s",
				 w->origin);
	if (delivery == DELIVERY_FAILED) {
		w->counters->alerts_retried++;
		return false;
	}
	if (alerts__remove(w->store, alert))
		return false;
	if (delivery == DELIVERY_TAKEN)
		w->counters->alerts_sent++;
	else
		w->counters->alerts_dropped++;
	return true;
}

/* Returns 1 if an alert was settled, 0 if none waits, and -EAGAIN if one must be tried again. */
static int send_oldest(struct webhook *w)
{
	struct alert alert;
	int result = alerts__oldest(w->store, &alert) ? -EAGAIN : 0;

	if (!result && alert.body)
		result = deliver(w, &alert) ? 1 : -EAGAIN;
	free(alert.body);
	return result;
}

static uint64_t take_turn(void *context)
{
	struct webhook *w = context;
	uint64_t now_ns = clock__monotonic_ns();
	int result;

	if (now_ns < w->retry_at_ns)
		return w->retry_at_ns - now_ns;
	result = send_oldest(w);
	w->retry_ns = result < 0 ? MIN(MAX(2 * w->retry_ns, FIRST_RETRY_NS), LAST_RETRY_NS) : 0;
	w->retry_at_ns = clock__monotonic_ns() + w->retry_ns;
	return result ? w->retry_ns : IDLE_NS;
}

static void release(struct webhook *w)
{
	curl_easy_cleanup(w->curl);
	curl_slist_free_all(w->headers);
	store__free(w->store);
	free(w);
}

int webhook__start(const char *url, const struct api_services *services,
		   struct monitor_counters *counters, struct webhook **out)
{
	struct webhook *w = calloc(1, sizeof(*w));
	int err;

	if (!w)
		return -ENOMEM;
	w->counters = counters;
	err = read_origin(url, w->origin) ?: prepare(w, url);
	err = err ?: store__connect(services->data_dir, services->database, STORE_WRITE, &w->store);
	err = err ?: worker__start("webhook", take_turn, w, &w->worker);
	if (err) {
		release(w);
		return err;
	}
	log_info("findings go to the webhook at %s", w->origin);
	*out = w;
	return 0;
}

void webhook__wake(struct webhook *w)
{
	worker__wake(w->worker);
}

void webhook__stop(struct webhook *w)
{
	if (!w)
		return;
	w->deadline_ns = clock__monotonic_ns() + FAREWELL_NS;
	worker__stop(w->worker);
	while (!is_out_of_time(w) && send_oldest(w) > 0)
		continue;
	release(w);
}
