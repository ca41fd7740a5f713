/*
 * schedule.h - when always-on windows start. A pure function of the wall clock, so all nodes agree
 * without talking, and a job whose ranks wait for each other is slowed once per interval.
 */
#ifndef LOCKSTEP_SCHEDULE_H
#define LOCKSTEP_SCHEDULE_H

#include <stdint.h>

/*
 * The first start after `unix_ns`. Each interval has one, at any of its instants with equal chance,
 * so no period of a job stays in step with the windows.
 */
uint64_t schedule__next_start(uint64_t unix_ns, uint64_t interval_ns);

#endif
