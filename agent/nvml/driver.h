/*
 * driver.h - NVIDIA's management library, loaded at run time. One thread at a time. Any call but
 * load, path and free enters the kernel's driver, and may never return when a GPU has failed.
 */
#ifndef LOCKSTEP_NVML_DRIVER_H
#define LOCKSTEP_NVML_DRIVER_H

#include <stdbool.h>
#include <stdint.h>

#include "common/gauges.h"

#define NVML_MAX_DEVICES 64
#define NVML_MAX_CLIENTS 256 /* processes on one device */
#define NVML_TEXT_BYTES 96
#define NVML_UNKNOWN (-1)

struct nvml_identity {
	uint32_t index; /* as nvidia-smi numbers it; CUDA_VISIBLE_DEVICES has no effect */
	char uuid[NVML_TEXT_BYTES], name[NVML_TEXT_BYTES];
};

struct nvml_client {
	uint32_t host_pid;
	int64_t memory_bytes; /* or NVML_UNKNOWN */
};

struct nvml_reading {
	struct nvml_identity device;
	uint64_t time_ns; /* monotonic */
	bool is_xid;      /* then only `xid` follows */
	uint64_t xid;

	int64_t values[GAUGE_COUNT]; /* NVML_UNKNOWN if unsupported or failed */
	const char *failure;         /* NVML's static text for a query that failed, or NULL */
	bool listed;                 /* whether `clients` could be read */
	uint32_t client_count;
	struct nvml_client clients[NVML_MAX_CLIENTS];
};

struct nvml_driver;

/* Returns 0, -ENOENT without the library, -ENOTSUP for one that is too old, or -ENOMEM. */
int nvml_driver__load(struct nvml_driver **out);
void nvml_driver__free(struct nvml_driver *driver); /* accepts NULL; does not close it */
const char *nvml_driver__path(const struct nvml_driver *driver);

/* Returns the number of devices, or -ENODEV with no driver or -EIO, and then a static reason. */
int nvml_driver__open(struct nvml_driver *driver, const char **reason);
void nvml_driver__close(struct nvml_driver *driver);

/* Returns false for a device that the agent may not use, as in a container that lacks it. */
bool nvml_driver__read(struct nvml_driver *driver, uint32_t index, struct nvml_reading *out);
/* Returns 0, -ETIMEDOUT, or at once -ENOTSUP when there is no way to wait. */
int nvml_driver__wait_for_xid(struct nvml_driver *driver, unsigned int timeout_ms,
			      struct nvml_reading *out);

#endif
