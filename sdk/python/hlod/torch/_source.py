"""Finds the line of the user's program that made a node."""

import re
from functools import lru_cache
from typing import NamedTuple

from torch import fx

_FRAME = re.compile(r'^ *File "(.*)", line (\d+), in (.*)$', re.MULTILINE)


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


@lru_cache(maxsize=4096)
def _best_frame(trace: str) -> Frame | None:
    frames = [Frame(file, int(line), function) for file, line, function in _FRAME.findall(trace)]
    return min(reversed(frames), key=_remoteness, default=None)


def _remoteness(frame: Frame) -> int:
    return ("-packages/" in frame.file) + ("-packages/torch/" in frame.file)
