// A call tree in typed arrays, so that a million nodes cost milliseconds. Node 0 is the root, and
// a parent comes before its children.
import type { Schemas } from "../api";
import { hash } from "../theme";

/** The subject's values, and those of what it is compared with: zeros if there is nothing. */
type Sides = [Float64Array, Float64Array];

function sumUp(self: Float64Array, parent: Int32Array): Float64Array {
  const total = self.slice();
  for (let node = parent.length - 1; node > 0; node--) total[parent[node]] += total[node];
  return total;
}

function link(parent: Int32Array): Int32Array[] {
  const firstChild = new Int32Array(parent.length);
  const nextSibling = new Int32Array(parent.length);
  for (let node = parent.length - 1; node > 0; node--) {
    nextSibling[node] = firstChild[parent[node]];
    firstChild[parent[node]] = node;
  }
  return [firstChild, nextSibling];
}

function parentsOf(depths: number[]): Int32Array {
  const parent = new Int32Array(depths.length + 1);
  const path = [0];
  for (let node = 1; node < parent.length; node++) {
    parent[node] = path[depths[node - 1]];
    path[depths[node - 1] + 1] = node;
  }
  return parent;
}

export class Tree {
  readonly total: Sides;
  readonly firstChild: Int32Array;
  readonly nextSibling: Int32Array;
  private knownKeys?: Uint32Array;

  constructor(
    readonly names: string[],
    readonly kinds: Schemas["FrameKind"][],
    readonly name: Int32Array,
    readonly parent: Int32Array,
    readonly self: Sides,
    readonly compared: boolean,
  ) {
    this.total = [sumUp(self[0], parent), compared ? sumUp(self[1], parent) : self[1]];
    [this.firstChild, this.nextSibling] = link(parent);
  }

  static from(flame: Schemas["Flame"]): Tree {
    const size = flame.name.length + 1;
    const name = new Int32Array(size);
    const self: Sides = [new Float64Array(size), new Float64Array(size)];
    name[0] = flame.names.length;
    name.set(flame.name, 1);
    self[0].set(flame.self, 1);
    self[1].set(flame.base_self ?? [], 1);
    return new Tree(
      [...flame.names, "all"],
      [...flame.kinds, "thread"],
      name,
      parentsOf(flame.depth),
      self,
      Boolean(flame.base_self),
    );
  }

  /** Python frames, threads and marks. The time of the others goes to their callers. */
  pythonOnly(): Tree {
    const kept = this.kinds.map(
      (kind) => kind === "python" || kind === "thread" || kind === "mark",
    );
    return this.project(
      this.name[0],
      (builder, above, name) =>
        kept[name] ? builder.child(Math.max(above, 0), name) : Math.max(above, 0),
      0,
    );
  }

  /** All that a function calls, wherever it is called from. */
  callees(target: number): Tree {
    return this.project(
      target,
      (builder, above, name) =>
        above >= 0 ? builder.child(above, name) : name === target ? 0 : -1,
      -1,
    );
  }

  /** A tree whose children are callers. Of a recursion, only the outermost call counts. */
  callers(target: number): Tree {
    const builder = new Builder(this, target);
    const inside = new Uint8Array(this.name.length);
    for (let node = 1; node < inside.length; node++) {
      inside[node] = inside[this.parent[node]];
      if (inside[node] || this.name[node] !== target) continue;
      inside[node] = 1;
      let end = 0;
      for (let up = this.parent[node]; up > 0; up = this.parent[up])
        end = builder.child(end, this.name[up]);
      builder.add(end, this.total, node);
    }
    return builder.finish();
  }

  /** `place` gives a node's place in the new tree from its parent's; -1 is none. */
  private project(
    root: number,
    place: (builder: Builder, above: number, name: number) => number,
    start: number,
  ) {
    const builder = new Builder(this, root);
    const places = new Int32Array(this.name.length).fill(start);
    for (let node = 1; node < places.length; node++) {
      places[node] = place(builder, places[this.parent[node]], this.name[node]);
      if (places[node] >= 0) builder.add(places[node], this.self, node);
    }
    return builder.finish();
  }

  /** For each node, a number that follows from its path alone, and so can go into an address. */
  keys(): Uint32Array {
    if (this.knownKeys) return this.knownKeys;
    const hashes = this.names.map((name) => hash(name));
    const keys = new Uint32Array(this.name.length);
    for (let node = 1; node < keys.length; node++) {
      const above = keys[this.parent[node]];
      keys[node] = Math.imul(above ^ (above >>> 15), 0x2c1b3c6d) + hashes[this.name[node]];
    }
    return (this.knownKeys = keys);
  }

  /** The value of the stacks with a matching name, and which nodes have a match at or below them. */
  search(matching: boolean[]) {
    const above = new Uint8Array(this.name.length);
    const below = new Uint8Array(this.name.length);
    let value = 0;
    for (let node = 1; node < above.length; node++) {
      below[node] = +matching[this.name[node]];
      above[node] = above[this.parent[node]] | below[node];
      if (above[node]) value += this.self[0][node];
    }
    for (let node = below.length - 1; node > 0; node--) below[this.parent[node]] |= below[node];
    return { matching, below, value };
  }

  /** Sums by name. A recursive function counts once in a stack's total. */
  functions(): { self: Sides; total: Sides } {
    const sides = (): Sides => [
      new Float64Array(this.names.length),
      new Float64Array(this.names.length),
    ];
    const [self, total] = [sides(), sides()];
    for (const side of this.compared ? [0, 1] : [0]) this.sumByName(side, self[side], total[side]);
    return { self, total };
  }

  private sumByName(side: number, selfSums: Float64Array, totalSums: Float64Array) {
    const { name, parent, firstChild, nextSibling } = this;
    const [self, total] = [this.self[side], this.total[side]];
    const open = new Int32Array(this.names.length);
    for (let node = firstChild[0]; node;) {
      const own = name[node];
      selfSums[own] += self[node];
      if (!open[own]) totalSums[own] += total[node];
      if (firstChild[node]) {
        open[own]++;
        node = firstChild[node];
        continue;
      }
      while (node && !nextSibling[node]) open[name[(node = parent[node])]]--;
      node = nextSibling[node];
    }
  }
}

export type Found = ReturnType<Tree["search"]>;

class Builder {
  private readonly children = new Map<number, number>();
  private readonly name: number[];
  private readonly parent = [0];
  private readonly self = [[0], [0]];

  constructor(
    private readonly source: Tree,
    root: number,
  ) {
    this.name = [root];
  }

  child(parent: number, name: number): number {
    const key = parent * this.source.names.length + name;
    let node = this.children.get(key);
    if (node === undefined) {
      this.children.set(key, (node = this.name.length));
      this.name.push(name);
      this.parent.push(parent);
      this.self.forEach((side) => side.push(0));
    }
    return node;
  }

  add(node: number, values: Sides, index: number) {
    this.self.forEach((side, i) => (side[node] += values[i][index]));
  }

  finish(): Tree {
    const self: Sides = [new Float64Array(this.self[0]), new Float64Array(this.self[1])];
    return new Tree(
      this.source.names,
      this.source.kinds,
      new Int32Array(this.name),
      new Int32Array(this.parent),
      self,
      this.source.compared,
    );
  }
}
