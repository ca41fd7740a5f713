/* tracks.c - the processes and tracks of a trace, with their ids, names and order. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <xxhash.h>

#include "collector/export/trace/writer.h"
#include "common/macros.h"

/* Above every tid that Linux gives out. */
#define FIRST_SPARE_TID 5000000
#define LANES_IN_ORDER 16

PRINTF(2)
static char *format_name(struct trace_writer *writer, const char *format, ...)
{
	va_list args;
	char *name;

	va_start(args, format);
	if (vasprintf(&name, format, args) < 0) {
		writer->err = -ENOMEM;
		name = NULL;
	}
	va_end(args);
	return name;
}

static char *name_process(struct trace_writer *writer, const struct timeline_process *process,
			  const char *what)
{
	char rank[48] = "";

	if (process->rank >= 0)
		snprintf(rank, sizeof(rank), "rank %d%s: ", process->rank,
			 process->helper ? " helper" : "");
	return format_name(writer, "%s%s (pid %u on %s%s%s)", rank, what, process->pid,
			   process->node, process->pod[0] ? ", pod " : "", process->pod);
}

static void describe(struct trace_writer *writer, struct trace_track process, const char *label)
{
	if (process.name)
		writer->format->process(&writer->file, &process, label);
	free(process.name);
}

void trace_writer__describe_processes(struct trace_writer *writer)
{
	uint64_t order = 0;

	table__each(struct timeline_process, process, &writer->timeline->processes) {
		char label[32], *name;

		name = name_process(writer, process, process->name);
		describe(writer, (struct trace_track){ process->trace_pid, .order = order++, name },
			 "CPU");
		for (size_t i = 0; i < process->devices.count; i++) {
			const struct timeline_device *device = process->devices.items[i];

			snprintf(label, sizeof(label), "GPU %u", device->index);
			name = name_process(writer, process, label);
			describe(writer,
				 (struct trace_track){ device->trace_pid, .order = order++, name },
				 label);
		}
	}
}

/* Returns whether the track is new, so that the caller has to call set_up(). */
static bool get_track(struct trace_writer *writer, const void *owner, uint64_t part,
		      struct track **out)
{
	uint64_t key[] = { (uintptr_t)owner, part };

	*out = table__get(&writer->tracks, key, sizeof(key));
	if (*out)
		return !(*out)->shown.number;
	*out = &writer->lost;
	writer->err = -ENOMEM;
	return false;
}

/* Viewers give tid 0 meanings of their own, so it gets a spare one too. */
static void set_up(struct trace_writer *writer, struct track *track, int32_t rank, uint64_t tid,
		   struct trace_track shown)
{
	track->rank = rank;
	track->shown = shown;
	track->shown.number = table__number(track) + 1;
	track->shown.tid = tid && tid < FIRST_SPARE_TID ? (uint32_t)tid
							: FIRST_SPARE_TID + writer->spare_tids++;
}

struct track *trace_writer__track(struct trace_writer *writer, const struct timeline_thread *thread,
				  enum track_kind kind)
{
	static const char *const suffixes[] = {
		[TRACK_STEPS] = " steps",
		[TRACK_ACTIONS] = " actions",
		[TRACK_CALLS] = "",
		[TRACK_SAMPLES] = " CPU samples",
		[TRACK_WAITS] = " waits",
		[TRACK_PAUSES] = " capture",
		[TRACK_GPU_WINDOWS] = " capture",
	};
	struct trace_track shown = {
		.pid = thread->process->trace_pid,
		.order = ((uint64_t)thread->tid * TRACK_KINDS + kind) * LANES_IN_ORDER,
	};
	struct track *track;

	if (!get_track(writer, thread, kind, &track))
		return track;
	if (thread->tid)
		shown.name = format_name(writer, "thread %u (%s)%s", thread->tid, thread->name,
					 suffixes[kind]);
	else
		shown.name = format_name(writer, "process%s", suffixes[kind]);
	set_up(writer, track, thread->process->rank, kind == TRACK_CALLS ? thread->tid : 0, shown);
	track->nests = kind == TRACK_SAMPLES;
	return track;
}

struct track *trace_writer__stream(struct trace_writer *writer,
				   const struct timeline_device *device, uint64_t stream)
{
	struct trace_track shown = { .pid = device->trace_pid, .order = stream * LANES_IN_ORDER };
	struct track *track;

	if (!get_track(writer, device, stream, &track))
		return track;
	if (stream == STREAM_MEMORY || stream == STREAM_DEVICE_SYNCS)
		shown.name = format_name(writer, "%s",
					 stream == STREAM_MEMORY ? "memory" : "synchronisations");
	else if (stream / STREAM_SYNC_OFFSET == 1)
		shown.name = format_name(writer, "stream %" PRIu64 " synchronisations",
					 stream % STREAM_SYNC_OFFSET);
	else
		shown.name = format_name(writer, "stream %" PRIu64, stream);
	set_up(writer, track, device->process->rank, stream, shown);
	return track;
}

struct track *trace_writer__named_track(struct trace_writer *writer,
					const struct timeline_process *process, const char *name)
{
	struct trace_track shown = { .pid = process->trace_pid };
	struct track *track;

	if (!get_track(writer, process, name ? XXH3_64bits(name, strlen(name)) : 0, &track))
		return track;
	shown.name = name ? format_name(writer, "%s", name) : NULL;
	set_up(writer, track, process->rank, 0, shown);
	if (!name) {
		track->shown.tid = 0;
		track->described = true;
	}
	return track;
}

struct track *trace_writer__lane(struct trace_writer *writer, struct track *track, uint32_t lane)
{
	struct trace_track shown = track->shown;
	struct track *beside = track;

	if (!lane || !get_track(writer, track, lane, &beside))
		return beside;
	shown.order += MIN(lane, LANES_IN_ORDER - 1);
	shown.name = format_name(writer, "%s", track->shown.name);
	set_up(writer, beside, track->rank, 0, shown);
	return beside;
}
