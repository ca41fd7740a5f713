import type { Schemas } from "./api";

export const UNKNOWN = "–";
type Maybe = number | null | undefined;

const digits = (value: number) =>
  value.toLocaleString("en", Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : WHOLE);
const WHOLE = { maximumFractionDigits: 0 };

export const count = (value: Maybe) => value?.toLocaleString("en", WHOLE) ?? UNKNOWN;
export const amount = (value: Maybe) => (value == null ? UNKNOWN : digits(value));
export const plural = (value: number, noun: string) =>
  `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
/** A direction mark in a name would reverse the rest of the sentence. */
export const sentence = (text: string) =>
  (text.charAt(0).toUpperCase() + text.slice(1)).replace(/\p{Bidi_Control}/gu, "\ufffd");

function scaled(value: Maybe, units: [number, string][]): string {
  if (value == null) return UNKNOWN;
  const [size, unit] = units.find(([size]) => Math.abs(value) >= size) ?? units.at(-1)!;
  return `${digits(value / size)} ${unit}`;
}

export const duration = (ns: Maybe) =>
  scaled(ns, [
    [86400e9, "d"],
    [3600e9, "h"],
    [60e9, "min"],
    [1e9, "s"],
    [1e6, "ms"],
    [1e3, "µs"],
    [1, "ns"],
  ]);
export const micros = (us: Maybe) => duration(us == null ? us : us * 1e3);
export const bytes = (value: Maybe) =>
  scaled(value, [
    [2 ** 40, "TiB"],
    [2 ** 30, "GiB"],
    [2 ** 20, "MiB"],
    [2 ** 10, "KiB"],
    [1, "B"],
  ]);

export function percent(share: Maybe, decimals = 1): string {
  return share == null || !isFinite(share) ? UNKNOWN : `${(100 * share).toFixed(decimals)}%`;
}

/** Halves go to the even number, as in the collector's sentences that stand beside it. */
export const wholePercent = (value: number) =>
  `${value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value)}%`;

export const points = (change: number) =>
  `${change < 0 ? "−" : "+"}${Math.abs(100 * change).toFixed(1)}`;
export const clock = (ns: number) => new Date(ns / 1e6).toLocaleTimeString("en-GB");
export const moment = (ns: number) =>
  `${new Date(ns / 1e6).toLocaleDateString("en-GB", { dateStyle: "medium" })}, ${clock(ns)}`;
export const span = (startNs: number, endNs: number) =>
  moment(startNs) === moment(endNs)
    ? moment(startNs)
    : `${moment(startNs)} to ${endNs - startNs < 43200e9 ? clock(endNs) : moment(endNs)}`;
export const ago = (ns: number, nowNs = Date.now() * 1e6) =>
  nowNs - ns < 1e9 ? "now" : `${duration(Math.round((nowNs - ns) / 1e9) * 1e9)} ago`;

/** "0–3, 7", of ranks in ascending order. */
export function rankList(ranks: number[], maxRuns = 6): string {
  const runs: number[][] = [];
  for (const rank of ranks) {
    const last = runs.at(-1);
    if (last && last[1] === rank - 1) last[1] = rank;
    else runs.push([rank, rank]);
  }
  const shown = runs.slice(0, maxRuns).map(([a, b]) => (a === b ? a : `${a}–${b}`));
  return shown.join(", ") + (runs.length > maxRuns ? ", …" : "");
}

export function lossSentence(loss: Schemas["Loss"]): string {
  const number = loss.count ? `${loss.unknown ? "at least " : ""}${count(loss.count)}` : null;
  return `${number ?? "an unknown number of"} ${loss.text} (${loss.name})`;
}
