#include "collector/cli/query.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "common/clock.h"

const struct option_row query_output_rows[] = {
	{ "output", OPTION_STRING, 0, "FILE", NULL, "Write to this file, not to standard output",
	  .letter = 'o' },
	{ 0 },
};

void query__add(struct query *query, const char *name, const char *value)
{
	assert(query->count < QUERY_MAX_PARAMETERS);
	if (value)
		query->parameters[query->count++] = (struct api_parameter){ name, value };
}

static const char *format_field(const struct option_row *row, const void *field, char *number,
				size_t size)
{
	const uint64_t *amount = field;

	switch (row->type) {
	case OPTION_FLAG:
		return *(const bool *)field ? "true" : NULL;
	case OPTION_STRING:
		return *(const char *const *)field;
	case OPTION_CHOICE:
		return *(const int *)field < 0 ? NULL : row->choices[*(const int *)field];
	case OPTION_INTEGER:
		snprintf(number, size, "%" PRId64, *(const int64_t *)field);
		return *(const int64_t *)field < row->min ? NULL : number;
	case OPTION_SIZE:
		snprintf(number, size, "%" PRIu64, *amount);
		return *amount ? number : NULL;
	case OPTION_DURATION:
	case OPTION_TIME:
		snprintf(number, size, "%llu.%09llu", *amount / NS_PER_S, *amount % NS_PER_S);
		return *amount ? number : NULL;
	case OPTION_PERCENT:
	case OPTION_LIST:
		break;
	}
	return NULL;
}

void query__add_fields(struct query *query, const struct option_row *rows, const void *fields)
{
	for (const struct option_row *row = rows; row->name; row++) {
		assert(query->count < QUERY_MAX_PARAMETERS);
		query__add(query, row->name,
			   format_field(row, (const char *)fields + row->offset,
					query->numbers[query->count], sizeof(query->numbers[0])));
	}
}

int query__save(const struct query *query, const struct client_options *options, const char *route,
		const char *path)
{
	struct api_request request = { .path = route, .parameters = query->parameters };
	struct client *client = NULL;
	int status = client__open(options, &client) ?: client__save(client, &request, path);

	client__free(client);
	return status;
}

bool query__path_ends_with(const char *path, const char *suffix)
{
	return path && strlen(path) >= strlen(suffix) &&
	       !strcmp(path + strlen(path) - strlen(suffix), suffix);
}
