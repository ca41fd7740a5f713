import type { Schemas } from "../api";
import { matches } from "../parts/controls";
import { colour, hash, mix } from "../theme";
import {
  firstReaching,
  headingTop,
  LANE,
  type Layout,
  type Row,
  rowHeight,
  type Slice,
} from "./layout";

export const LABELS = 170;
export const RULER = 24;
const LETTER = 6.2;

export const CATEGORIES: Record<string, string> = {
  step: "flame-thread",
  kernel: "flame-python",
  collective: "flame-mark",
  copy: "flame-kernel",
  action: "flame-generated",
  wait: "flame-same",
};

export interface Scene {
  timeline: Schemas["Timeline"];
  layout: Layout;
  from: number;
  to: number;
  width: number;
  height: number;
  scroll: number;
  search?: string;
  chosen?: Slice;
}

export const timeAt = ({ from, to, width }: Scene, x: number) =>
  from + ((x - LABELS) / (width - LABELS)) * (to - from);
const xOf = ({ from, to, width }: Scene, time: number) =>
  LABELS + ((time - from) / (to - from)) * (width - LABELS);

function fit(text: string, pixels: number): string {
  const room = Math.floor(pixels / LETTER);
  return text.length <= room ? text : `${text.slice(0, room - 1)}…`;
}

function paintRuler(pen: CanvasRenderingContext2D, scene: Scene) {
  const rough = Math.max(((scene.to - scene.from) * 120) / (scene.width - LABELS), 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough)! * power;
  const [size, unit] = scene.to >= 2e9 ? [1e9, "s"] : scene.to >= 2e6 ? [1e6, "ms"] : [1e3, "µs"];
  const decimals = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
  pen.fillStyle = colour("card");
  pen.fillRect(0, 0, scene.width, RULER);
  for (let time = Math.ceil(scene.from / step) * step; time <= scene.to; time += step) {
    const x = Math.round(xOf(scene, time));
    pen.fillStyle = colour("line");
    pen.fillRect(x, 4, 1, RULER - 4);
    pen.fillStyle = colour("muted");
    pen.fillText(`${(time / size).toFixed(decimals)} ${unit}`, x + 4, RULER / 2);
  }
}

function paintBusy(
  pen: CanvasRenderingContext2D,
  scene: Scene,
  { track: { busy } }: Row,
  y: number,
) {
  const { from_ns, to_ns } = scene.timeline;
  busy?.forEach((percent, i) => {
    const [left, right] = [i, i + 1].map((at) =>
      Math.max(xOf(scene, from_ns + ((to_ns - from_ns) * at) / busy.length), LABELS),
    );
    const height = percent && Math.max(((LANE - 1) * percent) / 100, 2);
    pen.fillRect(left, y + LANE - 1 - height, right - left, height);
  });
}

function slicePainter(pen: CanvasRenderingContext2D, scene: Scene) {
  const [tint, ink, plain] = ["flame-tint", "flame-ink", "flame-native"].map(colour);
  const fills = new Map(
    Object.entries(CATEGORIES).map(([category, name]) => [category, colour(name)]),
  );
  return (lane: Slice[], y: number) => {
    let painted = 0;
    for (
      let i = firstReaching(lane, scene.from);
      i < lane.length && lane[i].start <= scene.to;
      i++
    ) {
      const { start, end, name, category } = lane[i];
      const left = Math.max(xOf(scene, start), LABELS);
      const width = Math.min(xOf(scene, end), scene.width) - left;
      const faded = scene.search && !matches(name, scene.search);
      if (left + width < painted && (faded || !scene.search)) continue;
      painted = left + 1;
      pen.globalAlpha = faded ? 0.2 : 1;
      pen.fillStyle = mix(fills.get(category) ?? plain, tint, (hash(name.slice(0, 80)) % 8) / 22);
      pen.fillRect(left, y, Math.max(width - (width > 4 ? 1 : 0), 1), LANE - 1);
      pen.fillStyle = ink;
      if (width > 30) pen.fillText(fit(name, width - 8), left + 4, y + LANE / 2, width - 8);
    }
    pen.globalAlpha = 1;
  };
}

export function paint(pen: CanvasRenderingContext2D, scene: Scene) {
  const offset = RULER - scene.scroll;
  const paintLane = slicePainter(pen, scene);
  const [text, muted, page, dense] = ["text", "muted", "page", "flame-native"].map(colour);
  for (const row of scene.layout.rows) {
    const y = row.top + offset;
    if (y + rowHeight(row) < 0 || headingTop(row) + offset > scene.height) continue;
    if (row.heading) {
      pen.fillStyle = page;
      pen.fillRect(0, headingTop(row) + offset, scene.width, 24);
      pen.fillStyle = text;
      pen.fillText(fit(row.heading, scene.width), 8, headingTop(row) + offset + 12);
    }
    pen.fillStyle = muted;
    pen.fillText(fit(row.label, LABELS - 24), 16, y + LANE / 2, LABELS - 24);
    pen.fillStyle = dense;
    paintBusy(pen, scene, row, y);
    row.lanes.forEach((lane, i) => paintLane(lane, y + i * LANE));
  }
  const { chosen } = scene;
  if (chosen && chosen.end >= scene.from) {
    const left = Math.max(xOf(scene, chosen.start), LABELS);
    pen.strokeStyle = text;
    pen.lineWidth = 2;
    pen.strokeRect(
      left,
      chosen.row.top + chosen.lane * LANE + offset,
      Math.min(xOf(scene, chosen.end), scene.width) - left,
      LANE - 1,
    );
  }
  paintRuler(pen, scene);
}
