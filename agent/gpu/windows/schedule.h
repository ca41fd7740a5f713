/*
 * schedule.h - when always-on windows start. Pure functions of the wall clock, so all nodes agree
 * without talking, and a job whose ranks wait for each other is slowed once per interval. An
 * interval's number is its Unix time divided by its length.
 */
#ifndef LOCKSTEP_SCHEDULE_H
#define LOCKSTEP_SCHEDULE_H

#include <stdbool.h>
#include <stdint.h>

/* Starts are more than an interval divided by this apart, so no such window meets the next. */
#define SCHEDULE_WINDOW_DIVISOR 3

/*
 * The first start after `unix_ns`. Each interval has one, at any of its instants with equal chance,
 * so no period of a job stays in step with the windows.
 */
uint64_t schedule__next_start(uint64_t unix_ns, uint64_t interval_ns);
/*
 * Picks one interval at random from each aligned block of `intervals`, a power of two. What it
 * picks from a long block it also picks from the shorter ones.
 */
bool schedule__is_chosen(uint64_t number, uint64_t intervals);
/* A random number in (0, 1] for an interval. */
double schedule__chance(uint64_t number);

#endif
