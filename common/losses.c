#include "common/losses.h"

#include <string.h>

#define LOSS_ROW(id, name, text) { name, text },

static const struct {
	const char *name, *text;
} rows[] = { LOSSES(LOSS_ROW) };

const char *loss__name(enum loss loss)
{
	return rows[loss].name;
}

const char *loss__describe(const char *name)
{
	for (int i = 0; i < LOSS_COUNT; i++)
		if (!strcmp(rows[i].name, name))
			return rows[i].text;
	return "losses of a kind that this release does not know";
}
