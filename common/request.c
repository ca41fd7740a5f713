#include "common/request.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "common/macros.h"

void request__free(struct request *request)
{
	if (request)
		json_decref(request->json);
	free(request);
}

bool request__is_valid_id(const char *id)
{
	size_t length = strspn(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				   "0123456789._-");

	return isalnum((unsigned char)id[0]) && !id[length] && length <= REQUEST_MAX_ID_BYTES;
}

bool request__is_mode(const char *name)
{
	return !strcmp(name, "sampled") || !strcmp(name, "on-demand") || !strcmp(name, "off") ||
	       !strcmp(name, "default");
}

bool request__uses_steps(const struct request *request)
{
	return request->steps || request->start_step >= 0 || request->warmup_steps ||
	       request->round_up;
}

bool request__samples_nodes(const struct request *request)
{
	return request->gpu_nodes || request->cpu_nodes;
}

bool request__names_node(const struct request *request, const char *node)
{
	for (size_t i = 0; i < json_array_size(request->nodes); i++)
		if (!strcmp(json_string_value(json_array_get(request->nodes, i)), node))
			return true;
	return !request->nodes;
}

bool request__names_number(const json_t *list, int64_t number)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (json_integer_value(json_array_get(list, i)) == number)
			return true;
	return !list;
}

bool request__names_labels(const struct request *request, const char *labels)
{
	char line[REQUEST_MAX_NAME_BYTES + sizeof("\n=\n")];
	const char *key;
	json_t *value;

	json_object_foreach((json_t *)request->labels, key, value) {
		snprintf(line, sizeof(line), "\n%s=%s\n", key, json_string_value(value));
		if (!labels || !strstr(labels, line))
			return false;
	}
	return true;
}

bool request__picks_processes(const struct request *request)
{
	return request->process || request->command || request->pids || request->pod_namespace ||
	       request->labels;
}

bool request__wants_operators(const struct request *request)
{
	return request->record_shapes || request->profile_memory || request->with_flops ||
	       request->with_modules;
}

uint64_t request__settle_ns(const struct request *request)
{
	/* PyTorch can take many seconds to hand over the operators of a few steps. */
	return (request__wants_operators(request) ? 60 : 5) * NS_PER_S;
}

int64_t request__first_step(const struct request *request, int64_t current_step)
{
	/* The step in progress has already begun, so it can only be warm-up. */
	int64_t least = 1;
	int64_t earliest;

	/* The process must hear of it before its first step, and this one may end first. */
	if (request__wants_operators(request))
		least++;
	earliest = current_step + MAX(request->warmup_steps, least);

	if (request->start_step >= earliest)
		return request->start_step;
	return request->round_up ? roundup(earliest, request->round_up) : earliest;
}

json_t *request__time(uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	char date[32];
	struct tm tm;

	strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &tm));
	return json_sprintf("%s.%09lluZ", date, unix_ns % NS_PER_S);
}
