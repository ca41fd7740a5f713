import { useEffect, useMemo } from "preact/hooks";
import { type Fetched, type Schemas, snapshot, useApi } from "../api";
import { count, duration, percent, plural, sentence, span } from "../format";
import { bounds, type JobProps, selection } from "../job/frame";
import { Choice, Field, matches, Search, Segments, Switch } from "../parts/controls";
import { Downloads, profileDownloads } from "../parts/downloads";
import { Card, Coverage, Empty, Legend, Loaded } from "../parts/states";
import { amend, change, changed, period, type Query } from "../route";
import { CallersAndCallees, Functions } from "./functions";
import { Graph, type Scale } from "./graph";
import { Tree } from "./tree";

type Flame = Schemas["Flame"];

const TYPES = { cpu: "CPU", offcpu: "Off-CPU", gpu: "GPU", launch: "Launches" };
const swatches = (labels: Record<string, string>) =>
  Object.entries(labels).map(([name, label]) => [label, `var(--flame-${name})`]);

/** As plain text, or between slashes as a regular expression. */
function matcher(search: string): (name: string) => boolean {
  try {
    const pattern = /^\/(.+)\/$/.exec(search)?.[1];
    const expression = pattern ? new RegExp(pattern, "i") : null;
    return (name) => expression?.test(name) ?? matches(name, search);
  } catch {
    return () => false;
  }
}

function baseName({ vs, ...query }: JobProps["query"]): string {
  return vs === "peers" ? "peers" : vs === "rank" ? `rank ${query["vs-rank"]}` : "the other period";
}

function versus({ query }: JobProps): Query {
  if (query.vs === "peers") return { "vs-peers": Boolean(query.rank) };
  if (query.vs === "rank") return { "vs-rank": query["vs-rank"] };
  return query.vs === "period" ? { "vs-from": query["vs-from"], "vs-to": query["vs-to"] } : {};
}

/** Starts a comparison with something that makes sense, for the user to adjust. */
function compare(vs: string, props: JobProps) {
  const { job, query } = props;
  const rank = query.rank ?? job.ranks.at(0);
  const changes: Query = { vs, "vs-rank": null, "vs-from": null, "vs-to": null };
  if (vs === "peers" || vs === "rank") changes.rank = rank;
  if (vs === "rank") changes["vs-rank"] = job.ranks.find((other) => other !== Number(rank));
  if (vs === "period") {
    const [from, to] = bounds(job, selection(props));
    const start = from > job.start_ns ? from : (from + to) / 2;
    const before = period(start - (to - start), start);
    Object.assign(changes, period(start, to), { "vs-from": before.from, "vs-to": before.to });
  }
  change(changes);
}

function Moment({ label, name, value }: { label: string; name: string; value?: string }) {
  const date = new Date(Number(value) * 1e3);
  const local = isNaN(+date)
    ? ""
    : new Date(+date - date.getTimezoneOffset() * 60e3).toISOString().slice(0, 19);
  return (
    <label class="inline">
      {label}
      <input
        key={local}
        type="datetime-local"
        step={1}
        defaultValue={local}
        onBlur={({ currentTarget: { value } }) =>
          value &&
          +new Date(value) !== +new Date(local) &&
          change({ [name]: +new Date(value) / 1e3 })
        }
        onKeyDown={(event) => event.key === "Enter" && event.currentTarget.blur()}
      />
    </label>
  );
}

function Comparison(props: JobProps) {
  const { job, query } = props;
  const ranks =
    job.ranks.length > 1
      ? [
          ["peers", "its peers"],
          ["rank", "another rank"],
        ]
      : [];
  const periods = selection(props).capture ? [] : [["period", "another period"]];
  if (snapshot())
    return query.rank ? <a href={changed({ rank: null, vs: null })}>Show all ranks</a> : null;
  return (
    <>
      {job.ranks.length > 0 && (
        <Field
          label="Rank"
          value={query.rank}
          placeholder="all"
          set={(rank) => change({ rank, ...(!rank && query.vs !== "period" && { vs: null }) })}
        />
      )}
      <Choice
        label="Compare with"
        value={query.vs ?? ""}
        choices={[["", "nothing"], ...ranks, ...periods]}
        set={(vs) => compare(vs, props)}
      />
      {query.vs === "rank" && (
        <Field
          label="Other rank"
          value={query["vs-rank"]}
          set={(rank) => change({ "vs-rank": rank })}
        />
      )}
      {query.vs === "period" && <Moment label="from" name="vs-from" value={query["vs-from"]} />}
      {query.vs === "period" && <Moment label="to" name="vs-to" value={query["vs-to"]} />}
      <Switch name="merge-lines" label="Merge lines" on={Boolean(query["merge-lines"])} />
    </>
  );
}

function Trust({ flame, notes, scale }: { flame: Flame; notes: string[]; scale: Scale }) {
  const { subject, base, folded, peers } = flame;
  const limits = [
    subject.truncated && `${percent(subject.truncated)} of the stacks did not reach their root`,
    folded &&
      `${percent(folded / scale.totals[0])} lies in frames too small to send; choose one rank or a shorter time`,
    base && !base.total && `there is nothing of ${scale.base} to compare with`,
  ];
  return (
    <Coverage losses={[...notes, ...limits.filter((limit) => typeof limit === "string")]}>
      {scale.format(scale.totals[0])}
      {subject.end_ns > 0 && `, ${span(subject.start_ns, subject.end_ns)}`}
      {subject.coverage !== null &&
        subject.coverage < 0.995 &&
        `, estimated from ${percent(subject.coverage)} of the time`}
      {base &&
        `, against ${scale.format(scale.totals[1])} of ${peers ? plural(peers, "peer") : scale.base}`}
      .
    </Coverage>
  );
}

function Profile({
  flame,
  fetched,
  query,
}: { flame: Flame; fetched: Fetched<Flame> } & Pick<JobProps, "query">) {
  const { python, search, zoom } = query;
  const base = flame.base?.total ? baseName(query) : undefined;
  const whole = useMemo(() => Tree.from(flame), [flame]);
  const tree = useMemo(() => (python ? whole.pythonOnly() : whole), [whole, python]);
  const found = useMemo(
    () => (search ? tree.search(tree.names.map(matcher(search))) : undefined),
    [tree, search],
  );
  const scale = useMemo((): Scale => {
    const format =
      flame.unit === "ns" ? duration : (value: number) => `${count(value)} ${flame.unit}`;
    return { totals: [whole.total[0][0], whole.total[1][0]], base, format };
  }, [flame, whole, base]);
  const focus = zoom ? Math.max(tree.keys().indexOf(parseInt(zoom, 36)), 0) : 0;

  // A finding's function may sleep rather than run, so its link leaves the type open.
  const elsewhere = query.type === "auto" && !fetched.loading && !found?.value;
  useEffect(() => {
    if (query.type === "auto" && !fetched.loading) amend({ type: elsewhere ? "offcpu" : "cpu" });
  }, [query.type, fetched.loading, elsewhere]);

  if (!scale.totals[0])
    return (
      <section class="card">
        <Empty title="This profile is empty">
          {sentence(
            fetched.notes.find((note) => note.includes(" is empty: ")) ?? "Nothing was recorded",
          )}
          . Choose another type, or other data.
        </Empty>
        <Trust flame={flame} notes={fetched.notes} scale={scale} />
      </section>
    );
  const legend = base
    ? swatches({ more: `Larger share than ${base}`, same: "Same", less: "Smaller" })
    : swatches({ python: "Python", native: "Native", kernel: "Linux", mark: "GPU work and marks" });
  const tools = (
    <>
      {found && <b role="status">{percent(found.value / scale.totals[0])} matches</b>}
      {focus > 0 && !query.function && (
        <a href={changed({ function: tree.names[tree.name[focus]] })}>Callers and callees</a>
      )}
      {(focus > 0 || query.function) && (
        <a href={changed({ zoom: null, function: null })}>Show the whole graph</a>
      )}
      <Legend items={legend} />
    </>
  );
  return (
    <>
      <Card
        title={`${query.rank ? `Rank ${query.rank}` : "All ranks"}${base ? ` against ${base}` : ""}`}
        tools={tools}
      >
        {query.function ? (
          <CallersAndCallees tree={tree} scale={scale} name={query.function} />
        ) : (
          <Graph
            label="Flame graph"
            tree={tree}
            scale={scale}
            focus={focus}
            found={found}
            pick={(node) => change({ zoom: node > 0 && tree.keys()[node].toString(36) })}
          />
        )}
      </Card>
      <Trust flame={flame} notes={fetched.notes} scale={{ ...scale, base: baseName(query) }} />
      <Functions tree={tree} scale={scale} found={found} />
    </>
  );
}

export function FlameView(props: JobProps) {
  const { job, query } = props;
  const usual = job.samples || query.type ? "cpu" : "gpu";
  const type = query.type && query.type !== "auto" ? query.type : usual;
  const asked = {
    ...selection(props),
    type,
    rank: query.rank,
    by: query["merge-lines"] && "function",
  };
  const fetched = useApi("flame", { ...asked, ...versus(props), "group-unnamed": true });
  return (
    <>
      <div class="row">
        <Segments name="type" value={type} choices={TYPES} also={{ zoom: null }} />
        <Comparison {...props} />
        <Switch
          name="python"
          label="Python only"
          on={Boolean(query.python)}
          also={{ zoom: null }}
        />
        <span class="grow" />
        <Search label="Search frames" value={query.search} />
        {!snapshot() && (
          <Downloads
            stem={`${job.name}-${type}`}
            items={profileDownloads({ ...asked, "python-only": Boolean(query.python) })}
          />
        )}
      </div>
      <Loaded from={fetched} what="the profile">
        {(flame) => <Profile flame={flame} fetched={fetched} query={query} />}
      </Loaded>
    </>
  );
}
