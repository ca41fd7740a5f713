/* A library that is built twice, with the same layout and a different name for its work. */
#include "tests/processes/spin.h"

#ifndef PLUGIN_WORK
#define PLUGIN_WORK plugin_work
#endif

#ifdef PLUGIN_ROOM
char room[PLUGIN_ROOM];
#endif

static DISTINCT void PLUGIN_WORK(double ms)
{
	spin(ms);
}

void plugin_run(double ms)
{
	PLUGIN_WORK(ms);
}
