// The canvas of a timeline, and its mouse and keys.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Schemas } from "../api";
import { duration } from "../format";
import { type Pointer, prepare, Tooltip, useWidth } from "../parts/canvas";
import { amend } from "../route";
import { useDark } from "../theme";
import { keyOf, LANE, type Layout, type Slice, sliceAt, step } from "./layout";
import { LABELS, paint, RULER, type Scene, timeAt } from "./paint";

type Range = [number, number];

const SHORTEST_NS = 100;
const SETTLE_MS = 250;

interface Props {
  timeline: Schemas["Timeline"];
  layout: Layout;
  /** From the address, which follows the canvas once that has settled. */
  range: Range;
  search?: string;
  chosen?: Slice;
}

function within([from, to]: Range, length: number): Range {
  const span = Math.max(Math.min(to - from, length), SHORTEST_NS);
  const start = Math.round(Math.max(0, Math.min(from, length - span)));
  return [start, start + Math.round(span)];
}

const zoomed = ([from, to]: Range, around: number, factor: number): Range => [
  around + (from - around) * factor,
  around + (to - around) * factor,
];
const shifted = ([from, to]: Range, share: number): Range => [
  from + (to - from) * share,
  to + (to - from) * share,
];

/** The range that is drawn: the user's while it moves, and otherwise the address's. */
function useRange(
  [from, to]: Range,
  length: number,
): [Range, (move: (range: Range) => Range) => void] {
  const [moving, setMoving] = useState<Range>();
  useEffect(() => {
    if (!moving) return;
    if (moving[0] === from && moving[1] === to)
      return setMoving((latest) => (latest === moving ? undefined : latest));
    const timer = setTimeout(() => amend({ start: moving[0], end: moving[1] }), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [moving, from, to]);
  return [
    moving ?? within([from, to], length),
    (move) => setMoving((latest) => within(move(latest ?? [from, to]), length)),
  ];
}

export function Tracks({ timeline, layout, range, search, chosen }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const drag = useRef<{ x: number; range: Range; onRuler: boolean }>();
  const width = useWidth(box);
  const [[from, to], move] = useRange(range, timeline.length_ns);
  const [scroll, setScroll] = useState(0);
  const [hover, setHover] = useState<{ slice: Slice; at: Pointer }>();
  const [band, setBand] = useState<Range>();
  const height = Math.min(layout.height + RULER, Math.max(innerHeight - 400, 300));
  const scene: Scene = { timeline, layout, from, to, width, height, scroll, search, chosen };
  useDark();
  useLayoutEffect(() => {
    if (width > LABELS) paint(prepare(canvas.current!, width, height), scene);
  });

  const under = ({ offsetX: x, offsetY: y }: MouseEvent) =>
    x < LABELS || y < RULER
      ? undefined
      : sliceAt(layout, y - RULER + scroll, timeAt(scene, x), (3 * (to - from)) / width);
  const press = (event: PointerEvent) => {
    canvas.current!.setPointerCapture(event.pointerId);
    drag.current = {
      x: event.offsetX,
      range: [from, to],
      onRuler: event.offsetY < RULER || event.shiftKey,
    };
  };
  const follow = (event: PointerEvent) => {
    const start = drag.current;
    const slice = start ? undefined : under(event);
    setHover(slice && { slice, at: event });
    if (start?.onRuler)
      setBand([Math.min(start.x, event.offsetX), Math.max(start.x, event.offsetX)]);
    else if (start) move(() => shifted(start.range, (start.x - event.offsetX) / (width - LABELS)));
  };
  const release = (event: PointerEvent) => {
    const start = drag.current;
    const slice = under(event);
    drag.current = undefined;
    setBand(undefined);
    if (!start) return;
    if (Math.abs(start.x - event.offsetX) < 4) amend({ slice: slice && keyOf(slice) });
    else if (start.onRuler)
      move(() => [
        timeAt(scene, Math.min(start.x, event.offsetX)),
        timeAt(scene, Math.max(start.x, event.offsetX)),
      ]);
  };
  const wheel = (event: WheelEvent) => {
    const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (!event.ctrlKey && !event.metaKey && !sideways) return;
    event.preventDefault();
    move((old) =>
      sideways
        ? shifted(old, event.deltaX / width)
        : zoomed(old, timeAt(scene, event.offsetX), 1.004 ** event.deltaY),
    );
  };
  const reveal = (slice: Slice) => {
    const top = slice.row.top + slice.lane * LANE;
    amend({ slice: keyOf(slice) });
    if (slice.end < from || slice.start > to)
      move(() => shifted([slice.start, slice.start + to - from], -0.4));
    box.current!.scrollTop = Math.min(Math.max(scroll, top + LANE + RULER - height), top);
  };
  const type = (event: KeyboardEvent) => {
    const centre = (old: Range) =>
      chosen && chosen.start > old[0] && chosen.start < old[1]
        ? chosen.start
        : (old[0] + old[1]) / 2;
    const moves: Record<string, ((old: Range) => Range) | undefined> = {
      w: (old) => zoomed(old, centre(old), 0.6),
      s: (old) => zoomed(old, centre(old), 1 / 0.6),
      a: (old) => shifted(old, -0.2),
      d: (old) => shifted(old, 0.2),
      f: (old) =>
        chosen ? zoomed([chosen.start, chosen.end], (chosen.start + chosen.end) / 2, 3) : old,
      Escape: () => [0, timeline.length_ns],
    };
    const wanted = moves[event.key];
    const next = event.key.startsWith("Arrow") && step(layout, chosen, event.key, from);
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (wanted) move(wanted);
    if (next) reveal(next);
    if (wanted || next) event.preventDefault();
  };

  return (
    <div
      ref={box}
      class="tracks"
      style={{ height }}
      onScroll={(event) => setScroll(event.currentTarget.scrollTop)}
    >
      <canvas
        ref={canvas}
        tabIndex={0}
        role="application"
        aria-label="Timeline. W and S zoom, A and D pan, arrows choose an event, F zooms to it."
        onPointerDown={press}
        onPointerMove={follow}
        onPointerUp={release}
        onPointerLeave={() => setHover(undefined)}
        onWheel={wheel}
        onKeyDown={type}
      />
      <div style={{ height: layout.height + RULER - height }} />
      {band && (
        <i class="mark" style={{ left: band[0], width: band[1] - band[0], top: scroll, height }} />
      )}
      {hover && (
        <Tooltip at={hover.at}>
          <b class="code">{hover.slice.name}</b>
          <span>{duration(hover.slice.end - hover.slice.start)}</span>
        </Tooltip>
      )}
    </div>
  );
}
