/*
 * gauges.h - what is read from a device, by name. The names are part of the wire format and carry
 * the unit: add rows, never rename one. A gauge that a device does not support is never sent.
 */
#ifndef LOCKSTEP_GAUGES_H
#define LOCKSTEP_GAUGES_H

/* A gauge with this prefix is 1 while the clocks are held down for its reason, and otherwise 0. */
#define GAUGE_THROTTLED_PREFIX "throttled_"

/* clang-format off */
#define GAUGES(X) \
	X(UTILIZATION, "utilization_percent") \
	X(MEMORY_UTILIZATION, "memory_utilization_percent") \
	X(MEMORY_USED, "memory_used_bytes") \
	X(PROCESS_MEMORY, "process_memory_bytes") \
	X(SM_CLOCK, "sm_clock_mhz") \
	X(MEMORY_CLOCK, "memory_clock_mhz") \
	X(POWER, "power_milliwatts") \
	X(TEMPERATURE, "temperature_celsius") \
	X(POWER_CAP, GAUGE_THROTTLED_PREFIX "power_cap") \
	X(THERMAL, GAUGE_THROTTLED_PREFIX "thermal") \
	X(POWER_BRAKE, GAUGE_THROTTLED_PREFIX "power_brake") \
	X(HARDWARE_SLOWDOWN, GAUGE_THROTTLED_PREFIX "hardware_slowdown") \
	X(SYNC_BOOST, GAUGE_THROTTLED_PREFIX "sync_boost") \
	X(CLOCK_SETTING, GAUGE_THROTTLED_PREFIX "clock_setting") \
	/* From here on they hardly change, and traces leave them out. */ \
	X(MEMORY_TOTAL, "memory_total_bytes") \
	X(SM_CLOCK_MAX, "sm_clock_max_mhz") \
	X(POWER_LIMIT, "power_limit_milliwatts") \
	X(XIDS_WATCHED, "xids_watched")

enum gauge {
#define GAUGE_ID(id, name) GAUGE_##id,
	GAUGES(GAUGE_ID)
#undef GAUGE_ID
	GAUGE_COUNT,
	GAUGE_FIRST_STEADY = GAUGE_MEMORY_TOTAL,
};
/* clang-format on */

const char *gauge__name(enum gauge gauge);
enum gauge gauge__find(const char *name); /* GAUGE_COUNT for a name from a newer agent */

#endif
