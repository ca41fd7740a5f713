// The package has no types. These are the parts that graph.tsx uses.
declare module "d3-flame-graph" {
  export interface Laid<Data> {
    data: Data;
    x0: number;
    x1: number;
  }

  interface Chart<Data> {
    (selection: unknown): void;
    width(pixels: number): this;
    height(pixels: number): this;
    cellHeight(pixels: number): this;
    inverted(rootAtTop: boolean): this;
    transitionDuration(ms: number): this;
    setColorMapper(colour: (node: Laid<Data>) => string): this;
    setLabelHandler(title: (node: Laid<Data>) => string): this;
    destroy(): void;
  }

  export default function flamegraph<Data>(): Chart<Data>;
}
