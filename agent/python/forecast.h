/* forecast.h - finds the CPython that a program will run, before it starts. */
#ifndef LOCKSTEP_PYTHON_FORECAST_H
#define LOCKSTEP_PYTHON_FORECAST_H

#include "agent/stacks/space.h"

/*
 * Adds to an empty space of our own process the code of `program`, or of the interpreter on its #!
 * line, and of the libpython that it needs. Each mapping has the offset that the loader will give
 * it. What cannot be found is left out.
 */
void forecast__map(struct address_space *space, const char *program);

#endif
