import type { Schemas } from "../api";
import { amount, bytes, count, micros, percent, UNKNOWN } from "../format";
import { Card, Empty, Meter, Name } from "../parts/states";
import { type Column, numeric, Table } from "../parts/table";
import { href, type Query } from "../route";

export function Kernels({ kernels, selected }: { kernels: Schemas["Kernel"][]; selected: Query }) {
  const share = (value?: number | null) => (
    <Meter share={(value ?? 0) / 100}>{percent(value && value / 100)}</Meter>
  );
  const columns: Column<Schemas["Kernel"]>[] = [
    {
      title: "Kernel",
      kind: "wide",
      order: (kernel) => kernel.name,
      cell: ({ name }) => (
        <a
          class="code"
          href={href("flame", { ...selected, type: "gpu", search: name.slice(0, 200) })}
        >
          <Name text={name} />
        </a>
      ),
    },
    {
      title: "Launched from",
      kind: "wide",
      cell: (kernel) => (
        <span class="code">
          <Name text={kernel.launched_from.at(0)?.text ?? UNKNOWN} />
        </span>
      ),
    },
    numeric("Share", (kernel) => kernel.percent, share),
    numeric("Total", (kernel) => kernel.total_us, micros),
    numeric("Runs", (kernel) => kernel.count, count),
    numeric("Mean", (kernel) => kernel.mean_us, micros),
  ];
  return (
    <Card title="Kernels">
      {kernels.length ? (
        <Table name="kernels" rows={kernels} columns={columns} />
      ) : (
        <Empty title="No kernels were timed">
          If the job uses a GPU, take a capture, or run <code>lockstep mode sampled</code>. Both
          need the library in the job.
        </Empty>
      )}
    </Card>
  );
}

const COLLECTIVE_COLUMNS: Column<Schemas["Collective"]>[] = [
  {
    title: "Operation",
    order: (row) => row.operation,
    cell: (row) => <Name text={row.operation} />,
  },
  {
    title: "Communicator",
    kind: "wide",
    cell: (row) => (
      <span class="code">
        <Name text={row.communicator || UNKNOWN} />
      </span>
    ),
  },
  numeric("Ranks", (row) => row.size || null, count),
  numeric("Calls", (row) => row.calls, count),
  numeric("Data", (row) => row.bytes, bytes),
  numeric("Time", (row) => row.time_us, micros),
  numeric("Bus GB/s", (row) => row.bus_gb_s, amount),
  numeric("Waiting", (row) => row.wait_us, micros, "For the last rank to arrive"),
  {
    title: "Most often last",
    cell: ({ last: [top], matched }) =>
      top ? `Rank ${top.rank} (${count(top.count)} of ${count(matched)})` : UNKNOWN,
  },
];

export function Collectives({ collectives }: { collectives: Schemas["Collective"][] }) {
  return (
    <Card title="Collectives">
      {collectives.length ? (
        <Table name="collectives" rows={collectives} columns={COLLECTIVE_COLUMNS} />
      ) : (
        <Empty title="No collectives were seen">
          Calls of NCCL and Gloo appear here. Try a longer time range.
        </Empty>
      )}
    </Card>
  );
}
