import { useEffect, useState } from "preact/hooks";
import { type Schemas, submit, useApi } from "../api";
import { bytes, count, plural, rankList, sentence, UNKNOWN } from "../format";
import { captureDownloads, Downloads, useAction } from "../parts/downloads";
import { Badge, Card, Coverage, Loaded, Name } from "../parts/states";
import { type Column, numeric, Table } from "../parts/table";
import { href } from "../route";

type Node = Schemas["NodeStatus"];

export function State({ state }: { state: string }) {
  const bad = ["failed", "partial", "refused"].includes(state);
  return (
    <Badge tone={state === "done" ? "good" : bad ? "bad" : "info"}>
      {state.replaceAll("_", " ")}
    </Badge>
  );
}

function ranksOf({ processes = [] }: Node): string {
  const ranks = new Set(processes.flatMap(({ rank }) => (rank == null || rank < 0 ? [] : [rank])));
  return rankList([...ranks].sort((a, b) => a - b)) || UNKNOWN;
}

const COLUMNS: Column<Node>[] = [
  { title: "Node", order: (node) => node.node, cell: (node) => <Name text={node.node} /> },
  {
    title: "State",
    order: (node) => node.state,
    cell: (node) => <State state={node.paused ? "paused" : node.state} />,
  },
  { title: "Ranks", cell: ranksOf },
  {
    title: "Remark",
    kind: "wide",
    cell: (node) => (
      <Name text={node.reason ?? (node.waiting_for ? `Waiting for ${node.waiting_for}` : "")} />
    ),
  },
  numeric("Events", (node) => node.events, count),
  numeric("Size", (node) => node.bytes, bytes),
  {
    title: "Chunks stored",
    kind: "number",
    cell: (node) => `${node.stored_chunks} of ${count(node.chunks)}`,
  },
];

function Outcome({ capture, job }: { capture: Schemas["Capture"]; job?: string }) {
  const { id, state, nodes = [] } = capture;
  const { busy, run, failure } = useAction();
  const dump = capture.request?.type === "stacks";
  const jobs = state === "open" ? [] : capture.jobs.filter((name) => !job || name === job);
  const tools = (
    <>
      {failure}
      <span role="status">
        <State state={state} />
      </span>
      {state === "open" && (
        <button disabled={busy} onClick={() => run(() => submit({ type: "stop", id }))}>
          Stop
        </button>
      )}
      {jobs.map((name) => (
        <a
          class="button primary"
          title={name}
          href={href(dump ? "stacks" : "timeline", { job: name, capture: id })}
        >
          {dump ? "Open the thread dump" : "Open the timeline"}
        </a>
      ))}
      {jobs.length === 1 && !dump && (
        <Downloads
          stem={`${jobs[0]}-${id}`}
          items={captureDownloads({ job: jobs[0], capture: id })}
        />
      )}
    </>
  );
  return (
    <Card title={`Capture ${id}`} tools={tools}>
      {capture.reason && (
        <p class="problem">
          {sentence(capture.reason)}. Check the <a href={href("nodes")}>nodes</a>, and try again.
        </p>
      )}
      <Table name="answers" rows={nodes} columns={COLUMNS} first={16} />
      <Coverage losses={[...capture.missed.map((miss) => miss.message), ...capture.warnings]}>
        {nodes.filter((node) => node.state === "done" && node.stored).length} of{" "}
        {plural(nodes.length, "node")} delivered.
      </Coverage>
    </Card>
  );
}

/** Follows a capture closely while it is open. A partial one may still become whole. */
export function CaptureStatus({ id, job }: { id: string; job?: string }) {
  const [open, setOpen] = useState(true);
  const fetched = useApi("capture", { id, job }, open ? 400 : 5000);
  useEffect(() => setOpen((fetched.data?.state ?? "open") === "open"), [fetched.data]);
  return (
    <Loaded from={fetched} what="the capture">
      {(capture) => <Outcome capture={capture} job={job} />}
    </Loaded>
  );
}
