// Files are fetched rather than linked, because a link cannot carry the token.
import { useRef, useState } from "preact/hooks";
import { request } from "../api";
import { sentence } from "../format";
import type { Query } from "../route";
import { recall, remember } from "../storage";

export interface Download {
  label: string;
  suffix: string;
  path: string;
  query: Query;
}

const PERFETTO = "https://ui.perfetto.dev";
const PERFETTO_PATIENCE_MS = 60_000;

export function profileDownloads(query: Query): Download[] {
  return [
    ["pprof", "pprof", ".pb.gz"],
    ["Collapsed stacks", "collapsed", ".collapsed"],
    ["SVG flame graph", "svg", ".svg"],
    ["Python pstats", "pstats", ".prof"],
    ["Text", "text", ".txt"],
    ["Kernel durations", "kernels-json", ".kernels.json"],
  ].map(([label, format, suffix]) => ({
    label,
    suffix,
    path: "profile",
    query: { ...query, format },
  }));
}

export function reportDownloads(query: Query): Download[] {
  return [
    { label: "Report as one page", suffix: ".html", path: "report/html", query },
    {
      label: "Report as text",
      suffix: ".report.txt",
      path: "report",
      query: { ...query, format: "text" },
    },
    { label: "Report as JSON", suffix: ".report.json", path: "report", query },
  ];
}

export function captureDownloads(query: Query): Download[] {
  return [
    { label: "Chrome trace", suffix: ".json.gz", path: "trace", query: { ...query, gzip: true } },
    {
      label: "Perfetto trace",
      suffix: ".pftrace",
      path: "trace",
      query: { ...query, format: "perfetto" },
    },
    ...reportDownloads(query),
    ...profileDownloads(query),
  ];
}

async function save(stem: string, { path, query, suffix }: Download) {
  const content = await (await request(path, query)).blob();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.download = stem.replace(/[^\w-]+/g, "_").slice(0, 100) + suffix;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Runs one long action at a time, and has its failure to show. */
export function useAction() {
  const [state, setState] = useState({ busy: false, error: "" });
  const run = (action: () => Promise<unknown>) => {
    setState({ busy: true, error: "" });
    action().then(
      () => setState({ busy: false, error: "" }),
      (error: Error) => setState({ busy: false, error: sentence(error.message) }),
    );
  };
  const failure = state.error && (
    <span role="alert" class="problem">
      {state.error}
    </span>
  );
  return { busy: state.busy, run, failure };
}

export function Downloads({ stem, items }: { stem: string; items: Download[] }) {
  const menu = useRef<HTMLDetailsElement>(null);
  const { busy, run, failure } = useAction();
  const close = () => menu.current?.removeAttribute("open");
  const choose = (item: Download) => {
    close();
    run(() => save(stem, item));
  };
  return (
    <>
      {failure}
      <details class="menu" ref={menu} onKeyDown={(event) => event.key === "Escape" && close()}>
        <summary>{busy ? "Preparing…" : "Download"}</summary>
        <div>
          {items.map((item) => (
            <button onClick={() => choose(item)}>
              {item.label} <span class="muted">{item.suffix}</span>
            </button>
          ))}
        </div>
      </details>
    </>
  );
}

/** Perfetto answers PING once it has loaded. */
function answered(viewer: Window, origin: string): Promise<void> {
  const deadline = Date.now() + PERFETTO_PATIENCE_MS;
  const listening = new AbortController();
  return new Promise<void>((resolve, reject) => {
    const timer = setInterval(() => {
      if (!viewer.closed && Date.now() < deadline) viewer.postMessage("PING", origin);
      else reject(new Error(`${origin} did not answer. Download the trace and open it there.`));
    }, 100);
    listening.signal.onabort = () => clearInterval(timer);
    const hear = (event: MessageEvent) =>
      event.source === viewer && event.data === "PONG" && resolve();
    addEventListener("message", hear, { signal: listening.signal });
  }).finally(() => listening.abort());
}

/** The trace goes from this tab to the other, and to no server. */
async function openInPerfetto(address: string, title: string, query: Query) {
  const { origin, protocol } = new URL(address);
  if (!/^https?:$/.test(protocol)) throw new Error("Perfetto's address must start with http.");
  const viewer = open(address);
  if (!viewer) throw new Error("Allow pop-ups for this page, or download the trace.");
  const buffer = await (await request("trace", { ...query, format: "perfetto" })).arrayBuffer();
  await answered(viewer, origin);
  viewer.postMessage({ perfetto: { buffer, title } }, origin);
}

export function Perfetto({ title, query }: { title: string; query: Query }) {
  const [address, setAddress] = useState(recall("localStorage", "perfetto") ?? "");
  const { busy, run, failure } = useAction();
  const keep = (text: string) => {
    remember("localStorage", "perfetto", text);
    setAddress(text);
  };
  return (
    <>
      {failure}
      <span class="joined">
        <button
          disabled={busy}
          onClick={() => run(() => openInPerfetto(address || PERFETTO, title, query))}
        >
          Open in Perfetto
        </button>
        <details class="menu">
          <summary aria-label="Perfetto's settings" />
          <div>
            <label>
              Address of your own Perfetto
              <input
                type="url"
                value={address}
                placeholder={PERFETTO}
                onInput={(event) => keep(event.currentTarget.value)}
              />
            </label>
          </div>
        </details>
      </span>
    </>
  );
}
