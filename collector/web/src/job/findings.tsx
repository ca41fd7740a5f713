import { type Schemas, snapshot } from "../api";
import { rankList, sentence, span, wholePercent } from "../format";
import { Badge } from "../parts/states";
import { href, period, type Query } from "../route";

type Finding = Schemas["Finding"];

const SLACK_NS = 1e9;
const KINDS: Record<string, string> = { gpu_idle: "GPU idle" };
/** The profile in which each cause shows. The flame graph tries both CPU types for the others. */
const TYPES: Record<string, string> = {
  slow_gpu: "gpu",
  data_loader: "offcpu",
  cpu_contention: "offcpu",
  cpu_throttling: "offcpu",
};

export function findingTitle({ kind, ranks }: Finding): string {
  const title = KINDS[kind] ?? sentence(kind.replaceAll("_", " "));
  return ranks.length
    ? `${title}: rank${ranks.length > 1 ? "s" : ""} ${rankList(ranks, 2)}`
    : title;
}

/** A capture's report also has the findings of the always-on data around it. */
function dataOf({ start_ns, end_ns }: Finding, report: Schemas["Report"], selected: Query): Query {
  const inCapture =
    report.capture && start_ns >= report.start_ns - SLACK_NS && end_ns <= report.end_ns + SLACK_NS;
  const keep = snapshot() || inCapture || report.source === "import" || end_ns <= start_ns;
  return keep ? selected : { ...selected, ...period(start_ns, end_ns) };
}

function Actions({ finding, selected }: { finding: Finding; selected: Query }) {
  const { where, ranks, kind, cause, capture, dump } = finding;
  const { job } = selected;
  const culprit = kind === "gpu_idle" ? undefined : ranks.at(0);
  const target = (cause === "slow_gpu" ? null : where?.function) ?? where?.kernel;
  const flame = href("flame", {
    ...selected,
    type: TYPES[cause] ?? (target && target === where?.kernel ? "gpu" : target && "auto"),
    rank: culprit,
    vs: culprit === undefined ? null : "peers",
    python: Boolean(where?.function),
    search: target,
  });
  // A timeline opens on the first ranks, which in a large job would not include the culprit.
  const beside = culprit !== undefined && culprit > 7 && `0-6,${culprit}`;
  const compare =
    culprit === undefined ? "Open the flame graph" : `Compare rank ${culprit} with its peers`;
  return (
    <div class="row">
      <a class="button primary" href={flame}>
        {target ? `Show the ${target === where?.kernel ? "kernel" : "function"}` : compare}
      </a>
      {!snapshot() && capture && (
        <a class="button" href={href("timeline", { job, capture, ranks: beside })}>
          Open its capture
        </a>
      )}
      {!snapshot() && dump && (
        <a class="button" href={href("stacks", { job, capture: dump })}>
          Open its thread dump
        </a>
      )}
    </div>
  );
}

export function Findings({ report, selected }: { report: Schemas["Report"]; selected: Query }) {
  const healthy = report.verdict.state === "healthy";
  if (!report.findings.length)
    return (
      <section class={`card finding ${healthy ? "good" : "unsure"}`} aria-label="Findings">
        <p>
          <Badge tone={healthy ? "good" : undefined}>
            {healthy ? "Healthy" : "Too little evidence"}
          </Badge>{" "}
          {sentence(report.verdict.reason)}
        </p>
      </section>
    );
  return (
    <section class="stack" aria-label="Findings">
      {report.findings.map((finding) => (
        <article class={`card finding ${finding.open === false ? "unsure" : ""}`}>
          <div class="row">
            <Badge tone="bad">{findingTitle(finding)}</Badge>
            {finding.cost && <b>Costs {wholePercent(finding.cost.percent)} of the job's time</b>}
            <span class="muted grow">
              {span(finding.start_ns, finding.end_ns)}
              {finding.closed && ` · ${finding.closed.replaceAll("_", " ")}`}
            </span>
            <Actions finding={finding} selected={dataOf(finding, report, selected)} />
          </div>
          <p class="summary">{sentence(finding.summary)}</p>
          <ul class="muted">
            {finding.evidence.map((text) => (
              <li>{sentence(text)}</li>
            ))}
          </ul>
        </article>
      ))}
    </section>
  );
}
