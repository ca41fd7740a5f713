// Replies come from the collector, or in a report from the file itself.
import { useEffect, useState } from "preact/hooks";
import { encode, type Query } from "./route";
import type { components } from "./schema";
import { recall, remember } from "./storage";

export type Schemas = components["schemas"];

interface Replies {
  capture: Schemas["Capture"];
  captures: Schemas["Captures"];
  flame: Schemas["Flame"];
  fleet: Schemas["Fleet"];
  job: Schemas["Job"];
  nodes: Schemas["Node"][];
  report: Schemas["Report"];
  series: Schemas["Series"];
  stacks: Schemas["ThreadDump"];
  timeline: Schemas["Timeline"];
}

interface Snapshot {
  made_ns: number;
  replies: { path: string; parameters: Query; notes: string[]; body: unknown }[];
}

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

let embedded: Snapshot | null | undefined;

/** The data of a report file, or null on a collector's page. */
export function snapshot(): Snapshot | null {
  if (embedded === undefined)
    embedded = JSON.parse(document.getElementById("snapshot")?.textContent ?? "null") as Snapshot;
  return embedded;
}

export const TOKEN_NEEDED = "lockstep-token-needed";
export const token = () => recall("sessionStorage", "token");
export const setToken = (value: string | null) => remember("sessionStorage", "token", value);

export async function request(path: string, query: Query, init: RequestInit = {}) {
  const headers = new Headers(init.headers);
  if (token()) headers.set("Authorization", `Bearer ${token()}`);
  const response = await fetch(`api/v1/${path}?${encode(query)}`, { ...init, headers }).catch(
    () => {
      throw new ApiError(0, "The collector does not answer. Check that it is running.");
    },
  );
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event(TOKEN_NEEDED));
  const body = (await response.json().catch(() => null)) as Schemas["Error"] | null;
  throw new ApiError(response.status, body?.error ?? `The server answered ${response.status}.`);
}

export async function submit(body: Schemas["Request"]) {
  const response = await request(
    "captures",
    {},
    { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } },
  );
  return (await response.json()) as Schemas["Receipt"];
}

/** The browser joins repeated headers with ", ", and the collector encodes a note's own commas. */
function notesOf(response: Response): string[] {
  const decode = (note: string) =>
    new URLSearchParams(`note=${note.replace(/[&+]/g, encodeURIComponent)}`).get("note")!;
  return response.headers.get("Lockstep-Note")?.split(", ").map(decode) ?? [];
}

export async function get<P extends keyof Replies>(path: P, query: Query, signal?: AbortSignal) {
  const file = snapshot();
  if (!file) {
    const response = await request(path, query, { signal });
    return { data: (await response.json()) as Replies[P], notes: notesOf(response) };
  }
  const key = ({ type, rank }: Query) => encode({ type, rank });
  const reply = file.replies.find(
    (one) => one.path === `/api/v1/${path}` && key(one.parameters) === key(query),
  );
  if (!reply) throw new ApiError(404, "This report does not hold that. Open the job's live page.");
  return { data: reply.body as Replies[P], notes: reply.notes };
}

export interface Fetched<T> {
  /** While `loading`, that of the previous query. */
  data?: T;
  notes: string[];
  error?: Error;
  loading: boolean;
  reload: () => void;
}

/** With `refreshMs`, asks again that long after each reply, unless the tab is hidden. */
export function useApi<P extends keyof Replies>(
  path: P,
  query: Query,
  refreshMs = 0,
): Fetched<Replies[P]> {
  type State = Pick<Fetched<Replies[P]>, "data" | "notes" | "error"> & { key?: string };
  const key = encode(query);
  const [state, setState] = useState<State>({ notes: [] });
  const [round, setRound] = useState(0);
  const reload = () => setRound((previous) => previous + 1);

  useEffect(() => {
    const abort = new AbortController();
    get(path, Object.fromEntries(new URLSearchParams(key)), abort.signal).then(
      (reply) => abort.signal.aborted || setState({ ...reply, key }),
      (error: Error) =>
        abort.signal.aborted ||
        setState((old) => (old.key === key ? { ...old, error } : { notes: [], error, key })),
    );
    return () => abort.abort();
  }, [path, key, round]);

  useEffect(() => {
    if (!refreshMs || state.key !== key || snapshot()) return;
    const timer = setInterval(() => {
      if (document.hidden) return;
      clearInterval(timer);
      reload();
    }, refreshMs);
    return () => clearInterval(timer);
  }, [state, key, refreshMs]);

  const loading = state.key !== key;
  return { ...state, error: loading ? undefined : state.error, loading, reload };
}
