/* chrome_collectives.c - the args of a collective call and of its kernel, by Kineto's names. */
#include <inttypes.h>
#include <string.h>

#include "collector/export/chrome_writer.h"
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

static void write_peer(FILE *out, const char *operation, int32_t peer)
{
	const char *key = "root";

	if (collective__is_pairwise(operation))
		key = strcmp(operation, "Recv") ? "Dst Rank" : "Src Rank";
	if (peer >= 0)
		fprintf(out, ",\"%s\":%d", key, peer);
}

static void write_bandwidth(FILE *out, const char *kind, double bytes, uint64_t duration_ns)
{
	if (bytes > 0 && duration_ns)
		fprintf(out, ",\"%s bandwidth (GB/s)\":%.6g", kind, bytes / (double)duration_ns);
}

void chrome_writer__collective_args(struct chrome_writer *writer,
				    const struct timeline_collective *collective,
				    uint64_t duration_ns)
{
	const struct collective_detail detail = collective_detail__read(collective->detail);
	const struct collective_volume volume =
		collective__volume(collective->operation, detail.size, (double)collective->bytes);
	FILE *out = writer->out;

	chrome_writer__text_arg(writer, "Collective name", kineto_name(collective->operation));
	chrome_writer__text_arg(writer, "backend", detail.backend);
	chrome_writer__text_arg(writer, "Process Group Name", detail.communicator);
	if (collective->sequence >= 0)
		fprintf(out, ",\"Seq\":%" PRId64, collective->sequence);
	else if (!collective__is_pairwise(collective->operation))
		fputs(",\"sequence unknown\":true", out);
	if (detail.size)
		fprintf(out, ",\"Group size\":%u,\"Group rank\":%d", detail.size, detail.rank);
	write_peer(out, collective->operation, detail.peer);
	chrome_writer__text_arg(writer, "algorithm", detail.algorithm);
	if (!detail.element_bytes)
		return;
	fprintf(out, ",\"bytes\":%" PRIu64, collective->bytes);
	chrome_writer__text_arg(writer, "dtype", detail.type);
	if (volume.bytes > 0)
		fprintf(out, ",\"In msg nelems\":%.0f,\"Out msg nelems\":%.0f",
			volume.in_bytes / detail.element_bytes,
			volume.out_bytes / detail.element_bytes);
	write_bandwidth(out, "algorithm", volume.bytes, duration_ns);
	write_bandwidth(out, "bus", volume.bus_bytes, duration_ns);
}
