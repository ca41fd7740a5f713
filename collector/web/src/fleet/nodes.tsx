import { type Schemas, useApi } from "../api";
import { ago, count, lossSentence, plural, UNKNOWN } from "../format";
import { matches, Search } from "../parts/controls";
import { Badge, Card, Coverage, Empty, Loaded, Name } from "../parts/states";
import { type Column, Table } from "../parts/table";
import { href, type Route } from "../route";
import { Tiles } from "./fleet";

type Node = Schemas["Node"];

const ABILITIES: Record<string, string> = {
  offcpu: "Waits",
  launch_windows: "Launch windows",
  fast_probes: "Fast probes",
  nvml: "NVML",
};
const TONES = { alive: "good", silent: "bad", stopped: undefined } as const;
const urgency = (node: Node) => (node.state === "silent" ? 2 : Math.min(node.losses.length, 1));

function Abilities({ node }: { node: Node }) {
  return (
    <span class="badges">
      {Object.entries({ GPU: node.gpu, ...node.abilities }).map(([name, has]) => {
        const label = ABILITIES[name] ?? name;
        return has ? (
          <Badge>{label}</Badge>
        ) : (
          <s class="badge absent" aria-label={`No ${label}`}>
            {label}
          </s>
        );
      })}
    </span>
  );
}

function Jobs({ node }: { node: Node }) {
  const [first, ...others] = Object.keys(node.jobs);
  if (first === undefined) return <span class="muted">None</span>;
  return (
    <span class="line" title={others.join("\n")}>
      <a href={href("job", { job: first })}>
        <Name text={first} />
      </a>
      {others.length > 0 && <span class="muted">+{others.length}</span>}
    </span>
  );
}

const columns: Column<Node>[] = [
  {
    title: "Node",
    order: (node) => node.node,
    cell: (node) => (
      <b>
        <Name text={node.node} />
      </b>
    ),
  },
  {
    title: "State",
    order: (node) => node.state,
    cell: (node) => <Badge tone={TONES[node.state]}>{node.state}</Badge>,
  },
  {
    title: "Heartbeat",
    order: (node) => node.seen,
    cell: (node) => ago(Date.parse(node.seen) * 1e6),
  },
  { title: "Release", order: (node) => node.release, cell: (node) => node.release || UNKNOWN },
  { title: "Abilities", cell: (node) => <Abilities node={node} /> },
  { title: "Jobs", kind: "wide", cell: (node) => <Jobs node={node} /> },
  {
    title: "Losses",
    kind: "wide",
    order: (node) => -node.losses.length,
    cell: ({ losses }) =>
      losses.length ? (
        <Name text={losses.map(lossSentence).join("; ")} />
      ) : (
        <span class="muted">None</span>
      ),
  },
];

export function NodesView({ query }: Pick<Route, "query">) {
  const fetched = useApi("nodes", {}, 5000);
  const list = (nodes: Node[]) => {
    const those = (test: (node: Node) => unknown) => count(nodes.filter(test).length);
    const shown = nodes.filter((node) => matches(node.node, query.search));
    const losses = nodes.flatMap((node) =>
      node.losses.map((loss) => `On ${node.node}, ${lossSentence(loss)}`),
    );
    if (!nodes.length)
      return (
        <Empty title="No node has sent a heartbeat">
          Start <code>lockstep-agent</code> with this collector's brokers, and check it with{" "}
          <code>lockstep doctor</code>.
        </Empty>
      );
    return (
      <>
        <Tiles
          tiles={[
            ["Alive", those((node) => node.state === "alive")],
            ["Silent", those((node) => node.state === "silent")],
            ["With GPUs", those((node) => node.gpu)],
            ["With losses", those((node) => node.losses.length)],
          ]}
        />
        <Card
          title="Nodes"
          hint="Silent ones first"
          tools={<Search label="Filter nodes" value={query.search} />}
        >
          <Table
            name="nodes"
            rows={shown.sort((a, b) => urgency(b) - urgency(a))}
            columns={columns}
            first={50}
          />
        </Card>
        <Coverage losses={losses}>
          {plural(nodes.length, "node")} heard within a day, and their losses of the last hour.
        </Coverage>
      </>
    );
  };
  return (
    <Loaded from={fetched} what="the nodes">
      {list}
    </Loaded>
  );
}
