"""Prints the line table of each code object in some large modules, with Python's reading of it."""

import argparse
import asyncio.base_events
import dis
import json
import sys
import types

GAPS = (
    "def gaps(x):\n"
    + "\n" * 5000
    + "    while x:\n"
    + "\n" * 300
    + "        x = ["
    + "x," * 400
    + "]"
)


def walk(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from walk(constant)


def describe(code):
    if hasattr(code, "co_lines"):
        table = code.co_linetable
        lines = [
            (at, line)
            for start, end, line in code.co_lines()
            if end > start
            for at in (start, end - 2)
        ]
    else:
        table, lines = code.co_lnotab, list(dis.findlinestarts(code))
    return [sys.version_info.minor, code.co_firstlineno, table.hex(), lines]


modules = [
    module.__loader__.get_code(module.__name__) for module in (argparse, asyncio.base_events)
]
modules.append(compile(GAPS, "gaps.py", "exec"))
json.dump([describe(code) for module in modules for code in walk(module)], sys.stdout)
