/* collectives.c - a collective's arguments by Kineto's names, and its links across ranks. */
#include <errno.h>

#include "collector/analysis/collectives.h"
#include "collector/export/trace/writer.h"
#include "common/collective.h"
#include "common/macros.h"

static const char *kineto_name(const char *operation)
{
	static const char *const names[][2] = {
		{ "AllReduce", "allreduce" },
		{ "AllGather", "all_gather" },
		{ "ReduceScatter", "reduce_scatter" },
		{ "AlltoAll", "all_to_all" },
		{ "Broadcast", "broadcast" },
		{ "Reduce", "reduce" },
		{ "Gather", "gather" },
		{ "Scatter", "scatter" },
		{ "Barrier", "barrier" },
		{ "Send", "send" },
		{ "Recv", "recv" },
		{ "SendRecv", "coalesced" },
		{ "Group", "coalesced" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcmp(operation, names[i][0]))
			return names[i][1];
	return operation;
}

static void write_peer(struct trace_writer *writer, const char *operation, int32_t peer)
{
	const char *key = "root";

	if (collective__is_pairwise(operation))
		key = strcmp(operation, "Recv") ? "Dst Rank" : "Src Rank";
	if (peer >= 0)
		trace_writer__signed(writer, key, peer);
}

static uint64_t count_elements(double bytes, uint32_t element_bytes)
{
	return (uint64_t)MIN(bytes / element_bytes + 0.5, 0x1p63);
}

static void write_volume(struct trace_writer *writer, const struct timeline_collective *collective,
			 const struct collective_detail *detail, uint64_t duration_ns)
{
	const struct collective_volume volume =
		collective__volume(collective->operation, detail->size, (double)collective->bytes);

	trace_writer__unsigned(writer, "bytes", collective->bytes);
	trace_writer__text(writer, "dtype", detail->type);
	if (volume.bytes <= 0)
		return;
	trace_writer__unsigned(writer, "In msg nelems",
			       count_elements(volume.in_bytes, detail->element_bytes));
	trace_writer__unsigned(writer, "Out msg nelems",
			       count_elements(volume.out_bytes, detail->element_bytes));
	if (duration_ns)
		trace_writer__real(writer, "algorithm bandwidth (GB/s)",
				   volume.bytes / (double)duration_ns);
	if (duration_ns && volume.bus_bytes > 0)
		trace_writer__real(writer, "bus bandwidth (GB/s)",
				   volume.bus_bytes / (double)duration_ns);
}

void trace_writer__collective(struct trace_writer *writer,
			      const struct timeline_collective *collective, uint64_t duration_ns)
{
	const struct collective_detail *detail =
		collective_details__get(&writer->collectives, collective->detail);

	if (!detail) {
		writer->err = -ENOMEM;
		return;
	}
	trace_writer__text(writer, "Collective name", kineto_name(collective->operation));
	trace_writer__text(writer, "backend", detail->backend);
	trace_writer__text(writer, "Process Group Name", detail->communicator);
	if (collective->sequence >= 0)
		trace_writer__signed(writer, "Seq", collective->sequence);
	else if (!collective__is_pairwise(collective->operation))
		trace_writer__json(writer, "sequence unknown", SLICE("true"));
	if (detail->size) {
		trace_writer__unsigned(writer, "Group size", detail->size);
		trace_writer__signed(writer, "Group rank", detail->rank);
	}
	write_peer(writer, collective->operation, detail->peer);
	trace_writer__text(writer, "algorithm", detail->algorithm);
	if (detail->element_bytes)
		write_volume(writer, collective, detail, duration_ns);
}

/* The arrow passes through the ranks in the order that they arrived. */
void trace_writer__link(struct trace_writer *writer, const struct trace_item *item)
{
	const struct matching *matching = writer->timeline->matching;
	const struct arrival *arrival =
		matching__find(matching, item->clock, item->batch, item->event);
	const struct meeting *meeting =
		arrival ? &matching->meetings.items[arrival->meeting] : NULL;
	struct trace_flow flow = { "same_collective", "same_collective", .phase = 't' };

	if (!meeting)
		return;
	trace_writer__unsigned(writer, "collective id", arrival->meeting + 1ULL);
	if (writer->timeline->rank >= 0)
		return;
	flow.id = writer->timeline->flows + arrival->meeting + 1;
	if (arrival == meeting->arrivals)
		flow.phase = 's';
	else if (arrival == &meeting->arrivals[meeting->count - 1])
		flow.phase = 'f';
	trace_writer__flow(writer, flow);
}
