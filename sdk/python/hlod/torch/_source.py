"""Finds the line of the user's program that made a node."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import fx

_FRAME = re.compile(r'^ *File "(.*)", line (\d+), in (.*)$', re.MULTILINE)
_graphs_named: Counter[tuple[str, bool]] = Counter()


class Frame(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def source_of(node: fx.Node) -> Frame | None:
    """The innermost frame outside installed packages, or else the innermost outside PyTorch."""
    return _best_frame(node.meta.get("stack_trace") or "")


def function_name(graph: fx.Graph) -> str:
    """The name of the function that was traced."""
    outermost = (_FRAME.search(node.meta.get("stack_trace") or "") for node in graph.nodes)
    return next((match[3] for match in outermost if match), "graph")


def program_name(graph: fx.Graph) -> str:
    """The function's name, with a number if an earlier graph has taken it.

    The daemon takes modules with one name and the same ops for recompiles of one program, which
    the layers of a model are not. Graphs with symbolic sizes are numbered apart, so that the first
    keeps the name of the graph of fixed sizes that it follows.
    """
    examples = [node.meta.get("example_value") for node in graph.find_nodes(op="placeholder")]
    key = name, _ = function_name(graph), any(isinstance(x, torch.SymInt) for x in examples)
    _graphs_named[key] += 1
    return name if _graphs_named[key] == 1 else f"{name}_{_graphs_named[key]}"


@lru_cache(maxsize=4096)
def _best_frame(trace: str) -> Frame | None:
    frames = [Frame(file, int(line), function) for file, line, function in _FRAME.findall(trace)]
    return min(reversed(frames), key=_remoteness, default=None)


def _remoteness(frame: Frame) -> int:
    return ("-packages/" in frame.file) + ("-packages/torch/" in frame.file)
