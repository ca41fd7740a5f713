import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { count } from "../format";
import { amend, currentRoute } from "../route";

export interface Column<Row> {
  title: string;
  hint?: string;
  /** "wide" takes the room that the others leave. */
  kind?: "number" | "wide";
  cell: (row: Row) => ComponentChildren;
  order?: (row: Row) => number | string | null | undefined;
}

function sorted<Row>(rows: Row[], order: Column<Row>["order"], sign: number): Row[] {
  if (!order) return rows;
  return [...rows].sort((left, right) => {
    const [a, b] = [order(left), order(right)];
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    return sign * (a < b ? -1 : Number(a > b));
  });
}

/** Its order is the address's parameter `sort-NAME`: a column's title, after a "-" to descend. */
export function Table<Row>(props: {
  name: string;
  rows: Row[];
  columns: Column<Row>[];
  first?: number;
}) {
  const { name, rows, columns, first = 10 } = props;
  const [limit, setLimit] = useState(first);
  const sort = currentRoute().query[`sort-${name}`] ?? "";
  const descending = sort.startsWith("-");
  const active = columns.find(({ title }) => title === sort.replace(/^-/, ""));
  const sortBy = (column: Column<Row>) => {
    const down = column === active ? !descending : column.kind === "number";
    amend({ [`sort-${name}`]: (down ? "-" : "") + column.title });
  };
  return (
    <div class="table">
      <table aria-label={name}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th
                class={column.kind}
                title={column.hint}
                aria-sort={column !== active ? undefined : descending ? "descending" : "ascending"}
              >
                {column.order ? (
                  <button onClick={() => sortBy(column)}>{column.title}</button>
                ) : (
                  column.title
                )}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {sorted(rows, active?.order, descending ? -1 : 1)
            .slice(0, limit)
            .map((row) => (
              <tr>
                {columns.map((column) => (
                  <td class={column.kind}>{column.cell(row)}</td>
                ))}
              </tr>
            ))}
        </tbody>
      </table>
      {rows.length > limit && (
        <button class="plain more" onClick={() => setLimit(limit * 4)}>
          Show more ({count(limit)} of {count(rows.length)})
        </button>
      )}
    </div>
  );
}

export function numeric<Row>(
  title: string,
  order: (row: Row) => number | null | undefined,
  format: (value: number | null | undefined) => ComponentChildren,
  hint?: string,
): Column<Row> {
  return { title, hint, order, kind: "number", cell: (row) => format(order(row)) };
}
