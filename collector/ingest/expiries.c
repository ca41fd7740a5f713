#include "collector/ingest/expiries.h"

#include <stdio.h>
#include <string.h>

#include "collector/store/writer.h"
#include "common/kafka.h"
#include "common/log.h"

#define REASON                                                                                     \
	"it expired in Kafka before it was read, with an unknown number of others; raise the "     \
	"topic's retention"

bool expiries__notice(struct expiries *expiries, const char *facility, const char *text)
{
	if (strcmp(facility, "OFFSET") != 0 || !strstr(text, "offset reset") ||
	    !strstr(text, rd_kafka_err2str(RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE)))
		return false;
	/* The line starts with the name of librdkafka's thread. */
	if (!strncmp(text, "[thrd:", strlen("[thrd:")) && strstr(text, "]: "))
		text = strstr(text, "]: ") + strlen("]: ");
	log_warn_limited("messages expired in Kafka before they were read (%s); raise the topic's "
			 "retention",
			 text);
	pthread_mutex_lock(&expiries->lock);
	snprintf(expiries->origin, sizeof(expiries->origin), "%s", text);
	pthread_mutex_unlock(&expiries->lock);
	return true;
}

int expiries__record(struct expiries *expiries, struct store *store)
{
	char origin[sizeof(expiries->origin)];
	int err;

	pthread_mutex_lock(&expiries->lock);
	memcpy(origin, expiries->origin, sizeof(origin));
	pthread_mutex_unlock(&expiries->lock);
	if (!*origin)
		return 0;
	err = store__set_aside(store, origin, REASON, "", 0);
	pthread_mutex_lock(&expiries->lock);
	if (!err && !strcmp(origin, expiries->origin))
		*expiries->origin = '\0';
	pthread_mutex_unlock(&expiries->lock);
	return err;
}
