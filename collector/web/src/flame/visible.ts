// The part of a tree that is wide enough to see. Only that reaches the document.
import type { Found, Tree } from "./tree";

const MAX_FRAMES = 2000;
const LEAST_PIXELS = 2;

export interface Frame {
  name: string;
  value: number;
  children: Frame[];
  parent?: Frame;
  depth: number;
  /** For narrow frames drawn as one, their parent. */
  node: number;
  role: "frame" | "ancestor" | "narrow";
  matched: boolean;
}

function countWider(tree: Tree, focus: number, least: number): number {
  const queue = [focus];
  for (let i = 0; i < queue.length && queue.length <= MAX_FRAMES; i++)
    for (let node = tree.firstChild[queue[i]]; node; node = tree.nextSibling[node])
      if (tree.total[0][node] >= least) queue.push(node);
  return queue.length;
}

/** The frames from the root down, with `focus` and its ancestors at full width. */
export function visibleFrames(tree: Tree, focus: number, width: number, found?: Found): Frame[] {
  const values = tree.total[0];
  const pixel = values[focus] / width || 1;
  const frames: Frame[] = [];
  const add = (node: number, parent: Frame | undefined, overrides?: Partial<Frame>) => {
    const name = tree.name[node];
    const depth = parent ? parent.depth + 1 : 0;
    const matched = found?.matching[name] ?? false;
    const frame: Frame = {
      name: tree.names[name],
      value: values[node],
      children: [],
      role: "frame",
      parent,
      depth,
      node,
      matched,
      ...overrides,
    };
    parent?.children.push(frame);
    frames.push(frame);
  };

  const path = [focus];
  while (path[0]) path.unshift(tree.parent[path[0]]);
  for (const node of path)
    add(node, frames.at(-1), node === focus ? {} : { role: "ancestor", value: values[focus] });

  let least = LEAST_PIXELS * pixel;
  while (countWider(tree, focus, least) > MAX_FRAMES && least < values[focus] / 4) least *= 1.5;
  for (let i = path.length - 1; i < frames.length; i++) {
    const frame = frames[i];
    if (frame.role === "narrow") continue;
    const wide: number[] = [];
    const narrow = { value: 0, count: 0, matched: false };
    for (let node = tree.firstChild[frame.node]; node; node = tree.nextSibling[node]) {
      if (values[node] >= least) wide.push(node);
      else if (values[node]) {
        narrow.value += values[node];
        narrow.count++;
        narrow.matched ||= Boolean(found?.below[node]);
      }
    }
    wide.sort((a, b) => (tree.names[tree.name[a]] < tree.names[tree.name[b]] ? -1 : 1));
    wide.forEach((node) => add(node, frame));
    if (narrow.value >= LEAST_PIXELS * pixel || narrow.matched)
      add(frame.node, frame, {
        role: "narrow",
        name: `${narrow.count} narrow`,
        value: narrow.value,
        matched: narrow.matched,
      });
  }
  return frames;
}
