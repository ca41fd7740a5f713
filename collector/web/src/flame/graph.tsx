import flamegraph, { type Laid } from "d3-flame-graph";
import { select } from "d3-selection";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { percent, points } from "../format";
import { type Pointer, Tooltip, useWidth } from "../parts/canvas";
import { colour, hash, mix, useDark } from "../theme";
import type { Found, Tree } from "./tree";
import { type Frame, visibleFrames } from "./visible";

const ROW = 20;
/** The library hides the label of a narrower frame. */
const LEAST_LABEL_PIXELS = 35;
/** The change of share that gets the deepest colour. */
const STRONGEST_CHANGE = 0.15;

/** What the values of all graphs on a page are measured against. */
export interface Scale {
  totals: number[];
  /** What the subject is compared with, such as "peers". */
  base?: string;
  format: (value: number) => string;
}

export const changeOf = ({ totals }: Scale, own: number, base: number) =>
  own / (totals[0] || 1) - base / (totals[1] || 1);

interface Props {
  label: string;
  tree: Tree;
  scale: Scale;
  focus?: number;
  found?: Found;
  upwards?: boolean;
  pick: (node: number) => void;
}

function painter(tree: Tree, scale: Scale): (frame: Frame) => string {
  const kinds = ["python", "native", "generated", "kernel", "mark", "thread"];
  const [same, more, less, tint] = ["flame-same", "flame-more", "flame-less", "flame-tint"].map(
    colour,
  );
  const byKind = new Map(kinds.map((kind) => [kind, colour(`flame-${kind}`)]));
  return ({ node, name, role }) => {
    if (role === "narrow") return same;
    if (!scale.base)
      return mix(byKind.get(tree.kinds[tree.name[node]])!, tint, (hash(name) % 8) / 22);
    const change = changeOf(scale, tree.total[0][node], tree.total[1][node]);
    return mix(same, change > 0 ? more : less, Math.abs(change) / STRONGEST_CHANGE);
  };
}

function Reading({ frame, tree, scale }: { frame: Frame; tree: Tree; scale: Scale }) {
  const value = frame.role === "narrow" ? frame.value : tree.total[0][frame.node];
  const base = tree.total[1][frame.node];
  return (
    <>
      <b class="code">{frame.name}</b>
      <span>
        {percent(value / scale.totals[0])} · {scale.format(value)}
      </span>
      {frame.role === "narrow" ? (
        <span class="muted">Frames too narrow to draw. Zoom in, or use the table.</span>
      ) : (
        <span class="muted">
          Self {percent(tree.self[0][frame.node] / scale.totals[0])}
          {scale.base &&
            ` · ${scale.base}: ${percent(base / scale.totals[1])} (${points(changeOf(scale, value, base))} points)`}
        </span>
      )}
    </>
  );
}

function neighbour(frames: Frame[], from: Frame, key: string, upwards: boolean): Frame | undefined {
  const row = frames.filter((frame) => frame.depth === from.depth);
  if (key === "ArrowLeft" || key === "ArrowRight")
    return row[row.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)];
  if ((key === "ArrowUp") !== upwards) return from.parent;
  return [...from.children].sort((a, b) => b.value - a.value)[0];
}

export function Graph({ label, tree, scale, focus = 0, found, upwards = false, pick }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const width = useWidth(box);
  const dark = useDark();
  const frames = useMemo(
    () => (width ? visibleFrames(tree, focus, width, found) : []),
    [tree, focus, width, found],
  );
  const [cursor, setCursor] = useState<{ frame: Frame; at: Pointer }>();
  const current = cursor && frames.includes(cursor.frame) ? cursor : undefined;
  const drawn = () => select(box.current).selectAll<SVGGElement, Laid<Frame>>("g");

  useLayoutEffect(() => {
    if (!frames.length) return;
    const paint = painter(tree, scale);
    const chart = flamegraph<Frame>()
      .width(width)
      .height((frames[frames.length - 1].depth + 1) * ROW)
      .cellHeight(ROW)
      .inverted(!upwards)
      .transitionDuration(0)
      .setLabelHandler(() => "")
      .setColorMapper(({ data }) => paint(data));
    select(box.current).datum(frames[0]).call(chart);
    // Zooming is ours, since the library holds only what is visible. It would also leave widths
    // and labels to a later frame, which flickers.
    const groups = drawn().on("click", null);
    groups.attr("class", ({ data }) => `frame ${data.role}${data.matched ? " matched" : ""}`);
    groups.select("rect").attr("width", ({ x0, x1 }) => (x1 - x0) * width);
    // Most frames are too narrow for a label, and a hidden one still has to be laid out.
    groups.select("title").remove();
    groups
      .filter(({ x0, x1 }) => (x1 - x0) * width < LEAST_LABEL_PIXELS)
      .select("foreignObject")
      .remove();
    groups.select("div").text(({ data }) => data.name);
    return () => chart.destroy();
  }, [frames, tree, scale, width, upwards, dark]);

  const frameAt = ({ target }: Event) => {
    const group = (target as Element).closest("g");
    return group ? select<SVGGElement, Laid<Frame>>(group).datum().data : undefined;
  };
  const hover = (event: MouseEvent) => {
    const frame = frameAt(event);
    setCursor(frame && { frame, at: event });
  };
  const type = (event: KeyboardEvent) => {
    const from = current?.frame ?? frames.find((frame) => frame.role === "frame")!;
    if (event.key === "Enter") pick(from.node);
    if (event.key === "Escape") pick(0);
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    const frame = neighbour(frames, from, event.key, upwards) ?? from;
    const group = drawn()
      .classed("current", ({ data }) => data === frame)
      .filter(".current")
      .node()!;
    group.scrollIntoView({ block: "nearest" });
    const { left, top } = group.getBoundingClientRect();
    setCursor({ frame, at: { clientX: left, clientY: top + 6 } });
  };

  return (
    <>
      <div
        ref={box}
        class={`flame${found?.value ? " searching" : ""}`}
        tabIndex={0}
        role="application"
        aria-label={label}
        aria-description="Arrows move, Enter chooses a frame, Escape resets."
        onClick={(event) => frameAt(event) && pick(frameAt(event)!.node)}
        onMouseMove={hover}
        onMouseLeave={() => setCursor(undefined)}
        onBlur={() => setCursor(undefined)}
        onKeyDown={type}
      />
      <div aria-live="polite">
        {current && (
          <Tooltip at={current.at}>
            <Reading frame={current.frame} tree={tree} scale={scale} />
          </Tooltip>
        )}
      </div>
    </>
  );
}
