import { type Schemas, useApi } from "../api";
import { moment, UNKNOWN } from "../format";
import { Card, Coverage, Empty, Loaded, Name } from "../parts/states";
import { type Column, Table } from "../parts/table";
import { changed, href, type Route } from "../route";
import { CaptureForm } from "./form";
import { CaptureStatus, State } from "./status";

interface Row {
  id: string;
  job?: string;
  state: string;
  startNs: number;
  dump: boolean;
  /** Whether there are statuses of its nodes, and whether there is data. */
  followed: boolean;
  stored: boolean;
}

/** The captures that the collector followed, and those of the job that it only has the data of. */
function rowsOf(captures: Schemas["Capture"][], job?: Schemas["Job"]): Row[] {
  const followed = captures
    .filter(({ jobs, request }) => !job || jobs.includes(job.name) || request?.job === job.name)
    .map(({ id, state, opened, jobs, request }) => ({
      id,
      state,
      job: job?.name ?? jobs.at(0) ?? request?.job,
      startNs: Date.parse(opened) * 1e6,
      dump: request?.type === "stacks",
      followed: true,
      stored: jobs.length > 0,
    }));
  const others = (job?.captures ?? [])
    .filter(({ id }) => !followed.some((row) => row.id === id))
    .map(({ id, complete, start_ns, dump }) => ({
      id,
      dump,
      job: job?.name,
      state: complete ? "done" : "partial",
      startNs: start_ns,
      followed: false,
      stored: true,
    }));
  return [...followed, ...others].sort((a, b) => b.startNs - a.startNs);
}

const COLUMNS: Column<Row>[] = [
  {
    title: "Capture",
    kind: "wide",
    cell: ({ id, followed }) =>
      followed ? (
        <a href={changed({ id })}>
          <Name text={id} />
        </a>
      ) : (
        <Name text={id} />
      ),
  },
  {
    title: "Job",
    kind: "wide",
    order: (row) => row.job,
    cell: (row) => <Name text={row.job ?? UNKNOWN} />,
  },
  { title: "Started", order: (row) => row.startNs, cell: (row) => moment(row.startNs) },
  { title: "State", order: (row) => row.state, cell: (row) => <State state={row.state} /> },
  {
    title: "View",
    cell: ({ id, job, dump, stored }) =>
      stored && (
        <a href={href(dump ? "stacks" : "timeline", { job, capture: id })}>
          {dump ? "Thread dump" : "Timeline"}
        </a>
      ),
  },
];

export function CapturesView({ job, query }: { job?: Schemas["Job"] } & Pick<Route, "query">) {
  const fetched = useApi("captures", {}, 2000);
  const nodes = useApi("nodes", {}, 5000).data ?? [];
  const running = new Set(
    nodes.flatMap((node) => (node.state === "alive" ? Object.keys(node.jobs) : [])),
  );
  const list = ({ captures }: Schemas["Captures"]) => {
    const rows = rowsOf(captures, job);
    const missed = captures
      .filter(({ id }) => rows.some((row) => row.id === id))
      .flatMap(({ id, missed }) => missed.map((miss) => `In ${id}, ${miss.message}`));
    return (
      <>
        <Card title="Captures">
          {rows.length ? (
            <Table name="captures" rows={rows} columns={COLUMNS} first={20} />
          ) : (
            <Empty title="No captures yet">Start one above while the job runs.</Empty>
          )}
        </Card>
        <Coverage losses={missed}>
          The latest 100 requests{job && ", and all that is stored of this job"}.
        </Coverage>
      </>
    );
  };
  return (
    <div class="stack">
      <CaptureForm job={job?.name} running={[...running].sort()} />
      {query.id && <CaptureStatus key={query.id} id={query.id} job={job?.name} />}
      <Loaded from={fetched} what="the captures">
        {list}
      </Loaded>
    </div>
  );
}
