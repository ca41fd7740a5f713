import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Schemas, snapshot } from "../api";
import { clock, duration, percent, points } from "../format";
import { type Pointer, prepare, Tooltip, useWidth } from "../parts/canvas";
import { Choice } from "../parts/controls";
import { Card, Empty } from "../parts/states";
import { change, changed, go, href, period, type Query, type Route } from "../route";
import { colour, mix, useDark } from "../theme";
import { AXIS_WIDTH, RIGHT_MARGIN, timeRange } from "./step_chart";

type Series = Schemas["Series"];
interface Cell {
  row: number;
  column: number;
}

const METRICS: Record<string, string> = {
  gpu_work: "GPU time outside collectives",
  host_work: "Host time not waiting",
  compute: "GPU compute",
  idle: "GPU idle",
  cpu: "CPU use",
  step_ns: "Step time",
};
/** A smaller difference never gets the full colour, so that a healthy job looks calm. */
const LEAST_SCALE = 0.2;
const TIME_AXIS = 22;
const LABEL_HEIGHT = 14;

/** One metric of a series, laid out. */
class Grid {
  readonly rowHeight: number;
  readonly height: number;
  readonly scale: number;
  /** The cell that sets the scale, if any does. */
  readonly hottest?: Cell;

  constructor(
    readonly series: Series,
    readonly metric: string,
    readonly width: number,
  ) {
    const { rows, columns } = series;
    this.rowHeight = Math.max(4, Math.min(22, Math.floor(260 / rows.length)));
    this.height = this.rowHeight * rows.length;
    const excesses = columns.flatMap((_, column) =>
      rows.map((_, row) => this.excess({ row, column }) ?? 0),
    );
    this.scale = excesses.reduce((most, excess) => Math.max(most, excess), LEAST_SCALE);
    const at = excesses.indexOf(this.scale);
    if (at >= 0) this.hottest = { row: at % rows.length, column: Math.floor(at / rows.length) };
  }

  cells(column: number): Schemas["HeatCells"] | undefined {
    return this.series.columns[column]?.metrics[this.metric];
  }

  /** Above the median rank: in points of a share, or for step time as a share of the median. */
  excess({ row, column }: Cell): number | null {
    const cells = this.cells(column);
    const value = cells?.values[row];
    if (!cells || value == null) return null;
    return (value - cells.median) / (this.metric === "step_ns" ? cells.median : 1);
  }

  x(ns: number): number {
    const [from, to] = timeRange(this.series);
    return AXIS_WIDTH + ((ns - from) / (to - from || 1)) * (this.width - AXIS_WIDTH - RIGHT_MARGIN);
  }

  /** The nearest cell. */
  at(x: number, y: number): Cell {
    const { rows, columns } = this.series;
    const column = columns.findIndex(({ end_ns }) => this.x(end_ns) > x);
    const row = Math.max(0, Math.min(Math.floor(y / this.rowHeight), rows.length - 1));
    return { row, column: column < 0 ? columns.length - 1 : column };
  }

  /** Left, top, width and height of the cells between two corners. */
  box(a: Cell, b: Cell): [number, number, number, number] {
    const { columns } = this.series;
    const left = Math.round(this.x(columns[Math.min(a.column, b.column)].start_ns));
    const right = Math.round(this.x(columns[Math.max(a.column, b.column)].end_ns));
    const top = Math.min(a.row, b.row) * this.rowHeight;
    return [left, top, Math.max(right - left, 1), (Math.abs(a.row - b.row) + 1) * this.rowHeight];
  }

  ranks(row: number): string {
    const { first_rank: first, last_rank: last } = this.series.rows[row];
    return first < 0 ? "No rank" : first === last ? `Rank ${first}` : `${first}–${last}`;
  }
}

/** Where not every row has a label, the hottest gets its own: a neighbour's would mislead. */
function labelRows(pen: CanvasRenderingContext2D, grid: Grid) {
  const { series, rowHeight } = grid;
  const every = rowHeight < LABEL_HEIGHT ? Math.ceil(32 / rowHeight) : 1;
  const hottest = every > 1 ? grid.hottest : undefined;
  const label = (text: string, row: number) =>
    pen.fillText(text, AXIS_WIDTH - 8, Math.max((row + 0.5) * rowHeight, 6));
  pen.textAlign = "right";
  pen.fillStyle = colour("muted");
  for (let row = 0; row < series.rows.length; row += every)
    if (!hottest || Math.abs(row - hottest.row) * rowHeight >= LABEL_HEIGHT)
      label(grid.ranks(row), row);
  const rank = hottest && grid.cells(hottest.column)?.ranks[hottest.row];
  pen.fillStyle = colour("text");
  if (hottest) label(rank != null && rank >= 0 ? `Rank ${rank}` : "No rank", hottest.row);
}

function draw(canvas: HTMLCanvasElement, grid: Grid) {
  const { rows, columns } = grid.series;
  const pen = prepare(canvas, grid.width, grid.height + TIME_AXIS);
  const [calm, hot, cold] = ["heat-calm", "heat-hot", "heat-cold"].map(colour);
  const gap = grid.rowHeight > 8 ? 1 : 0;
  columns.forEach((_, column) =>
    rows.forEach((_, row) => {
      const excess = grid.excess({ row, column });
      if (excess === null) return;
      const [x, y, width, height] = grid.box({ row, column }, { row, column });
      pen.fillStyle = mix(calm, excess > 0 ? hot : cold, Math.abs(excess) / grid.scale);
      pen.fillRect(x, y, width - (width > 8 ? gap : 0), height - gap);
    }),
  );
  labelRows(pen, grid);
  pen.fillStyle = colour("muted");
  pen.textAlign = "left";
  let free = 0;
  for (const { start_ns } of columns) {
    const x = grid.x(start_ns);
    if (x < free || x > grid.width - 60) continue;
    pen.fillText(clock(start_ns), x, grid.height + 13);
    free = x + 130;
  }
  const end = timeRange(grid.series)[1];
  pen.textAlign = "right";
  if (grid.x(end) > free) pen.fillText(clock(end), grid.x(end), grid.height + 13);
}

function Reading({ grid, cell }: { grid: Grid; cell: Cell }) {
  const cells = grid.cells(cell.column);
  const excess = grid.excess(cell);
  const { start_ns, end_ns } = grid.series.columns[cell.column];
  const { first_rank, last_rank } = grid.series.rows[cell.row];
  const show = grid.metric === "step_ns" ? duration : percent;
  if (!cells || excess === null) return <b>{grid.ranks(cell.row)}: no data</b>;
  return (
    <>
      <b>
        {first_rank < 0 ? "" : `Rank ${cells.ranks[cell.row]}: `}
        {show(cells.values[cell.row])}
      </b>
      <span>
        {points(excess)} against the median of {show(cells.median)}
      </span>
      <span class="muted">
        {first_rank !== last_rank && `Highest of ranks ${grid.ranks(cell.row)}, `}
        {clock(start_ns)} to {clock(end_ns)}
      </span>
    </>
  );
}

/** One cell opens its rank's flame graph. Several narrow the time, and the ranks if rows share them. */
function choose(grid: Grid, a: Cell, b: Cell, selected: Query) {
  const { rows, columns } = grid.series;
  const [first, last] = [Math.min(a.column, b.column), Math.max(a.column, b.column)];
  const [top, bottom] = [rows[Math.min(a.row, b.row)], rows[Math.max(a.row, b.row)]];
  const rank = grid.cells(a.column)?.ranks[a.row] ?? -1;
  const shared = rows[0].first_rank !== rows[0].last_rank;
  if (first === last && top === bottom) {
    const type = ["gpu_work", "compute"].includes(grid.metric) ? "gpu" : "cpu";
    go(href("flame", { ...selected, type, ...(rank >= 0 && { rank, vs: "peers" }) }));
  } else if (!snapshot()) {
    change({
      ...(first < last && period(columns[first].start_ns, columns[last].end_ns)),
      ...(shared &&
        Math.abs(a.row - b.row) > 1 && {
          "first-rank": top.first_rank,
          "last-rank": bottom.last_rank,
        }),
    });
  }
}

const MOVES: Record<string, number[]> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

function HeatMap({
  series,
  metric,
  selected,
}: {
  series: Series;
  metric: string;
  selected: Query;
}) {
  const box = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const width = useWidth(box);
  const dark = useDark();
  const grid = useMemo(() => new Grid(series, metric, width), [series, metric, width]);
  const [mark, setMark] = useState<{ grid: Grid; cell: Cell; anchor?: Cell; at?: Pointer }>();
  const { cell, anchor, at } =
    mark?.grid === grid ? mark : ({} as Partial<NonNullable<typeof mark>>);
  useLayoutEffect(() => draw(canvas.current!, grid), [grid, dark]);

  const under = (event: PointerEvent) => grid.at(event.offsetX, event.offsetY);
  const press = (event: PointerEvent) => {
    canvas.current!.setPointerCapture(event.pointerId);
    setMark({ grid, cell: under(event), anchor: under(event) });
  };
  const release = (event: PointerEvent) => {
    if (anchor) choose(grid, anchor, under(event), selected);
    setMark(undefined);
  };
  const type = (event: KeyboardEvent) => {
    const from = cell ?? { row: 0, column: 0 };
    const move = MOVES[event.key];
    if (event.key === "Enter") choose(grid, anchor ?? from, from, selected);
    if (!move) return;
    event.preventDefault();
    const within = (value: number, items: unknown[]) =>
      Math.max(0, Math.min(value, items.length - 1));
    const next = {
      row: within(from.row + move[0], series.rows),
      column: within(from.column + move[1], series.columns),
    };
    const [x, y] = grid.box(next, next);
    const { left, top } = canvas.current!.getBoundingClientRect();
    setMark({
      grid,
      cell: next,
      anchor: event.shiftKey ? (anchor ?? from) : undefined,
      at: { clientX: left + x, clientY: top + y },
    });
  };

  const [left, top, markWidth, height] = cell ? grid.box(anchor ?? cell, cell) : [];
  const end = (sign: number) =>
    `${points(sign * grid.scale)}${metric === "step_ns" ? "%" : " points"}`;
  return (
    <div ref={box} class="heat">
      <canvas
        ref={canvas}
        tabIndex={0}
        role="application"
        aria-label="Heat map of ranks by time. Arrows move, Shift extends, Enter opens."
        onPointerDown={press}
        onPointerMove={(event) =>
          setMark((old) => ({ grid, cell: under(event), anchor: old?.anchor, at: event }))
        }
        onPointerUp={release}
        onPointerLeave={() => setMark(undefined)}
        onBlur={() => setMark(undefined)}
        onKeyDown={type}
      />
      {cell && <i class="mark" style={{ left, top, width: markWidth, height }} />}
      <div aria-live="polite">
        {cell && at && (
          <Tooltip at={at}>
            <Reading grid={grid} cell={cell} />
          </Tooltip>
        )}
      </div>
      <span class="legend">
        <span>
          {end(-1)} <i class="ramp" /> {end(1)} against the median rank
        </span>
        {series.rows[0].first_rank !== series.rows[0].last_rank && (
          <span>Each row shows the highest of its ranks</span>
        )}
        <span>Blank: no data</span>
      </span>
    </div>
  );
}

export function HeatMapCard({
  series,
  selected,
  query,
}: { series: Series; selected: Query } & Pick<Route, "query">) {
  const known = Object.entries(METRICS).filter(([name]) =>
    series.columns.some(({ metrics }) => name in metrics),
  );
  const metric = (known.find(([name]) => name === query.metric) ?? known.at(0))?.[0];
  const tools = (
    <>
      {query["last-rank"] && (
        <a href={changed({ "first-rank": null, "last-rank": null })}>Show all ranks</a>
      )}
      {metric && (
        <Choice
          label="Colour"
          value={metric}
          choices={known}
          set={(metric) => change({ metric })}
        />
      )}
    </>
  );
  const hint = metric?.endsWith("_work") ? "The rank that waits least holds the others up. " : "";
  return (
    <Card
      title="Ranks over time"
      hint={hint + (snapshot() ? "" : "Click a cell for its stacks, or drag to zoom.")}
      tools={tools}
    >
      {metric && series.rows.length ? (
        <HeatMap series={series} metric={metric} selected={selected} />
      ) : (
        <Empty title="No always-on data here">
          Choose a longer time range or a capture under Data.
        </Empty>
      )}
    </Card>
  );
}
