#include "agent/kernel/ticker.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/vector.h"

struct ticker {
	VECTOR(int) fds;
};

int ticker__open_event(int cpu, unsigned int hz)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_S / hz,
		.disabled = 1,
		.exclude_idle = 1,
	};
	int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

/* Returns the link's fd, which keeps the event open, or -errno. */
static int link_event(int event_fd, int program_fd, enum tick_purpose purpose)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = purpose);

	if (ioctl(event_fd, PERF_EVENT_IOC_ENABLE, 0))
		return -errno;
	return bpf_link_create(program_fd, event_fd, BPF_PERF_EVENT, &options);
}

static int start_cpu(struct ticker *ticker, int cpu, int program_fd, enum tick_purpose purpose,
		     unsigned int hz)
{
	int event_fd = ticker__open_event(cpu, hz), link_fd;

	if (event_fd < 0)
		return event_fd == -ENODEV ? 0 : event_fd; /* the CPU is offline */
	link_fd = link_event(event_fd, program_fd, purpose);
	close(event_fd);
	if (link_fd < 0)
		return link_fd;
	if (vector__push(&ticker->fds, link_fd)) {
		close(link_fd);
		return -ENOMEM;
	}
	return 0;
}

int ticker__new(int program_fd, enum tick_purpose purpose, unsigned int hz, struct ticker **out)
{
	struct ticker *ticker = calloc(1, sizeof(*ticker));
	int cpus = libbpf_num_possible_cpus();
	int err = ticker ? MIN(cpus, 0) : -ENOMEM;

	for (int cpu = 0; !err && cpu < cpus; cpu++)
		err = start_cpu(ticker, cpu, program_fd, purpose, hz);
	if (err) {
		log_error("cannot sample at %u Hz: %s; run `lockstep doctor`", hz, strerror(-err));
		ticker__free(ticker);
		return err;
	}
	*out = ticker;
	return 0;
}

void ticker__free(struct ticker *ticker)
{
	if (!ticker)
		return;
	vector__each(fd, &ticker->fds)
		close(*fd);
	vector__free(&ticker->fds);
	free(ticker);
}
