import { useApi } from "../api";
import { plural, rankList } from "../format";
import type { JobProps } from "../job/frame";
import { Switch } from "../parts/controls";
import { Card, Coverage, Loaded, Stack } from "../parts/states";

export function StacksView({ job, query }: JobProps) {
  const python = Boolean(query.python);
  const fetched = useApi("stacks", {
    job: job.name,
    capture: query.capture,
    format: "json",
    "python-only": python,
  });
  return (
    <Loaded from={fetched} what="the thread dump">
      {({ groups, capture }) => (
        <>
          <div class="row">
            <Coverage losses={fetched.notes}>
              {plural(groups.flatMap((group) => group.threads).length, "thread")} in dump {capture}.
              The rarest stack of a main thread comes first.
            </Coverage>
            <Switch name="python" label="Python only" on={python} />
          </div>
          {groups.map(({ state, ranks, threads, frames }) => (
            <Card
              title={`${plural(threads.length, "thread")}${ranks.length ? ` of rank ${rankList(ranks)}` : ""}, ${state}`}
              hint={`${threads[0].name} on ${threads[0].node}${threads.length > 1 ? " and others" : ""}`}
            >
              <Stack frames={frames} />
            </Card>
          ))}
        </>
      )}
    </Loaded>
  );
}
