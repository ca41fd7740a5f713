#include "agent/probes/prober.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/probes/probe_site.h"
#include "agent/probes/return_safety.h"
#include "common/clock.h"
#include "common/macros.h"
#include "common/vector.h"

#define MAX_POINTS 128
#define TRIAL_ROUNDS 8
#define TRIAL_CALLS 16
#define TRIAL_CODE_BYTES 8

/* Linux 6.6 added these, after the oldest headers and libbpf that we build with. */
#define ATTACH_UPROBE_MULTI 48
#define UPROBE_MULTI_RETURN 1

struct multi_link_attributes {
	uint32_t program_fd, target_fd, attach_type, link_flags;
	uint64_t path, offsets, counter_offsets, cookies;
	uint32_t count, flags, pid, reserved;
};

struct probe_link {
	int multi_fd;
	uint32_t pid;
	pthread_t remover;
	size_t count;
	struct bpf_link *perf_links[];
};

struct prober {
	struct bpf_program *program;
	bool multi, returns;
	unsigned int next_slot;
	VECTOR(struct probe_link *) removing;
	bool trap_measured;
	uint32_t trap_ns;
};

static int create_multi_link(int program_fd, const char *path, const uint64_t *offsets,
			     const uint64_t *cookies, size_t count, uint32_t pid, bool returns)
{
	struct multi_link_attributes attributes = {
		.program_fd = program_fd,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)offsets,
		.cookies = (uintptr_t)cookies,
		.count = count,
		.flags = returns ? UPROBE_MULTI_RETURN : 0,
		.pid = pid,
	};
	int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));

	return fd < 0 ? -errno : fd;
}

bool prober__has_multi_links(void)
{
	const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					 { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);
	int fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", code, ARRAY_SIZE(code), &options);
	const uint64_t offset = 0;
	bool works;

	if (fd < 0)
		return false;
	/*
	 * Neither link can be made, as "/" is no file. Early versions probed only a process's main
	 * thread; the change that mended this also began to refuse a negative pid.
	 */
	works = create_multi_link(fd, "/", &offset, NULL, 1, 0, false) == -EBADF &&
		create_multi_link(fd, "/", &offset, NULL, 1, UINT32_MAX, false) == -EINVAL;
	close(fd);
	return works;
}

struct prober *prober__new(struct bpf_program *program, bool force_perf)
{
	struct prober *prober = calloc(1, sizeof(*prober));

	if (!prober)
		return NULL;
	prober->program = program;
	prober->multi = !force_perf && prober__has_multi_links() &&
			!bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
	return prober;
}

void prober__use_returns(struct prober *prober)
{
	prober->returns = true;
}

void prober__free(struct prober *prober)
{
	if (!prober)
		return;
	vector__each(link, &prober->removing) {
		pthread_join((*link)->remover, NULL);
		free(*link);
	}
	vector__free(&prober->removing);
	free(prober);
}

static int attach_perf(const struct prober *prober, struct probe_link *link, const char *path,
		       uint64_t offset, uint64_t cookie, uint32_t pid)
{
	LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = cookie, .retprobe = prober->returns);
	struct bpf_link *perf_link;

	if (pid != PROBE_EVERY_PROCESS && getpgid((pid_t)pid) < 0)
		return -ESRCH; /* libbpf would log a warning */
	perf_link = bpf_program__attach_uprobe_opts(prober->program,
						    pid == PROBE_EVERY_PROCESS ? -1 : (pid_t)pid,
						    path, offset, &options);
	if (!perf_link)
		return -errno;
	link->perf_links[link->count++] = perf_link;
	return 0;
}

int prober__attach(struct prober *prober, int file_fd, const struct probe_point *points,
		   size_t count, uint32_t pid, struct probe_link **out)
{
	uint64_t offsets[MAX_POINTS], cookies[MAX_POINTS];
	unsigned int slot = prober->next_slot++ % PROBE_LINK_SLOTS;
	struct probe_link *link;
	char path[32];
	int err = 0;

	if (!count || count > MAX_POINTS)
		return -EINVAL;
	if (prober->returns && !return_probes__are_safe())
		return -EOPNOTSUPP;
	link = calloc(1, sizeof(*link) + count * sizeof(struct bpf_link *));
	if (!link)
		return -ENOMEM;
	link->multi_fd = -1;
	link->pid = pid;
	for (size_t i = 0; i < count; i++) {
		union probe_cookie cookie = points[i].cookie;

		cookie.link_slot = slot;
		offsets[i] = points[i].offset;
		cookies[i] = cookie.word;
	}
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file_fd);
	if (prober->multi) {
		link->multi_fd = create_multi_link(bpf_program__fd(prober->program), path, offsets,
						   cookies, count, pid, prober->returns);
		err = MIN(link->multi_fd, 0);
	}
	for (size_t i = 0; i < count && !prober->multi && !err; i++)
		err = attach_perf(prober, link, path, offsets[i], cookies[i], pid);
	if (err) {
		prober__detach(prober, link);
		return err;
	}
	*out = link;
	return 0;
}

static void *remove_links(void *argument)
{
	struct probe_link *link = argument;

	if (link->multi_fd >= 0)
		close(link->multi_fd);
	for (size_t i = 0; i < link->count; i++)
		bpf_link__destroy(link->perf_links[i]);
	return NULL;
}

void prober__detach(struct prober *prober, struct probe_link *link)
{
	if (!link)
		return;
	prober__is_busy(prober);
	if ((link->count || link->multi_fd >= 0) && !vector__push(&prober->removing, link)) {
		if (!pthread_create(&link->remover, NULL, remove_links, link))
			return;
		prober->removing.count--;
	}
	remove_links(link);
	free(link);
}

/* Forgets the links that are gone, and waits for those of one process. */
static void reap(struct prober *prober, int64_t awaited_pid)
{
	size_t kept = 0;

	vector__each(link, &prober->removing) {
		if (((*link)->pid == awaited_pid ? pthread_join
						 : pthread_tryjoin_np)((*link)->remover, NULL))
			prober->removing.items[kept++] = *link;
		else
			free(*link);
	}
	prober->removing.count = kept;
}

void prober__await_removal(struct prober *prober, uint32_t pid)
{
	reap(prober, pid);
}

size_t prober__max_points(const struct prober *prober)
{
	return prober->multi ? MAX_POINTS : PROBE_MAX_PERF_POINTS;
}

bool prober__is_busy(struct prober *prober)
{
	reap(prober, -1);
	return prober->removing.count && !prober->multi;
}

/* The attribute starts it with a nop. */
static __attribute__((noinline, patchable_function_entry(1))) void trial_function(void)
{
	__asm__ volatile("");
}

/* Its first instruction is a return or a landing pad, and the kernel emulates neither. */
static __attribute__((noinline)) void stepped_function(void)
{
	__asm__ volatile("" ::: "memory");
}

/*
 * Opens the file that holds an address of ours, and turns the address into an offset in it. That
 * file is not /proc/self/exe when the agent was started through the loader. Returns an fd or -1.
 */
static int open_own_code(uint64_t *place)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL, *at, path[64];
	size_t size = 0;
	int fd = -1;

	while (maps && getline(&line, &size, maps) > 0) {
		uint64_t start = strtoull(line, &at, 16), end = strtoull(at + 1, &at, 16);

		if (*place < start || *place >= end)
			continue;
		*place += strtoull(at + strlen(" r-xp "), NULL, 16) - start;
		snprintf(path, sizeof(path), "/proc/self/map_files/%" PRIx64 "-%" PRIx64, start,
			 end);
		fd = open(path, O_RDONLY | O_CLOEXEC);
		break;
	}
	free(line);
	if (maps)
		fclose(maps);
	return fd;
}

static uint32_t time_trial_calls(void (*function)(void))
{
	void (*volatile call)(void) = function;
	uint64_t best_ns = UINT32_MAX;

	for (int round = 0; round < TRIAL_ROUNDS; round++) {
		uint64_t start_ns = clock__monotonic_ns(), spent_ns;

		for (int i = 0; i < TRIAL_CALLS; i++)
			call();
		spent_ns = clock__monotonic_ns() - start_ns;
		best_ns = MIN(best_ns, spent_ns);
	}
	return best_ns / TRIAL_CALLS;
}

static uint32_t measure_trap(struct prober *prober, void (*function)(void), uint32_t offset)
{
	struct probe_point point = { .offset = (uintptr_t)function + offset };
	int fd = open_own_code(&point.offset);
	struct probe_link *link = NULL;
	uint32_t trap_ns = 0;

	if (fd < 0)
		return 0;
	if (!prober__attach(prober, fd, &point, 1, getpid(), &link)) {
		trap_ns = time_trial_calls(function);
		prober__detach(prober, link);
	}
	close(fd);
	return trap_ns;
}

uint32_t prober__trap_ns(struct prober *prober)
{
	if (!prober->trap_measured)
		prober->trap_ns = measure_trap(
			prober, trial_function,
			probe_site__choose((const uint8_t *)trial_function, TRIAL_CODE_BYTES)
				.offset);
	prober->trap_measured = true;
	return prober->trap_ns;
}

uint32_t prober__stepped_trap_ns(struct prober *prober)
{
	return measure_trap(prober, stepped_function, 0);
}
