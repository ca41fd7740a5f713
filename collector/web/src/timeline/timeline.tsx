import { useEffect, useMemo, useState } from "preact/hooks";
import { type Schemas, useApi } from "../api";
import { bytes, count, duration, lossSentence, plural } from "../format";
import { type JobProps, timelines } from "../job/frame";
import { Choice, Field, Search, Switch } from "../parts/controls";
import { captureDownloads, Downloads, Perfetto } from "../parts/downloads";
import { Card, Coverage, Empty, Legend, Loaded, Stack } from "../parts/states";
import { change, changed, href } from "../route";
import { findSlice, layOut, type Slice } from "./layout";
import { CATEGORIES } from "./paint";
import { Tracks } from "./tracks";

type Timeline = Schemas["Timeline"];

const LEGEND = Object.entries({
  step: "Step",
  kernel: "Kernel",
  collective: "Collective",
  copy: "Copy",
}).map(([category, label]) => [label, `var(--${CATEGORIES[category]})`]);

function Details({ slice, timeline }: { slice: Slice; timeline: Timeline }) {
  const frames = timeline.stacks[slice.stack].map((text) => timeline.texts[text]);
  const { kind, rank } = slice.row.track;
  const facts = [
    rank !== null && `Rank ${rank}`,
    slice.row.label,
    `at ${duration(slice.start)}`,
    `for ${duration(slice.end - slice.start)}`,
    slice.bytes && bytes(slice.bytes),
  ];
  return (
    <Card title="Event" hint={facts.filter(Boolean).join(" · ")}>
      <p class="code">
        <b>{slice.name}</b>
      </p>
      {frames.length > 0 && <h3>{kind === "stream" ? "Launched from" : "Stack"}</h3>}
      <Stack frames={frames} />
      {!frames.length && kind === "stream" && (
        <p class="muted">
          This launch has no stack. Capture again with “A stack for every launch”.
        </p>
      )}
    </Card>
  );
}

function lossesOf({ summary, merged }: Timeline, hidden: number): string[] {
  return [
    ...summary.warnings,
    ...summary.broken_invariants.map((breach) => breach.message),
    ...summary.losses.map((loss) =>
      lossSentence({ ...loss, count: loss.count ?? loss.at_least ?? 0, text: loss.description }),
    ),
    ...(merged
      ? [`${plural(merged, "short event")} are drawn as bars of busy time; zoom in to see each`]
      : []),
    ...(hidden
      ? [`${plural(hidden, "event")} are nested too deeply to draw; open the trace in Perfetto`]
      : []),
  ];
}

function Capture({ timeline, query }: { timeline: Timeline } & Pick<JobProps, "query">) {
  const layout = useMemo(() => layOut(timeline), [timeline]);
  const chosen = useMemo(() => findSlice(layout, query.slice), [layout, query.slice]);
  const shown = new Set(timeline.tracks.flatMap(({ rank }) => rank ?? [])).size;
  const { absent_ranks: absent, partial } = timeline.summary;
  const tools = (
    <>
      {query.end && <a href={changed({ start: null, end: null })}>Show all</a>}
      <Legend items={LEGEND} />
    </>
  );
  return (
    <>
      <Card
        title="Timeline"
        hint="Ctrl and the wheel, W and S, or a drag on the ruler zoom. Click an event for its stack."
        tools={tools}
      >
        {layout.rows.length ? (
          <Tracks
            timeline={timeline}
            layout={layout}
            range={[Number(query.start) || 0, Number(query.end) || timeline.length_ns]}
            search={query.search}
            chosen={chosen}
          />
        ) : (
          <Empty title="Nothing to draw">Choose other ranks, or turn on “Host threads”.</Empty>
        )}
      </Card>
      <Coverage losses={lossesOf(timeline, layout.hidden)}>
        {duration(timeline.length_ns)}
        {timeline.ranks.length > 0 &&
          `, ${shown} of ${plural(timeline.ranks.length, "rank")} shown`}
        {absent.length > 0 && `, ${count(absent.length)} not captured`}.
        {partial && " Part of the capture has not arrived."}
      </Coverage>
      <div aria-live="polite">{chosen && <Details slice={chosen} timeline={timeline} />}</div>
    </>
  );
}

/** A small capture comes whole. Only a large one is asked for again after a zoom. */
function Viewer({ job, capture, query }: JobProps & { capture: string }) {
  const [large, setLarge] = useState(false);
  const [start, end] = [Number(query.start), Number(query.end)];
  const margin = Math.round((end - start) / 2);
  const fetched = useApi("timeline", {
    job: job.name,
    capture,
    ranks: query.ranks,
    host: query.host,
    "python-only": query.python,
    "group-unnamed": true,
    ...(large && margin > 0 && { "from-ns": start - margin, "to-ns": end + margin }),
  });
  useEffect(() => setLarge((known) => known || Boolean(fetched.data?.merged)), [fetched.data]);
  return (
    <Loaded from={fetched} what="the timeline">
      {(timeline) => <Capture timeline={timeline} query={query} />}
    </Loaded>
  );
}

export function TimelineView({ job, query }: JobProps) {
  const known = timelines(job)
    .map(({ id }) => id)
    .reverse();
  const capture = query.capture ?? known.at(0);
  if (!capture)
    return (
      <Empty title="This job has no capture">
        <a href={href("captures", { job: job.name })}>Start one</a> while it runs, or use{" "}
        <code>lockstep run --capture</code>.
      </Empty>
    );
  const target = { job: job.name, capture };
  return (
    <>
      <div class="row">
        <Choice
          label="Capture"
          value={capture}
          choices={[...new Set([...known, capture])].map((id) => [id, id])}
          set={(id) => change({ capture: id, start: null, end: null, slice: null })}
        />
        <Field
          label="Ranks"
          value={query.ranks}
          placeholder="0-7"
          set={(ranks) => change({ ranks, slice: null })}
        />
        <Switch name="host" label="Host threads" on={Boolean(query.host)} also={{ slice: null }} />
        <Switch name="python" label="Python only" on={Boolean(query.python)} />
        <span class="grow" />
        <Search label="Search events" value={query.search} />
        <Perfetto title={`${job.name} ${capture}`} query={target} />
        <Downloads stem={`${job.name}-${capture}`} items={captureDownloads(target)} />
      </div>
      <Viewer key={capture} job={job} capture={capture} query={query} />
    </>
  );
}
