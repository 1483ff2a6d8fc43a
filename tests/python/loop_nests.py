"""What the loops of a model's kernels do, whatever they are called."""

import re
from typing import NamedTuple

LOOP = re.compile(r"(for|parallel|unrolled|vector)(?:<\d+>)? (\w+) < (.*):")
TERM = re.compile(r"add= mul\((.*?\]\)*), (.*)\)")


class Loop(NamedTuple):
    kind: str
    extent: int | None  # None unless it is a constant
    role: str  # What it steps through


def statements(model):
    """Each line of the loops, with the (kind, index, extent) of those around it."""
    around = []
    for line in model.explain("loops").splitlines():
        depth = len(line) - len(line.lstrip())
        around = [(at, loop) for at, loop in around if at < depth]
        if loop := LOOP.fullmatch(line.strip()):
            kind, index, extent = loop.groups()
            around.append((depth, (kind, index, int(extent) if extent.isdigit() else None)))
        else:
            yield line.strip(), [loop for _, loop in around]


def moves(index, text):
    return re.search(rf"\b{index}\b", text) is not None


def matmul_nests(model):
    """For each multiply-add, its loops from the outside in, over rows, columns or terms."""
    roles = {(True, False): "rows", (False, True): "columns", (True, True): "terms"}
    return [
        [
            Loop(kind, extent, roles.get((moves(i, term[1]), moves(i, term[2])), "neither"))
            for kind, i, extent in loops
        ]
        for line, loops in statements(model)
        if (term := TERM.search(line))
    ]


def serial_order(nest):
    return [loop.role for loop in nest if loop.kind == "for"]


def contiguous_output_lanes(model):
    """The lanes of each store to an output that writes neighbouring elements."""
    return [
        loops[-1][2]
        for line, loops in statements(model)
        if (store := re.match(r"out\w*\[(.*?)\] = ", line))
        and loops[-1][0] == "vector"
        and loops[-1][1] in store[1].split(" + ")
    ]
