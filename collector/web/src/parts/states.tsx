// What every view is made of, and shows while it has nothing else.
import type { ComponentChildren } from "preact";
import type { Fetched } from "../api";
import { plural, sentence } from "../format";

interface Titled {
  title: string;
  children?: ComponentChildren;
}

export function Card({
  title,
  hint,
  tools,
  children,
}: Titled & { hint?: string; tools?: ComponentChildren }) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span class="muted grow">{hint}</span>
        {tools}
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: Titled) {
  return (
    <div class="empty">
      <h3>{title}</h3>
      <p>{children}</p>
    </div>
  );
}

export function Loaded<T>(props: {
  from: Fetched<T>;
  what: string;
  children: (data: T) => ComponentChildren;
}) {
  const { data, error, loading, reload } = props.from;
  return (
    <div class="stack" aria-busy={loading}>
      {error && (
        <div role="alert" class="problem">
          <span class="grow">
            Cannot load {props.what}. {sentence(error.message)}
          </span>
          <button onClick={reload}>Try again</button>
        </div>
      )}
      {data !== undefined && props.children(data)}
      {data === undefined && loading && (
        <div role="status" class="empty">
          <span class="spinner" />
          <p>Loading {props.what}. A shorter time range loads sooner.</p>
        </div>
      )}
    </div>
  );
}

/** How far the figures beside it can be trusted. */
export function Coverage({ children, losses }: { children: ComponentChildren; losses: string[] }) {
  const distinct = [...new Set(losses)];
  return (
    <aside class="coverage" aria-label="Coverage and losses">
      <span>
        <b>Coverage</b> {children}
      </span>
      {distinct.length ? (
        <details>
          <summary>{plural(distinct.length, "note")} on losses and limits</summary>
          <ul>
            {distinct.map((note) => (
              <li>{sentence(note)}</li>
            ))}
          </ul>
        </details>
      ) : (
        <span>No losses reported.</span>
      )}
    </aside>
  );
}

export function Badge({
  tone,
  children,
}: {
  tone?: "good" | "bad" | "info";
  children: ComponentChildren;
}) {
  return <span class={`badge ${tone ?? ""}`}>{children}</span>;
}

/** A workload's name on one line, cut to fit. Its direction marks cannot reach its neighbours. */
export function Name({ text }: { text: string }) {
  return (
    <bdi class="name" title={text}>
      {text}
    </bdi>
  );
}

export function Meter({ share, children }: { share: number; children: ComponentChildren }) {
  return (
    <span class="meter">
      {children}
      <span>
        <i style={{ width: `${100 * Math.min(share || 0, 1)}%` }} />
      </span>
    </span>
  );
}

/** Each item is a label and a CSS colour. */
export function Legend({ items }: { items: string[][] }) {
  return (
    <span class="legend">
      {items.map(([label, background]) => (
        <span>
          <i style={{ background }} />
          {label}
        </span>
      ))}
    </span>
  );
}

/** Frames come root first, and are shown innermost first. */
export function Stack({ frames }: { frames: string[] }) {
  return (
    <ol class="frames">
      {frames
        .map((frame) => (
          <li class={/:\d+\)$/.test(frame) ? "python" : ""}>
            <Name text={frame} />
          </li>
        ))
        .reverse()}
    </ol>
  );
}
