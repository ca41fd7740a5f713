#include "agent/inject/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/macros.h"

#define OLDEST_MAJOR 11
#define NEWEST_MAJOR 13

struct search {
	const char *prefix;
	char path[PATH_MAX];
};

bool failure__set(struct failure *failure, enum gpu_state state, const char *format, ...)
{
	va_list arguments;

	failure->state = state;
	va_start(arguments, format);
	vsnprintf(failure->detail, sizeof(failure->detail), format, arguments);
	va_end(arguments);
	return false;
}

static int match_object(struct dl_phdr_info *object, UNUSED size_t size, void *argument)
{
	struct search *search = argument;
	const char *name = basename(object->dlpi_name);

	/* Wheels that bundle a library rename it, as in libcupti-1a2b3c4d.so.12. */
	if (strncmp(name, search->prefix, strlen(search->prefix)) != 0 || !strstr(name, ".so"))
		return 0;
	snprintf(search->path, sizeof(search->path), "%s", object->dlpi_name);
	return 1;
}

static void *open_library(const char *path)
{
	return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* Looks where wheels and toolkits keep CUPTI, from the folder that holds the CUDA runtime. */
static void *open_near(const char *folder, const char *soname)
{
	static const char *const places[] = { "", "../../cuda_cupti/lib/", "../extras/CUPTI/lib64/",
					      "../../../extras/CUPTI/lib64/" };
	void *library = NULL;
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(places) && !library; i++) {
		snprintf(path, sizeof(path), "%s/%s%s", folder, places[i], soname);
		library = open_library(path);
	}
	return library;
}

static void *open_major(int major, const char *runtime_folder)
{
	void *library = NULL;
	char soname[32], toolkit[PATH_MAX];

	snprintf(soname, sizeof(soname),
		 major == OLDEST_MAJOR ? "libcupti.so.%d.8" : "libcupti.so.%d", major);
	snprintf(toolkit, sizeof(toolkit), "%s/lib64",
		 secure_getenv("CUDA_HOME") ?: "/usr/local/cuda");
	if (runtime_folder)
		library = open_near(runtime_folder, soname);
	return library ?: open_library(soname) ?: open_near(toolkit, soname);
}

/* The runtime's own major version if it is a shared library; else the newest that the driver runs.
 */
static void *open_matching(int driver_major)
{
	struct search runtime = { .prefix = "libcudart" };
	const char *folder = NULL, *version;
	int newest = MIN(driver_major, NEWEST_MAJOR), oldest = OLDEST_MAJOR;
	void *library = NULL;
	char *slash;

	if (dl_iterate_phdr(match_object, &runtime)) {
		version = strstr(basename(runtime.path), ".so.1");
		if (version && version[5] >= '0' && version[5] <= '9')
			newest = oldest = 10 + version[5] - '0';
		slash = strrchr(runtime.path, '/');
		if (slash) {
			*slash = '\0';
			folder = runtime.path;
		}
	}
	for (int major = newest; major >= oldest && !library; major--)
		library = open_major(major, folder);
	return library;
}

static void *open_cupti(int driver_major, struct failure *failure)
{
	const char *chosen = secure_getenv("LOCKSTEP_CUPTI");
	struct search loaded = { .prefix = "libcupti" };
	void *library;

	if (chosen && *chosen) {
		library = open_library(chosen);
		if (!library)
			failure__set(
				failure, GPU_STATE_NO_CUPTI,
				"cannot load LOCKSTEP_CUPTI: %s; set it to the path of libcupti.so",
				dlerror());
		return library;
	}
	library = dl_iterate_phdr(match_object, &loaded) ? open_library(loaded.path)
							 : open_matching(driver_major);
	if (!library)
		failure__set(
			failure, GPU_STATE_NO_CUPTI,
			"no libcupti matches this process; install the CUPTI of its CUDA version, "
			"or set LOCKSTEP_CUPTI to the path of libcupti.so");
	return library;
}

static bool resolve(void *library, struct cupti *cupti, struct failure *failure)
{
	const char *missing = NULL;

#define RESOLVE(name)                                                                              \
	cupti->name = dlsym(library, "cupti" #name);                                               \
	missing = cupti->name ? missing : "cupti" #name;
	CUPTI_FUNCTIONS(RESOLVE)
#undef RESOLVE
	return !missing ||
	       failure__set(failure, GPU_STATE_CUPTI_MISMATCH,
			    "this CUPTI lacks %s; set LOCKSTEP_CUPTI to one from CUDA 11.8 to 13",
			    missing);
}

static bool check_version(uint32_t version, int driver_major, struct failure *failure)
{
	/* Version 18 is both CUDA 11.8 and 12.0. */
	int major = version >= CUPTI_VERSION_13_0 ? 13 : version > CUPTI_VERSION_11_8 ? 12 : 11;

	if (version < CUPTI_VERSION_11_8 || version >= CUPTI_VERSION_14_0)
		return failure__set(failure, GPU_STATE_CUPTI_MISMATCH,
				    "CUPTI version %u has records of an unknown layout; set "
				    "LOCKSTEP_CUPTI to one from CUDA 11.8 to 13",
				    version);
	if (major > driver_major)
		return failure__set(
			failure, GPU_STATE_CUPTI_MISMATCH,
			"CUPTI is from CUDA %d and the driver supports CUDA %d; update the "
			"driver, or set LOCKSTEP_CUPTI to an older CUPTI",
			major, driver_major);
	return true;
}

uint32_t cupti__runtime_version(void)
{
	struct search runtime = { .prefix = "libcudart" };
	void *library = dl_iterate_phdr(match_object, &runtime)
				? dlopen(runtime.path, RTLD_NOW | RTLD_NOLOAD)
				: NULL;
	int (*get_version)(int *) = library ? dlsym(library, "cudaRuntimeGetVersion") : NULL;
	int version = 0;

	return get_version && !get_version(&version) ? version : 0;
}

bool cupti__load(struct cupti *cupti, struct failure *failure)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), *library;
	__typeof__(cuDriverGetVersion) *get_version =
		driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
	struct cupti found = { 0 };
	int driver_version = 0;

	/* Without a driver, some releases of CUPTI crash even in cuptiGetVersion. */
	if (!get_version || get_version(&driver_version))
		return failure__set(failure, GPU_STATE_NO_CUPTI,
				    "libcuda.so.1 is not loaded; load this library only through "
				    "CUDA_INJECTION64_PATH");
	library = open_cupti(driver_version / 1000, failure);
	if (!library || !resolve(library, &found, failure))
		return false;
	found.get_context = dlsym(driver, "cuCtxGetCurrent");
	found.driver = driver;
	found.driver_version = driver_version;
	found.GetVersion(&found.version);
	if (!check_version(found.version, driver_version / 1000, failure))
		return false;
	*cupti = found;
	return true;
}
