// All that a view shows follows from the address: #/VIEW?NAME=VALUE&...
import { useEffect, useState } from "preact/hooks";

export type Query = Record<string, string | number | boolean | null | undefined>;
export interface Route {
  view: string;
  query: Record<string, string | undefined>;
}

/** Leaves out what is absent or false. */
export function encode(query: Query): string {
  const given = Object.entries(query).filter(([, v]) => v != null && v !== false && v !== "");
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

export function currentRoute(): Route {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash)!;
  return { view, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(view: string, query: Query = {}): string {
  return `#/${view}?${encode(query)}`.replace(/\?$/, "");
}

/** The address of this view with some parameters changed. */
export function changed(changes: Query): string {
  const { view, query } = currentRoute();
  return href(view, { ...query, ...changes });
}

export function go(address: string) {
  location.hash = address;
}

export function change(changes: Query) {
  go(changed(changes));
}

/** Like change(), for steps too small for the Back button. */
export function amend(changes: Query) {
  location.replace(changed(changes));
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const update = () => setHash(location.hash);
    if (location.hash !== hash) update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, [hash]);
  return currentRoute();
}

/** Rounds inwards, since the routes take every window that a range touches. */
export function period(startNs: number, endNs: number): Query {
  const from = Math.ceil(startNs / 1e6 + 0.01);
  const to = Math.max(Math.floor(endNs / 1e6 - 0.01), from + 1);
  return { from: (from / 1e3).toFixed(3), to: (to / 1e3).toFixed(3), capture: null };
}
