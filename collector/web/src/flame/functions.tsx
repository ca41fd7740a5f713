import { useMemo } from "preact/hooks";
import { percent, points } from "../format";
import { Card, Empty, Meter, Name } from "../parts/states";
import { type Column, numeric, Table } from "../parts/table";
import { change, changed } from "../route";
import { changeOf, Graph, type Scale } from "./graph";
import type { Found, Tree } from "./tree";

interface Props {
  tree: Tree;
  scale: Scale;
}

export function Functions({ tree, scale, found }: Props & { found?: Found }) {
  const { self, total } = useMemo(() => tree.functions(), [tree]);
  const rows = useMemo(() => {
    const weight = self[0].map((own, name) => changeOf(scale, own, self[1][name]));
    return [...tree.names.keys()]
      .filter((name) => (total[0][name] || total[1][name]) && (!found || found.matching[name]))
      .sort((a, b) => weight[b] - weight[a] || total[0][b] - total[0][a]);
  }, [tree, scale, found, self, total]);

  const share = (value?: number | null) => <Meter share={value ?? 0}>{percent(value)}</Meter>;
  const signed = (value?: number | null) => <b>{points(value ?? 0)}</b>;
  const columns: Column<number>[] = [
    {
      title: "Function",
      kind: "wide",
      order: (name) => tree.names[name],
      cell: (name) => (
        <a
          class="code"
          href={changed({ function: tree.names[name] })}
          onClick={() => scrollTo(0, 0)}
        >
          <Name text={tree.names[name]} />
        </a>
      ),
    },
    numeric("Self", (name) => self[0][name] / scale.totals[0], share),
    numeric("Total", (name) => total[0][name] / scale.totals[0], share),
    ...(scale.base
      ? [
          numeric(
            `Total of ${scale.base}`,
            (name: number) => total[1][name] / scale.totals[1],
            share,
          ),
          numeric(
            "Self change",
            (name: number) => changeOf(scale, self[0][name], self[1][name]),
            signed,
            "Percentage points",
          ),
          numeric(
            "Total change",
            (name: number) => changeOf(scale, total[0][name], total[1][name]),
            signed,
            "Percentage points",
          ),
        ]
      : [
          numeric(
            "Amount",
            (name: number) => total[0][name],
            (value) => scale.format(value ?? 0),
          ),
        ]),
  ];
  return (
    <Card title="Functions" hint="Choose one for its callers and callees">
      <Table name="functions" rows={rows} columns={columns} />
    </Card>
  );
}

export function CallersAndCallees({ tree, scale, name }: Props & { name: string }) {
  const sides = useMemo(() => {
    const target = tree.names.indexOf(name);
    return target < 0 ? [] : [tree.callers(target), tree.callees(target)];
  }, [tree, name]);
  if (!sides[0]?.total[0][0])
    return (
      <Empty title="This function is not in this profile">Choose another from the table.</Empty>
    );
  return (
    <>
      {sides.map((side, i) => (
        <>
          <h3>{i ? "Callees" : "Callers"}</h3>
          <Graph
            label={i ? "Callees" : "Callers"}
            tree={side}
            scale={scale}
            upwards={!i}
            pick={(node) => node && change({ function: side.names[side.name[node]] })}
          />
        </>
      ))}
    </>
  );
}
