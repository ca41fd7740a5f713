import { useState } from "preact/hooks";
import { type Schemas, submit } from "../api";
import { useAction } from "../parts/downloads";
import { Card } from "../parts/states";
import { change } from "../route";

const LENGTHS = {
  duration: ["For a time", "2s"],
  steps: ["For some steps", "3"],
  ago: ["What just happened", "30s"],
  until_stopped: ["Until stopped", ""],
};
const MAX_RANKS = 16384;

function parseRanks(text: string): number[] {
  return text.split(",").flatMap((part) => {
    const [, first, last = first] = /^\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?$/.exec(part) ?? [];
    const length = Number(last) - Number(first) + 1;
    if (!(length > 0 && length <= MAX_RANKS))
      throw new Error(`Write ranks like 0,4-7, not '${part}'.`);
    return Array.from({ length }, (_, i) => Number(first) + i);
  });
}

function toRequest(form: HTMLFormElement, dump: boolean): Schemas["Request"] {
  const data = new FormData(form);
  const text = (name: string) => (data.get(name) as string | null) ?? "";
  const [length, amount, ranks] = ["length", "amount", "ranks"].map((name) => text(name).trim());
  const target = { job: text("job"), ...(ranks && { ranks: parseRanks(ranks) }) };
  if (dump) return { ...target, type: "stacks" };
  return {
    ...target,
    [length]: length === "until_stopped" || (isNaN(Number(amount)) ? amount : Number(amount)),
    with_stack: data.has("with_stack"),
    record_shapes: data.has("record_shapes"),
  };
}

export function CaptureForm({ job, running }: { job?: string; running: string[] }) {
  const [length, setLength] = useState<keyof typeof LENGTHS>("duration");
  const { busy, run, failure } = useAction();
  const send = (event: SubmitEvent) => {
    event.preventDefault();
    const dump = event.submitter?.dataset.dump !== undefined;
    run(async () => {
      const request = toRequest(event.target as HTMLFormElement, dump);
      change({ id: (await submit({ ...request, ...(job && { job }) })).id });
    });
  };
  return (
    <Card title="New capture" hint="A timeline of a running job, recorded on all its nodes at once">
      <form class="fields" onSubmit={send}>
        {!job && (
          <label>
            Job
            <select name="job" required>
              {running.map((name) => (
                <option key={name} value={name}>
                  {name}
                </option>
              ))}
              {!running.length && <option value="">No job is running</option>}
            </select>
          </label>
        )}
        <label>
          Ranks
          <input name="ranks" placeholder="all, or 0,4-7" />
        </label>
        <label>
          Record
          <select
            name="length"
            value={length}
            onChange={(event) => setLength(event.currentTarget.value as typeof length)}
          >
            {Object.entries(LENGTHS).map(([value, [label]]) => (
              <option value={value}>{label}</option>
            ))}
          </select>
        </label>
        {length !== "until_stopped" && (
          <label key={length}>
            {length === "steps" ? "Steps" : "Length"}
            <input class="short" name="amount" required defaultValue={LENGTHS[length][1]} />
          </label>
        )}
        <label class="inline">
          <input type="checkbox" name="with_stack" /> A stack for every launch
        </label>
        <label class="inline" title="The job needs lockstep's Python package">
          <input type="checkbox" name="record_shapes" /> Operators and shapes
        </label>
        <span class="grow" />
        <button class="primary" disabled={busy}>
          Start capture
        </button>
        <button data-dump disabled={busy}>
          Dump threads
        </button>
      </form>
      {failure}
    </Card>
  );
}
