// Gives each slice of a timeline its place.
import type { Schemas } from "../api";

export const LANE = 18;
const MAX_LANES = 24;
const HEADING = 24;
const PADDING = 4;

export interface Slice {
  start: number;
  end: number;
  name: string;
  category: string;
  stack: number;
  bytes: number;
  row: Row;
  lane: number;
}

export interface Row {
  track: Schemas["Track"];
  label: string;
  /** Set on the first row of each process. */
  heading?: string;
  top: number;
  /** Each holds slices that do not overlap, by start. */
  lanes: Slice[][];
}

function labelOf({ kind, device, id, thread }: Schemas["Track"]): string {
  return {
    steps: "Steps",
    actions: "Actions",
    stream: `GPU ${device}, stream ${id}`,
    collectives: "Collectives",
    samples: "CPU samples",
    thread: `${thread} ${id}`,
    waits: `Waits of ${thread} ${id}`,
  }[kind];
}

/** What an import calls the node of a file that names none. */
const UNKNOWN_NODE = "imported";

function headingOf({ rank, helper, process, pid, node }: Schemas["Track"]): string {
  const who =
    rank === null ? `${process} ${pid}` : helper ? `Rank ${rank}, helper ${pid}` : `Rank ${rank}`;
  return node === UNKNOWN_NODE ? who : `${who} on ${node}`;
}

export const rowHeight = (row: Row) => Math.max(row.lanes.length, 1) * LANE + PADDING;
export const headingTop = (row: Row) => row.top - HEADING - PADDING;

export function layOut({ tracks, slices, texts }: Schemas["Timeline"]) {
  const rows: Row[] = tracks.map((track) => ({ track, label: labelOf(track), top: 0, lanes: [] }));
  const byNumber = new Map(rows.map((row) => [row.track.number, row]));
  let hidden = 0;
  for (const [track, start, length, name, category, stack, bytes] of slices) {
    const row = byNumber.get(track)!;
    // A sample stands for a period, which may overlap the next by a little.
    const slack = row.track.kind === "samples" ? length / 2 : 0;
    let lane = row.lanes.findIndex((others) => others[others.length - 1].end <= start + slack);
    if (lane < 0 && row.lanes.length < MAX_LANES) lane = row.lanes.push([]) - 1;
    if (lane < 0) hidden++;
    else
      row.lanes[lane].push({
        start,
        end: start + length,
        name: texts[name],
        category: texts[category],
        stack,
        bytes,
        row,
        lane,
      });
  }
  let height = 0;
  rows.forEach((row, i) => {
    const before = rows[i - 1]?.track as Schemas["Track"] | undefined;
    if (
      before?.pid !== row.track.pid ||
      before.node !== row.track.node ||
      before.rank !== row.track.rank
    ) {
      row.heading = headingOf(row.track);
      height += HEADING + PADDING;
    }
    row.top = height;
    height += rowHeight(row);
  });
  return { rows, height, hidden };
}

export type Layout = ReturnType<typeof layOut>;

/** The index of the first slice that ends at or after the time. */
export function firstReaching(lane: Slice[], time: number): number {
  let [low, high] = [0, lane.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (lane[middle].end < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function sliceAt(
  { rows }: Layout,
  y: number,
  time: number,
  reach: number,
): Slice | undefined {
  const row = rows.find((row) => y >= row.top && y < row.top + rowHeight(row));
  const lane = row?.lanes.at(Math.floor((y - row.top) / LANE)) ?? [];
  const within = (slack: number) => {
    const slice = lane.at(firstReaching(lane, time - slack));
    return slice && slice.start <= time + slack ? slice : undefined;
  };
  return within(0) ?? within(reach);
}

/** Names a slice in an address, whatever the zoom. */
export const keyOf = ({ row, start, end }: Slice) => `${row.track.number}_${start}_${end - start}`;

export function findSlice({ rows }: Layout, key = ""): Slice | undefined {
  const row = rows.find((row) => key.startsWith(`${row.track.number}_`));
  return row?.lanes.flat().find((slice) => keyOf(slice) === key);
}

/** The next slice in its lane, or the nearest in the lane above or below. */
export function step(
  { rows }: Layout,
  from: Slice | undefined,
  key: string,
  time: number,
): Slice | undefined {
  const lanes = rows.flatMap((row) => row.lanes);
  const own = from?.row.lanes[from.lane];
  if (from && own && (key === "ArrowLeft" || key === "ArrowRight"))
    return own[own.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)];
  const lane = lanes[own ? lanes.indexOf(own) + (key === "ArrowUp" ? -1 : 1) : 0] as
    Slice[] | undefined;
  return lane?.[Math.min(firstReaching(lane, from?.start ?? time), lane.length - 1)];
}
