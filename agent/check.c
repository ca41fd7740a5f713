#include "agent/check.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <linux/capability.h>
#include <mntent.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent/kernel/ticker.h"
#include "agent/nvml/driver.h"
#include "agent/probes/prober.h"
#include "common/log.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

enum verdict {
	VERDICT_OK,
	VERDICT_WARNING, /* the agent runs, and does less */
	VERDICT_MISSING, /* the agent cannot run */
};

struct finding {
	enum verdict verdict;
	char text[256];
	const char *remedy;
};

static PRINTF(3) struct finding
	find(enum verdict verdict, const char *remedy, const char *format, ...)
{
	struct finding finding = { .verdict = verdict, .remedy = remedy };
	va_list args;

	va_start(args, format);
	vsnprintf(finding.text, sizeof(finding.text), format, args);
	va_end(args);
	return finding;
}

static bool is_capable(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, sets) &&
	       (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

static struct finding check_privilege(void)
{
	const char *remedy = "run as root (sudo), or grant CAP_SYS_ADMIN, CAP_SYS_PTRACE, "
			     "CAP_DAC_READ_SEARCH and CAP_SYSLOG";

	if (!is_capable(CAP_SYS_ADMIN) && !(is_capable(CAP_BPF) && is_capable(CAP_PERFMON)))
		return find(VERDICT_MISSING, remedy, "no privilege to load BPF programs");
	if (!is_capable(CAP_SYS_PTRACE))
		return find(VERDICT_WARNING, remedy,
			    "without CAP_SYS_PTRACE, other users' stacks have no names");
	return find(VERDICT_OK, NULL, "may load BPF programs and read other processes");
}

static struct finding check_btf(void)
{
	if (access(KERNEL_BTF, R_OK))
		return find(
			VERDICT_MISSING,
			"use a kernel built with CONFIG_DEBUG_INFO_BTF=y; in a container, mount "
			"/sys",
			"the kernel has no BTF at " KERNEL_BTF);
	return find(VERDICT_OK, NULL, KERNEL_BTF);
}

static struct finding check_bpf(void)
{
	int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, getpagesize(), NULL);

	if (fd == -EPERM || fd == -EACCES)
		return find(
			VERDICT_MISSING,
			"run as root outside a user namespace, with a seccomp profile that allows "
			"bpf()",
			"the bpf() system call is refused");
	if (fd >= 0)
		close(fd);
	if (fd < 0 ||
	    libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_task_pt_regs, NULL) <= 0)
		return find(VERDICT_MISSING,
			    "use Linux 5.15 or newer with CONFIG_BPF_EVENTS=y, not locked down for "
			    "confidentiality",
			    "the kernel's BPF lacks features that the sampler needs");
	return find(VERDICT_OK, NULL, "rings and task registers");
}

static struct finding check_perf_events(void)
{
	int fd = ticker__open_event(sched_getcpu(), 1);

	if (fd < 0)
		return find(
			VERDICT_MISSING,
			"run as root with a seccomp profile that allows perf_event_open(), on a "
			"kernel with CONFIG_PERF_EVENTS=y",
			"cannot open a CPU-clock perf event: %s", strerror(-fd));
	close(fd);
	return find(VERDICT_OK, NULL, "the CPU clock can be sampled");
}

static struct finding check_procfs(void)
{
	char self[16] = "";

	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid())
		return find(VERDICT_MISSING, "mount a fresh one, as `unshare --mount-proc` does",
			    "/proc does not belong to the agent's PID namespace");
	return find(VERDICT_OK, NULL, "belongs to this PID namespace");
}

/* A hang cannot be probed for, so this alone goes by the version. */
bool check__may_deadlock(const char *release, const char *version)
{
	static const struct {
		const char *series;
		long first_safe; /* the release whose copy_from_user_nofault() takes no lock */
	} affected[] = {
		{ "5.19.", LONG_MAX }, { "6.0.", LONG_MAX }, { "6.1.", 36 },
		{ "6.2.", LONG_MAX },  { "6.3.", 10 },
	};
	/* Debian's release is 6.1.0-N; the real one is in the version text. */
	const char *debian = strstr(version, "Debian 6.1.");
	const char *number = debian ? debian + strlen("Debian ") : release;

	for (size_t i = 0; i < ARRAY_SIZE(affected); i++) {
		size_t length = strlen(affected[i].series);

		if (!strncmp(number, affected[i].series, length))
			return strtol(number + length, NULL, 10) < affected[i].first_safe;
	}
	return false;
}

static struct finding check_release(void)
{
	struct utsname names;

	uname(&names);
	if (check__may_deadlock(names.release, names.version))
		return find(VERDICT_WARNING,
			    "update to 6.1.36, 6.4 or newer, or boot with hardened_usercopy=off",
			    "Linux %s with hardened usercopy can deadlock when a sample reads user "
			    "memory",
			    names.release);
	return find(VERDICT_OK, NULL, "Linux %s", names.release);
}

static struct finding check_uprobes(void)
{
	struct btf *btf;
	bool multi;

	if (access("/sys/bus/event_source/devices/uprobe/type", R_OK))
		return find(VERDICT_WARNING, "use a kernel built with CONFIG_UPROBE_EVENTS=y",
			    "no uprobes, so launches have no stacks");
	btf = btf__parse(KERNEL_BTF, NULL);
	multi = btf && btf__find_by_name_kind(btf, "bpf_uprobe_multi_link", BTF_KIND_STRUCT) > 0;
	multi = multi && (geteuid() || prober__has_multi_links()); /* only root can try one */
	btf__free(btf);
	if (!multi)
		return find(VERDICT_WARNING, "use Linux 6.6 or newer",
			    "no uprobe_multi; launch probes use perf uprobes, which detach slowly");
	return find(VERDICT_OK, NULL, "uprobe_multi");
}

static struct finding check_cgroups(void)
{
	struct finding finding = find(VERDICT_WARNING, "mount a cgroup2 file system, or use --pid",
				      "not mounted, so --cgroup cannot be used");
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;

	if (!mounts)
		return finding;
	while (finding.verdict != VERDICT_OK && (mount = getmntent(mounts))) {
		if (!strcmp(mount->mnt_type, "cgroup2"))
			finding = find(VERDICT_OK, NULL, "%s", mount->mnt_dir);
	}
	endmntent(mounts);
	return finding;
}

/* Loading a library does not initialise the GPU. It stays loaded: NVIDIA's do not unload safely. */
static bool find_library(const char *name, const char *symbol, struct finding *out)
{
	void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
	void *address = library ? dlsym(library, symbol) : NULL;
	Dl_info info;

	if (!address || !dladdr(address, &info))
		return false;
	*out = find(VERDICT_OK, NULL, "%s", info.dli_fname);
	return true;
}

static struct finding check_libcuda(void)
{
	struct finding finding = find(VERDICT_WARNING,
				      "install NVIDIA's driver; a container's own copy is found "
				      "when its job loads it",
				      "not found; CPU profiles work without it");

	find_library("libcuda.so.1", "cuLaunchKernel", &finding);
	return finding;
}

/* It does not call the driver, which may hang. */
static struct finding check_nvml(void)
{
	struct nvml_driver *driver = NULL;
	int err = nvml_driver__load(&driver);
	struct finding finding;

	if (err)
		return find(VERDICT_WARNING,
			    "install NVIDIA's driver, 460 or newer; in a container, give the agent "
			    "its libnvidia-ml.so.1 and the GPUs",
			    "%s, so there are no device gauges or Xid errors",
			    err == -ENOTSUP ? "too old" : "not found");
	finding = find(VERDICT_OK, NULL, "%s", nvml_driver__path(driver));
	nvml_driver__free(driver);
	return finding;
}

static bool find_file(const char *variable, const char *pattern, struct finding *out)
{
	const char *prefix = variable ? getenv(variable) : "";
	char path[PATH_MAX];
	glob_t matches;

	if (!prefix)
		return false;
	snprintf(path, sizeof(path), "%s%s", prefix, pattern);
	if (glob(path, 0, NULL, &matches))
		return false;
	*out = find(VERDICT_OK, NULL, "%s", matches.gl_pathv[0]);
	globfree(&matches);
	return true;
}

static struct finding check_cupti(void)
{
	static const char *const names[] = { "libcupti.so.13", "libcupti.so.12", "libcupti.so" };
	static const char *const wheel = "/lib/python3*/site-packages/nvidia/*/lib/libcupti.so*";
	const char *const places[][2] = {
		{ "CUDA_HOME", "/extras/CUPTI/lib64/libcupti.so*" },
		{ "VIRTUAL_ENV", wheel },
		{ "CONDA_PREFIX", wheel },
		{ NULL, "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so*" },
	};
	struct finding finding = find(VERDICT_WARNING,
				      "install the CUDA toolkit or NVIDIA's CUPTI wheel where the "
				      "job runs; PyTorch's CUDA wheels bring it",
				      "not found; a job that lacks it has no device times");

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (find_library(names[i], "cuptiSubscribe", &finding))
			return finding;
	}
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (find_file(places[i][0], places[i][1], &finding))
			break;
	}
	return finding;
}

static const struct {
	const char *name;
	struct finding (*run)(void);
	bool at_start; /* the agent checks it before it starts */
} checks[] = {
	{ "privilege", check_privilege, true },
	{ "kernel", check_release, true },
	{ "BTF", check_btf, true },
	{ "BPF", check_bpf, true },
	{ "perf events", check_perf_events, true },
	{ "/proc", check_procfs, true },
	{ "cgroup v2", check_cgroups, false },
	{ "uprobes", check_uprobes, false },
	{ "libcuda", check_libcuda, false },
	{ "CUPTI", check_cupti, false },
	{ "NVML", check_nvml, false },
};

int check__report(FILE *out)
{
	static const char *const words[] = { "ok", "warning", "missing" };
	int err = 0;

	libbpf_set_print(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		struct finding finding = checks[i].run();

		fprintf(out, "%-8s %-12s %s\n", words[finding.verdict], checks[i].name,
			finding.text);
		if (finding.remedy)
			fprintf(out, "%-21s fix: %s\n", "", finding.remedy);
		if (finding.verdict == VERDICT_MISSING)
			err = -ENOTSUP;
	}
	return err;
}

int check__require(void)
{
	libbpf_set_print(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(checks) && checks[i].at_start; i++) {
		struct finding finding = checks[i].run();

		if (finding.verdict == VERDICT_WARNING)
			log_warn("%s; %s", finding.text, finding.remedy);
		if (finding.verdict == VERDICT_MISSING) {
			log_error("%s; %s", finding.text, finding.remedy);
			return -ENOTSUP;
		}
	}
	return 0;
}
