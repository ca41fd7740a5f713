#include "common/metrics.h"

#include <dirent.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/version.h"

void metrics__family(struct metrics *metrics, const char *name, const char *help)
{
	const char *suffix = strrchr(name, '_');
	bool counter = suffix && !strcmp(suffix, "_total");

	metrics->name = name;
	fprintf(metrics->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
		counter ? "counter" : "gauge");
}

static void write_label(FILE *out, const char *name, const char *value)
{
	fprintf(out, "%s=\"", name);
	for (; *value; value++) {
		if (strchr("\\\"\n", *value))
			fputc('\\', out);
		fputc(*value == '\n' ? 'n' : *value, out);
	}
	fputc('"', out);
}

void metrics__add(struct metrics *metrics, const char *const *labels, double value)
{
	fputs(metrics->name, metrics->out);
	for (size_t i = 0; labels && labels[i]; i += 2) {
		fputc(i ? ',' : '{', metrics->out);
		write_label(metrics->out, labels[i], labels[i + 1]);
	}
	fprintf(metrics->out, "%s %.15g\n", labels ? "}" : "", value);
}

void metrics__single(struct metrics *metrics, const char *name, const char *help, double value)
{
	metrics__family(metrics, name, help);
	metrics__add(metrics, NULL, value);
}

static double resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	const char *second = NULL;
	char line[128];

	if (!file)
		return 0;
	if (fgets(line, sizeof(line), file))
		second = strchr(line, ' ');
	fclose(file);
	return second ? strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) : 0;
}

static int open_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = -1; /* the folder's own */

	if (!folder)
		return 0;
	for (const struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count;
}

void metrics__process(struct metrics *metrics)
{
	struct timespec cpu = { 0 };

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
	metrics__family(metrics, "lockstep_build_info", "The release of this program.");
	metrics__add(metrics, LABELS("version", LOCKSTEP_VERSION), 1);
	metrics__single(metrics, "process_cpu_seconds_total", "CPU time of this program.",
			(double)cpu.tv_sec + (double)cpu.tv_nsec / NS_PER_S);
	metrics__single(metrics, "process_resident_memory_bytes", "Its resident memory.",
			resident_bytes());
	metrics__single(metrics, "process_open_fds", "Its open descriptors.", open_descriptors());
}
