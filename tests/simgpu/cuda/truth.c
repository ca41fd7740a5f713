/*
 * truth.c - the ground truth: one JSON object a line in $SIMGPU_LOG/PID.jsonl. It is written out
 * at every synchronisation and at exit.
 */
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <unistd.h>

#include "tests/simgpu/cuda/driver.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static FILE *file;

static void open_log(void)
{
	const char *folder = getenv("SIMGPU_LOG");
	char path[PATH_MAX];

	if (!folder || !*folder)
		return;
	snprintf(path, sizeof(path), "%s/%d.jsonl", folder, getpid());
	file = fopen(path, "ae");
	if (!file) {
		perror(path);
		abort();
	}
}

static bool begin_line(void)
{
	pthread_once(&once, open_log);
	if (!file)
		return false;
	flockfile(file);
	fputc('{', file);
	return true;
}

static void end_line(void)
{
	fputs("}\n", file);
	funlockfile(file);
}

static void put_string(const char *text)
{
	fputc('"', file);
	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (*c < ' ' || *c == '"' || *c == '\\')
			fprintf(file, "\\u%04x", *c);
		else
			fputc_unlocked(*c, file);
	}
	fputc('"', file);
}

static void put_shape(const struct work *work)
{
	static const char *const memories[] = { "Unknown", "Pageable", "Pinned", "Device" };
	const char *from = memories[work->source_kind], *to = memories[work->destination_kind];

	fputs(",\"name\":", file);
	if (work->copy_kind == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)
		put_string("Memcpy PtoP (Device -> Device)");
	else if (work->kind == WORK_COPY)
		fprintf(file, "\"Memcpy %cto%c (%s -> %s)\"", *from == 'D' ? 'D' : 'H',
			*to == 'D' ? 'D' : 'H', from, to);
	else
		put_string(work->kind == WORK_MEMSET ? "Memset (Device)" : work->name ?: "");
	fprintf(file, ",\"grid\":[%u,%u,%u],\"block\":[%u,%u,%u],\"shared\":%u,\"bytes\":%" PRIu64,
		work->grid[0], work->grid[1], work->grid[2], work->block[0], work->block[1],
		work->block[2], work->shared_bytes, work->bytes);
}

void truth__call(const struct call *call, const struct work *work, CUstream handle)
{
	if (!begin_line())
		return;
	fprintf(file,
		"\"kind\":\"call\",\"api\":\"%s\",\"correlation\":%u,\"tid\":%d,\"handle\":"
		"%" PRIuPTR ",\"start_ns\":%" PRIu64,
		call->name, call->correlation, gettid(), (uintptr_t)handle, call->start_ns);
	put_shape(work);
	end_line();
}

void truth__work(const struct work *work)
{
	static const char *const kinds[] = { "kernel", "copy", "memset" };

	if (!begin_line())
		return;
	fprintf(file,
		"\"kind\":\"%s\",\"correlation\":%u,\"device\":%u,\"context\":%u,\"stream\":%u,"
		"\"graph\":%u,\"registers\":%u,\"start_ns\":%" PRIu64 ",\"end_ns\":%" PRIu64,
		kinds[work->kind], work->correlation, work->device, work->context, work->stream,
		work->graph, work->registers, work->start_ns, work->end_ns);
	put_shape(work);
	end_line();
}

void simgpu_log(const char *format, ...)
{
	va_list arguments;

	if (!begin_line())
		return;
	va_start(arguments, format);
	vfprintf(file, format, arguments);
	va_end(arguments);
	end_line();
	fflush(file);
}

void truth__flush(void)
{
	pthread_once(&once, open_log);
	if (file)
		fflush(file);
}

void truth__forget(void)
{
	if (file) {
		__fpurge(file);
		fclose(file);
	}
	file = NULL;
	once = (pthread_once_t)PTHREAD_ONCE_INIT;
}
