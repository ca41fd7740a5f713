#include "agent/nvml/devices.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/nvml/poller.h"
#include "agent/stacks/space.h"
#include "common/clock.h"
#include "common/log.h"

#define MIN_INTERVAL_NS (50 * NS_PER_MS)
/* An Xid error often ends its process before it is reported. */
#define LINGER_NS (2 * NS_PER_S)
#define HUNG_NS (3 * NS_PER_S)
#define INITIAL_PID_NAMESPACE 0xeffffffc /* the kernel fixes its inode number */

/* A process that has mapped libcuda. */
struct user {
	struct process *process;     /* NULL once it has ended */
	const struct thread *thread; /* held; from when it is first listed on a device */
	uint64_t ended_ns;
	uint64_t present;                   /* a bit for each device whose latest list has it */
	uint64_t left_ns[NVML_MAX_DEVICES]; /* when a list first lacked it again; else 0 */
};

struct devices {
	struct pool *pool;
	struct recorder *recorder;
	struct poller *poller;
	uint64_t interval_ns, hang_counted_ns;
	bool has_host_pids;
	VECTOR(struct user) users;
};

static struct user *find_user(struct devices *devices, const struct process *process)
{
	vector__each(user, &devices->users)
		if (user->process == process)
			return user;
	return NULL;
}

static void on_mapping(void *context, struct process *process, const struct mapping *mapping)
{
	struct devices *devices = context;

	if (!strstr(mapping->path, "/libcuda.so") || find_user(devices, process))
		return;
	if (vector__push(&devices->users, (struct user){ .process = process }))
		recorder__lose(devices->recorder, process->subject, LOSS_DEVICE_READINGS_MISSED,
			       LOSS_UNKNOWN);
	poller__want(devices->poller, true);
}

static void on_end(void *context, struct process *process)
{
	struct user *user = find_user(context, process);

	if (user) {
		user->process = NULL;
		user->ended_ns = clock__monotonic_ns();
	}
}

static const char *describe(struct devices *devices, const struct nvml_identity *device)
{
	json_t *object = json_pack("{si ss ss}", "index", device->index, "uuid", device->uuid,
				   "name", device->name);
	char *text = json_dumps(object, JSON_COMPACT);
	const char *pooled = pool__string(devices->pool, text);

	free(text);
	json_decref(object);
	return pooled;
}

static bool was_on_device(const struct user *user, const struct nvml_reading *reading)
{
	uint32_t index = reading->device.index;

	return (user->present >> index & 1) ||
	       (user->left_ns[index] && reading->time_ns < user->left_ns[index] + LINGER_NS);
}

static void report_xid(struct devices *devices, const struct nvml_reading *reading)
{
	char name[32];

	snprintf(name, sizeof(name), "Xid %" PRIu64, reading->xid);
	vector__each(user, &devices->users) {
		if (!was_on_device(user, reading))
			continue;
		log_warn_limited("nvml: GPU %u, used by job %s, reported %s; dmesg has the details",
				 reading->device.index, user->thread->subject->job, name);
		recorder__add(devices->recorder,
			      &(struct event){ .kind = WIRE__KIND__KIND_XID,
					       .thread = user->thread,
					       .name = pool__string(devices->pool, name),
					       .detail = describe(devices, &reading->device),
					       .start_ns = reading->time_ns,
					       .number = (int64_t)reading->xid,
					       .device = reading->device.index });
	}
}

/* Returns whether the reading lists the process. It has a row for each MIG instance that it uses.
 */
static bool find_client(const struct nvml_reading *reading, uint32_t host_pid,
			int64_t *memory_bytes)
{
	bool found = false;

	for (uint32_t i = 0; host_pid && i < reading->client_count; i++) {
		const struct nvml_client *client = &reading->clients[i];

		if (client->host_pid != host_pid)
			continue;
		found = true;
		if (client->memory_bytes != NVML_UNKNOWN)
			*memory_bytes = MAX(*memory_bytes, 0) + client->memory_bytes;
	}
	return found;
}

static void follow(struct devices *devices, struct user *user, const struct nvml_reading *reading,
		   int64_t *memory_bytes)
{
	uint64_t bit = 1ULL << reading->device.index;
	const struct process *process = user->process;
	const struct thread *thread = NULL;

	if (process &&
	    find_client(reading, devices->has_host_pids ? process->pid : process->host_pid,
			memory_bytes))
		thread = pool__thread(devices->pool, process->subject, 0, NULL);
	if (thread) {
		pool__hold(thread);
		pool__drop(user->thread);
		user->thread = thread;
		user->present |= bit;
	} else if (reading->listed && (user->present & bit)) {
		user->present &= ~bit;
		user->left_ns[reading->device.index] = reading->time_ns;
	}
}

static void report_gauges(struct devices *devices, const struct user *user,
			  const struct nvml_reading *reading, int64_t memory_bytes)
{
	struct event event = { .kind = WIRE__KIND__KIND_GAUGE,
			       .thread = user->thread,
			       .detail = describe(devices, &reading->device),
			       .start_ns = reading->time_ns,
			       .device = reading->device.index };

	for (int gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		event.number =
			gauge == GAUGE_PROCESS_MEMORY ? memory_bytes : reading->values[gauge];
		if (event.number < 0)
			continue;
		event.name = pool__string(devices->pool, gauge__name(gauge));
		event.flags = gauge >= GAUGE_FIRST_STEADY ? EVENT_PROFILE_ONLY : 0;
		recorder__add(devices->recorder, &event);
	}
}

static void report_reading(struct devices *devices, const struct nvml_reading *reading)
{
	if (reading->failure)
		log_warn_limited("nvml: cannot read GPU %u: %s; check nvidia-smi and dmesg",
				 reading->device.index, reading->failure);
	else if (!reading->listed)
		log_warn_limited("nvml: GPU %u does not list its processes, so its readings belong "
				 "to no job; with MIG, run the agent as root on the host",
				 reading->device.index);
	vector__each(user, &devices->users) {
		int64_t memory_bytes = NVML_UNKNOWN;

		follow(devices, user, reading, &memory_bytes);
		if (!user->process || !(user->present >> reading->device.index & 1))
			continue;
		report_gauges(devices, user, reading, memory_bytes);
		if (reading->failure)
			recorder__lose(devices->recorder, user->thread->subject,
				       LOSS_DEVICE_READINGS_MISSED, 1);
	}
}

/* Returns the rounds that a hung driver has cost since the last call. */
static uint64_t count_hang(struct devices *devices, uint64_t silent_ns)
{
	uint64_t rounds;

	if (silent_ns < devices->hang_counted_ns)
		devices->hang_counted_ns = 0;
	if (silent_ns < HUNG_NS)
		return 0;
	log_warn_limited("nvml: the driver has not answered for %llu s, so there are no device "
			 "readings; check nvidia-smi and dmesg",
			 silent_ns / NS_PER_S);
	rounds = (silent_ns - devices->hang_counted_ns) / devices->interval_ns;
	devices->hang_counted_ns += rounds * devices->interval_ns;
	return rounds;
}

static void forget_ended(struct devices *devices, uint64_t now_ns)
{
	for (size_t i = devices->users.count; i--;) {
		struct user *user = &devices->users.items[i];

		if (user->process || now_ns < user->ended_ns + LINGER_NS)
			continue;
		pool__drop(user->thread);
		*user = devices->users.items[--devices->users.count];
	}
	poller__want(devices->poller, devices->users.count);
}

static void collect(void *context, uint64_t now_ns)
{
	struct devices *devices = context;
	struct poller_news news;

	if (!devices->users.count)
		return;
	news = poller__take(devices->poller);
	news.missed += count_hang(devices, news.silent_ns);
	vector__each(reading, &news.readings)
		(reading->is_xid ? report_xid : report_reading)(devices, reading);
	vector__free(&news.readings);
	vector__each(user, &devices->users)
		if (user->process)
			recorder__lose(devices->recorder, user->process->subject,
				       LOSS_DEVICE_READINGS_MISSED, news.missed);
	forget_ended(devices, now_ns);
}

static uint64_t tick(void *context, uint64_t now_ns)
{
	collect(context, now_ns);
	return LOOP_NEVER; /* the loop turns often enough */
}

static bool is_in_initial_namespace(void)
{
	struct stat namespace;

	return !stat("/proc/self/ns/pid", &namespace) && namespace.st_ino == INITIAL_PID_NAMESPACE;
}

int devices__new(const struct pipeline_parts *parts, uint64_t interval_ns, struct devices **out)
{
	struct process_observer observer = { .on_exec = on_end,
					     .on_mapping = on_mapping,
					     .on_exit = on_end };
	struct loop_module module = { .tick = tick, .flush = collect };
	struct nvml_driver *driver = NULL;
	struct devices *devices;
	int err = interval_ns ? nvml_driver__load(&driver) : -ENOENT;

	*out = NULL;
	if (err == -ENOTSUP)
		log_warn("nvml: the library is too old, so there are no device readings; update "
			 "NVIDIA's driver");
	if (err == -ENOENT || err == -ENOTSUP)
		return 0;
	devices = err ? NULL : calloc(1, sizeof(*devices));
	if (!devices) {
		nvml_driver__free(driver);
		log_error("nvml: cannot start: out of memory");
		return -ENOMEM;
	}
	*out = observer.context = module.context = devices;
	devices->pool = parts->pool;
	devices->recorder = parts->recorder;
	devices->has_host_pids = is_in_initial_namespace();
	devices->interval_ns = MAX(interval_ns, MIN_INTERVAL_NS);
	err = poller__new(driver, devices->interval_ns, &devices->poller);
	err = err ?: processes__observe(parts->processes, &observer);
	err = err ?: loop__add(parts->loop, &module);
	if (err)
		log_error("nvml: cannot start: %s", strerror(-err));
	return err;
}

void devices__free(struct devices *devices)
{
	if (!devices)
		return;
	poller__free(devices->poller);
	vector__each(user, &devices->users)
		pool__drop(user->thread);
	vector__free(&devices->users);
	free(devices);
}
