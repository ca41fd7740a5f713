"""The table that a run of the benchmarks ends with. Rows come from show() and its kin in meters."""

from typing import NamedTuple


class Row(NamedTuple):
    """The spread is that of the ratio where there is one, and otherwise that of our figure."""

    measure: str
    ours: str = ""
    peer: str = ""
    ratio: str = ""
    spread: str = ""
    target: str = ""
    verdict: str = ""


HEADING = Row("Measure", "Ours", "The peer's", "Ratio", "Spread", "Target", "Verdict")
rows = []


def add(row, keep=True):
    """Prints it now, and with `keep` in the table too."""
    if keep:
        rows.append(row)
    target = row.target and f"target {row.target}:"
    rest = "  ".join(filter(None, (row.peer, row.ratio, row.spread, target, row.verdict)))
    print(f"{row.measure:<66} {row.ours:>12}  {rest}".rstrip(), flush=True)


def render():
    """As Markdown, with its columns aligned."""
    widths = [max(map(len, column)) for column in zip(HEADING, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    lines = (map(str.ljust, row, widths) for row in (HEADING, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
