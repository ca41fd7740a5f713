import { useEffect, useState } from "preact/hooks";
import { get, type Schemas, useApi } from "../api";
import { ago, amount, count, duration, percent, plural, UNKNOWN } from "../format";
import { findingTitle } from "../job/findings";
import { matches, Search } from "../parts/controls";
import { Badge, Card, Coverage, Empty, Loaded, Meter, Name } from "../parts/states";
import { type Column, numeric, Table } from "../parts/table";
import { href, type Route } from "../route";

type Job = Schemas["FleetJob"];

const REFRESH_MS = 10_000;
const MEASURED_IMPORTS = 5;

const sum = <T,>(items: T[], value: (item: T) => number | null) =>
  items.reduce((total, item) => total + (value(item) ?? 0), 0);

function figuresOf({ ranks, steps, findings, coverage }: Schemas["Report"]): Partial<Job> {
  const gpus = ranks.filter((rank) => rank.gpu.span_us);
  const idle = gpus.length
    ? sum(gpus, (r) => r.gpu.idle_us) / sum(gpus, (r) => r.gpu.span_us)
    : null;
  const cost = Math.max(0, ...findings.map((finding) => (finding.cost?.percent ?? 0) / 100));
  return {
    idle,
    findings,
    step_ns: steps.median_us && steps.median_us * 1e3,
    wasted_gpus: idle && Math.max(idle, cost) * gpus.length,
    coverage: coverage.gpu_percent && coverage.gpu_percent / 100,
  };
}

/**
 * Imports have no always-on data. Their reports take a while, so their figures come later. They
 * keep their places, lest a row move under the pointer.
 */
function useImportFigures(jobs: Job[]): Job[] {
  const [figures, setFigures] = useState(new Map<string, Partial<Job>>());
  const next = jobs
    .filter((job) => job.imported && !job.measured)
    .slice(0, MEASURED_IMPORTS)
    .find((job) => !figures.has(job.name))?.name;
  useEffect(() => {
    if (next === undefined) return;
    void get("report", { job: next })
      .then(
        ({ data }) => figuresOf(data),
        () => ({}),
      )
      .then((found) => setFigures((known) => new Map(known).set(next, found)));
  }, [next]);
  return jobs.map((job) => ({ ...job, ...figures.get(job.name) }));
}

function Findings({ job }: { job: Job }) {
  const [first, ...others] = job.findings;
  if (!first) return <span class="muted">None</span>;
  return (
    <a href={href("job", { job: job.name })} title={first.summary}>
      <Badge tone="bad">{findingTitle(first)}</Badge> {others.length > 0 && `+${others.length}`}
    </a>
  );
}

function columns(nowNs: number, mostWasted: number): Column<Job>[] {
  const state = (job: Job) => (job.imported ? "imported" : `ended ${ago(job.end_ns, nowNs)}`);
  const wasted = (gpus?: number | null) =>
    gpus == null ? UNKNOWN : <Meter share={gpus / mostWasted}>{gpus.toFixed(1)}</Meter>;
  return [
    {
      title: "Job",
      kind: "wide",
      order: (job) => job.name,
      cell: (job) => (
        <a class="strong" href={href("job", { job: job.name })}>
          <Name text={job.name} />
        </a>
      ),
    },
    {
      title: "State",
      order: (job) => -job.end_ns,
      cell: (job) =>
        job.running ? <Badge tone="info">active</Badge> : <span class="muted">{state(job)}</span>,
    },
    {
      title: "Open findings",
      order: (job) => -job.findings.length,
      cell: (job) => <Findings job={job} />,
    },
    numeric(
      "Wasted GPUs",
      (job) => job.wasted_gpus,
      wasted,
      "GPU-hours lost each hour: idle, or the cost of a finding",
    ),
    numeric("Ranks", (job) => job.ranks || null, count),
    numeric("Step time", (job) => job.step_ns, duration),
    numeric("GPU idle", (job) => job.idle, percent),
    numeric(
      "Our overhead",
      (job) => job.overhead,
      (share) => percent(share, 2),
    ),
    numeric(
      "GPU traced",
      (job) => job.coverage,
      percent,
      "The share of the time that GPU figures rest on",
    ),
    numeric(
      "Losses",
      (job) => job.losses,
      (kinds) => (kinds ? plural(kinds, "kind") : <span class="muted">None</span>),
    ),
  ];
}

export function Tiles({ tiles }: { tiles: string[][] }) {
  return (
    <dl class="tiles">
      {tiles.map(([label, value]) => (
        <div class="card">
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function Jobs({
  fleet,
  notes,
  search,
}: {
  fleet: Schemas["Fleet"];
  notes: string[];
  search?: string;
}) {
  const jobs = useImportFigures(fleet.jobs);
  const active = jobs.filter((job) => job.running);
  const lossy = jobs.filter((job) => job.losses);
  const shown = jobs.filter((job) => matches(job.name, search));
  const mostWasted = jobs.reduce((most, job) => Math.max(most, job.wasted_gpus ?? 0), 0);
  if (!jobs.length)
    return (
      <Empty title="No jobs yet">
        Profile one with <code>lockstep run -- COMMAND</code>, or add traces with{" "}
        <code>lockstep import</code>. In a cluster, check that the <a href={href("nodes")}>nodes</a>{" "}
        report.
      </Empty>
    );
  return (
    <>
      {active.length > 0 && (
        <Tiles
          tiles={[
            ["Active jobs", count(active.length)],
            ["GPUs in use", count(sum(active, (job) => job.gpus))],
            ["GPUs wasted", amount(sum(active, (job) => job.wasted_gpus))],
            ["Open findings", count(sum(active, (job) => job.findings.length))],
          ]}
        />
      )}
      <Card
        title="Jobs"
        hint="Active ones first, then by wasted GPU time"
        tools={<Search label="Filter jobs" value={search} />}
      >
        <Table name="jobs" rows={shown} columns={columns(fleet.time_ns, mostWasted)} first={50} />
        {!shown.length && <Empty title="No job has that name">Clear the filter to see all.</Empty>}
      </Card>
      <Coverage
        losses={[...notes, ...lossy.map((job) => `Job ${job.name} lost data; its page says what`)]}
      >
        Each job's last {duration(fleet.period_ns)}, or all of an import. {UNKNOWN} means not
        measured; open the job for more.
      </Coverage>
    </>
  );
}

export function FleetView({ query }: Pick<Route, "query">) {
  const fleet = useApi("fleet", {}, REFRESH_MS);
  return (
    <Loaded from={fleet} what="the jobs">
      {(data) => <Jobs fleet={data} notes={fleet.notes} search={query.search} />}
    </Loaded>
  );
}
