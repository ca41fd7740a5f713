import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { type Schemas, snapshot } from "../api";
import { clock, duration, moment } from "../format";
import { FONT, type Pointer, Tooltip, useWidth } from "../parts/canvas";
import { Legend } from "../parts/states";
import { change, period } from "../route";
import { colour, useDark } from "../theme";

/** The heat map has the same margins, so that their times line up. */
export const AXIS_WIDTH = 84;
export const RIGHT_MARGIN = 12;

type Values = (number | null)[];

interface Steps {
  byTime: boolean;
  range: [number, number];
  /** Seconds or step numbers; then the slowest, median and fastest rank's nanoseconds. */
  data: [number[], Values, Values, Values];
}

export function timeRange({ columns }: Schemas["Series"]): [number, number] {
  return [columns.at(0)?.start_ns ?? 0, columns.at(-1)?.end_ns ?? 0];
}

export function stepsByTime(series: Schemas["Series"]): Steps {
  const data: Steps["data"] = [[], [], [], []];
  const add = (ns: number, cells?: Schemas["HeatCells"]) =>
    [ns / 1e9, cells?.most, cells?.median, cells?.least].forEach((value, i) =>
      (data[i] as Values).push(value ?? null),
    );
  series.columns.forEach(({ start_ns, end_ns, metrics }, i) => {
    const gap = i && start_ns - series.columns[i - 1].end_ns > (end_ns - start_ns) / 2;
    if (gap) add(start_ns);
    add((start_ns + end_ns) / 2, metrics.step_ns);
  });
  const [from, to] = timeRange(series);
  return { byTime: true, range: [from / 1e9, to / 1e9], data };
}

export function stepsByNumber({ steps: { items = [] } }: Schemas["Report"]): Steps {
  const ns = (key: "max_us" | "median_us" | "min_us") => items.map((item) => item[key] * 1e3);
  const numbers = items.map((item, index) => item.step ?? index);
  const range: Steps["range"] = [numbers[0] - 0.5, numbers[numbers.length - 1] + 0.5];
  return { byTime: false, range, data: [numbers, ns("max_us"), ns("median_us"), ns("min_us")] };
}

function options(
  { byTime, range, data }: Steps,
  width: number,
  hover: (plot: uPlot) => void,
): uPlot.Options {
  const lines = { stroke: colour("line"), width: 1 };
  const axis = { stroke: colour("muted"), font: FONT, grid: lines, ticks: { show: false } };
  // A single step has no band, so its ends are drawn as dots.
  const pale = `${colour("blue")}33`;
  const edge = {
    stroke: "transparent",
    points: { show: data[0].length === 1, size: 9, width: 0, fill: pale },
  };
  const select = (plot: uPlot) => {
    const { left, width } = plot.select;
    if (width > 3)
      change(period(plot.posToVal(left, "x") * 1e9, plot.posToVal(left + width, "x") * 1e9));
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
  };
  const tick = (x: number) => (byTime ? clock(x * 1e9) : Number.isInteger(x) ? `Step ${x}` : "");
  return {
    width,
    height: 160,
    padding: [8, RIGHT_MARGIN, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: byTime && !snapshot(), y: false, setScale: false } },
    scales: { x: { time: byTime, range }, y: { range: (_, __, most) => [0, most * 1.15] } },
    axes: [
      { ...axis, size: 28, space: 100, values: (_, ticks) => ticks.map(tick) },
      {
        ...axis,
        size: AXIS_WIDTH,
        values: (_, ticks) => ticks.map((ns) => (ns ? duration(ns) : "0")),
      },
    ],
    series: [
      {},
      edge,
      {
        stroke: colour("blue"),
        width: 2,
        points: { show: data[0].length < 40, fill: colour("blue") },
      },
      edge,
    ],
    bands: [{ series: [1, 3], fill: pale }],
    hooks: { setSelect: [select], setCursor: [hover] },
  };
}

export const StepLegend = () => (
  <Legend
    items={[
      ["Median rank", "var(--blue)"],
      ["Fastest to slowest rank", "color-mix(in srgb, var(--blue) 20%, transparent)"],
    ]}
  />
);

export function StepChart({ steps }: { steps: Steps }) {
  const box = useRef<HTMLDivElement>(null);
  const width = useWidth(box);
  const dark = useDark();
  const [hover, setHover] = useState<(Pointer & { index: number }) | null>(null);
  const text = JSON.stringify(steps);

  useLayoutEffect(() => {
    const own = JSON.parse(text) as Steps;
    const follow = ({ cursor: { idx, left = 0, top = 0 }, rect }: uPlot) =>
      setHover(
        idx == null ? null : { index: idx, clientX: rect.left + left, clientY: rect.top + top },
      );
    const plot = new uPlot(options(own, width || 600, follow), own.data, box.current!);
    return () => plot.destroy();
  }, [text, width, dark]);

  const [x, most, median, least] = steps.data.map((values) => values[hover?.index ?? -1]);
  return (
    <>
      <div ref={box} class="chart" role="img" aria-label="Step time, as a chart" />
      {hover && x != null && (
        <Tooltip at={hover}>
          <b>{duration(median)}</b>
          <span>
            Ranks take {duration(least)} to {duration(most)}
          </span>
          <span class="muted">{steps.byTime ? moment(x * 1e9) : `Step ${x}`}</span>
        </Tooltip>
      )}
    </>
  );
}
