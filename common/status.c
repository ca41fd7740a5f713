#include "common/status.h"

#include <errno.h>
#include <string.h>

static const char *const names[CAPTURE_STATE_COUNT] = { "accepted", "warming_up", "recording",
							"done",     "refused",    "failed" };

const char *capture_state__name(enum capture_state state)
{
	return names[state];
}

int capture_state__parse(const char *name)
{
	for (int i = 0; name && i < CAPTURE_STATE_COUNT; i++)
		if (!strcmp(names[i], name))
			return i;
	return -EINVAL;
}

bool capture_state__is_final(enum capture_state state)
{
	return state >= CAPTURE_DONE;
}
