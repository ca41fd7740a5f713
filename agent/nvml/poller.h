/*
 * poller.h - reads the devices on a thread of its own, since a call into a hung driver never
 * returns. No function here waits for that thread for long. Main thread only.
 */
#ifndef LOCKSTEP_NVML_POLLER_H
#define LOCKSTEP_NVML_POLLER_H

#include "agent/nvml/driver.h"
#include "common/vector.h"

struct poller_news {
	VECTOR(struct nvml_reading) readings; /* oldest first; the caller frees it */
	uint64_t missed;                      /* rounds that could not start, readings not kept */
	uint64_t silent_ns;                   /* how long the driver's current call has taken */
};

struct poller;

/* Takes the driver, also when it fails. Returns 0 or -errno. */
int poller__new(struct nvml_driver *driver, uint64_t interval_ns, struct poller **out);
void poller__free(struct poller *poller); /* accepts NULL; leaves a hung thread behind */

/* The devices are open only while wanted, since an open one cannot be reset or repartitioned. */
void poller__want(struct poller *poller, bool wanted);
struct poller_news poller__take(struct poller *poller);

#endif
