import { type Schemas, snapshot } from "../api";
import { duration, percent, UNKNOWN } from "../format";
import { Card, Legend, Name } from "../parts/states";
import { type Column, numeric, Table } from "../parts/table";
import { href, type Query } from "../route";

interface Split {
  rank: number | null;
  node: string | null;
  stepNs: number | null;
  /** Compute, communication, copies and idle. */
  shares: (number | null)[];
}

const COLOURS = ["blue", "orange", "green", "idle"].map((name) => `var(--${name})`);
const ON_GPU = ["Compute", "Communication", "Copies", "Idle"];
const ON_HOST = ["Working", "Waiting for peers", "Waiting for the GPU", "Other waits"];

function ofSeries(rank: Schemas["RankShares"], timed: boolean): Split {
  const host = [rank.host_work, rank.peer_wait, rank.device_wait];
  const rest =
    rank.host_work == null
      ? null
      : host.reduce((left: number, share) => Math.max(left - (share ?? 0), 0), 1);
  const shares = timed ? [rank.compute, rank.communication, rank.copy, rank.idle] : [...host, rest];
  return { rank: rank.rank, node: rank.node, stepNs: rank.step_ns, shares };
}

/** Time in which streams overlap counts as compute, so the shares add up. */
function ofReport({ rank, node, steps, gpu }: Schemas["RankReport"]): Split {
  const exposed = (gpu.communication_us ?? 0) - (gpu.overlap_us ?? 0);
  const copies = Math.max((gpu.busy_us ?? 0) - (gpu.compute_us ?? 0) - exposed, 0);
  const shares = [gpu.compute_us, exposed, copies, gpu.idle_us].map((us) =>
    gpu.span_us ? (us ?? 0) / gpu.span_us : null,
  );
  return { rank, node, stepNs: steps.median_us && steps.median_us * 1e3, shares };
}

function Bar({ shares }: Split) {
  return (
    <span class="split" aria-hidden="true">
      {shares.map((share, i) => (
        <i style={{ flexGrow: 100 * (share ?? 0), background: COLOURS[i] }} />
      ))}
    </span>
  );
}

export function RankSplit({
  series,
  report,
  selected,
}: {
  series?: Schemas["Series"];
  report?: Schemas["Report"];
  selected: Query;
}) {
  const timed = !series || series.ranks.some((rank) => rank.compute !== null);
  const rows =
    series?.ranks.map((rank) => ofSeries(rank, timed)) ?? report?.ranks.map(ofReport) ?? [];
  const parts = timed ? ON_GPU : ON_HOST;
  const waiting = ({ shares }: Split) => (shares[1] ?? 2) + (timed ? 0 : (shares[2] ?? 0));
  const rankCell = ({ rank }: Split) =>
    rank === null || snapshot() ? (
      (rank ?? UNKNOWN)
    ) : (
      <a href={href("flame", { ...selected, rank, vs: rows.length > 1 && "peers" })}>Rank {rank}</a>
    );
  const columns: Column<Split>[] = [
    { title: "Rank", order: (row) => row.rank, cell: rankCell },
    { title: "Node", order: (row) => row.node, cell: (row) => <Name text={row.node ?? UNKNOWN} /> },
    { title: "", kind: "wide", cell: Bar },
    ...parts.map((part, i) => numeric(part, (row: Split) => row.shares[i], percent)),
    numeric("Step time", (row) => row.stepNs, duration),
  ];
  if (!rows.length) return null;
  return (
    <Card
      title={timed ? "Each rank's GPU time" : "Each rank's training thread"}
      hint="Those that wait least come first"
      tools={<Legend items={parts.map((part, i) => [part, COLOURS[i]])} />}
    >
      <Table
        name="ranks"
        rows={rows.sort((a, b) => waiting(a) - waiting(b))}
        columns={columns}
        first={8}
      />
    </Card>
  );
}
