import { snapshot, useApi } from "../api";
import { lossSentence, sentence } from "../format";
import { Downloads, reportDownloads } from "../parts/downloads";
import { Card, Coverage, Empty, Loaded } from "../parts/states";
import { changed, type Query } from "../route";
import { Findings } from "./findings";
import { type JobProps, selection } from "./frame";
import { HeatMapCard } from "./heat_map";
import { RankSplit } from "./rank_split";
import { StepChart, StepLegend, stepsByNumber, stepsByTime } from "./step_chart";
import { Collectives, Kernels } from "./tables";

const TABLE_ROWS = 200;

function Steps({ steps, query }: { steps: ReturnType<typeof stepsByTime>; query: Query }) {
  const hint = steps.byTime && !snapshot() ? "Drag to select a time range" : "";
  const reset = query.to && <a href={changed({ from: null, to: null })}>Reset the range</a>;
  return (
    <Card
      title="Step time"
      hint={hint}
      tools={
        <>
          {reset}
          <StepLegend />
        </>
      }
    >
      {steps.data[2].some((value) => value != null) ? (
        <StepChart steps={steps} />
      ) : (
        <Empty title="No steps were seen">
          Call <code>lockstep.step()</code> once per iteration, or choose a longer time range.
        </Empty>
      )}
    </Card>
  );
}

function Charts({ selected, query }: { selected: Query } & Pick<JobProps, "query">) {
  const ranks = { "first-rank": query["first-rank"], "last-rank": query["last-rank"] };
  return (
    <Loaded from={useApi("series", { ...selected, ...ranks })} what="the charts">
      {(series) => (
        <>
          <Steps steps={stepsByTime(series)} query={query} />
          <HeatMapCard series={series} selected={selected} query={query} />
          <RankSplit series={series} selected={selected} />
        </>
      )}
    </Loaded>
  );
}

export function Overview(props: JobProps) {
  const { job, query } = props;
  const selected = selection(props);
  const asked = { ...selected, "always-on": !selected.capture };
  const report = useApi("report", { ...asked, top: TABLE_ROWS });
  return (
    <>
      <Loaded from={report} what="the findings">
        {(data) => (
          <>
            <Findings report={data} selected={selected} />
            <div class="row">
              <Coverage losses={[...data.losses.map(lossSentence), ...data.notes]}>
                {sentence(data.coverage.text)}
              </Coverage>
              {!snapshot() && <Downloads stem={job.name} items={reportDownloads(asked)} />}
            </div>
            {selected.capture && <Steps steps={stepsByNumber(data)} query={query} />}
            {selected.capture && <RankSplit report={data} selected={selected} />}
          </>
        )}
      </Loaded>
      {!selected.capture && <Charts selected={selected} query={query} />}
      {report.data && <Kernels kernels={report.data.kernels} selected={selected} />}
      {report.data && <Collectives collectives={report.data.collectives} />}
    </>
  );
}
