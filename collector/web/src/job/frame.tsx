// What a job's views share: its heading, its tabs, and the choice of data.
import { type Schemas, snapshot, useApi } from "../api";
import { CapturesView } from "../captures/captures";
import { StacksView } from "../captures/stacks";
import { FlameView } from "../flame/flame";
import { duration, percent, plural, span } from "../format";
import { Choice } from "../parts/controls";
import { Empty, Loaded, Name } from "../parts/states";
import { change, href, period, type Query, type Route } from "../route";
import { TimelineView } from "../timeline/timeline";
import { Overview } from "./overview";

type Job = Schemas["Job"];

export interface JobProps {
  job: Job;
  query: Route["query"];
}

const TABS = { job: "Overview", flame: "Flame graphs", timeline: "Timeline", captures: "Captures" };
const RECENT = { "5m": 300e9, "15m": 900e9, "1h": 3600e9, "6h": 21600e9, "24h": 86400e9 };
/** A longer job opens on its last hour, as all of it would be slow to read. */
const DEFAULT_NS = RECENT["1h"];

export const timelines = (job: Job) => job.captures.filter((capture) => !capture.dump);

/** The parameters that choose the job's data: a time range, or a capture. */
export function selection({ job, query }: JobProps): Query {
  const { from, to } = query;
  const capture = query.capture ?? (job.samples || from || to ? null : timelines(job).at(-1)?.id);
  if (snapshot()) return { job: job.name, capture: query.capture };
  if (capture) return { job: job.name, capture };
  if (from || to || job.end_ns - job.start_ns <= DEFAULT_NS) return { job: job.name, from, to };
  return { job: job.name, from: Math.floor((job.end_ns - DEFAULT_NS) / 1e9) };
}

/** The selection's ends in nanoseconds. */
export function bounds(job: Job, { from, to }: Query): [number, number] {
  return [
    Math.max(Number(from) * 1e9 || 0, job.start_ns),
    Math.min(Number(to) * 1e9 || Infinity, job.end_ns),
  ];
}

function SourceChoice(props: JobProps) {
  const { job } = props;
  const chosen = selection(props);
  const options = new Map<string, Query>();
  if (job.samples || !timelines(job).length) {
    options.set("Whole job", { from: Math.floor(job.start_ns / 1e9) });
    for (const [label, ns] of Object.entries(RECENT))
      if (ns < job.end_ns - job.start_ns)
        options.set(`Last ${label}`, { from: period(job.end_ns - ns, 0).from });
  }
  for (const { id } of timelines(job).reverse()) options.set(`Capture ${id}`, { capture: id });
  const whole = !chosen.to && !(Number(chosen.from) * 1e9 > job.start_ns);
  const current = chosen.capture
    ? `Capture ${chosen.capture}`
    : whole
      ? "Whole job"
      : span(...bounds(job, chosen));
  return (
    <Choice
      label="Data"
      value={current}
      choices={[...new Set([current, ...options.keys()])].map((label) => [label, label])}
      set={(label) =>
        change({ from: null, to: null, capture: null, zoom: null, ...options.get(label) })
      }
    />
  );
}

function Body({ view, ...props }: JobProps & { view: string }) {
  if (view === "job") return <Overview {...props} />;
  if (view === "flame") return <FlameView {...props} />;
  if (view === "timeline") return <TimelineView {...props} />;
  if (view === "captures") return <CapturesView {...props} />;
  if (view === "stacks") return <StacksView {...props} />;
  return <Empty title="There is no such page">Choose one of the tabs above.</Empty>;
}

export function JobFrame({ view, query }: Route) {
  // A capture that has just ended is not yet in the copy that we have.
  const fetched = useApi("job", { job: query.job }, view === "captures" ? 2000 : 0);
  const { from, to, capture } = query;
  const tabs = Object.entries(TABS).slice(0, snapshot() ? 2 : undefined);
  return (
    <Loaded from={fetched} what="the job">
      {(job) => (
        <>
          <div class="heading">
            <h1>
              <Name text={job.name} />
            </h1>
            <span class="muted">
              {job.ranks.length > 0 && `${plural(job.ranks.length, "rank")} on `}
              {plural(job.nodes.length, "node")} · {duration(job.end_ns - job.start_ns)}
              {job.overhead && ` · our overhead ${percent(job.overhead.percent / 100, 2)}`}
            </span>
          </div>
          <div class="tabs">
            <nav aria-label="Job">
              {tabs.map(([tab, title]) => (
                <a
                  href={href(tab, {
                    job: job.name,
                    from,
                    to,
                    capture: view === "stacks" ? null : capture,
                  })}
                  aria-current={tab === (view === "stacks" ? "captures" : view) && "page"}
                >
                  {title}
                </a>
              ))}
            </nav>
            {!snapshot() && (view === "job" || view === "flame") && (
              <SourceChoice job={job} query={query} />
            )}
          </div>
          <Body view={view} job={job} query={query} />
        </>
      )}
    </Loaded>
  );
}
