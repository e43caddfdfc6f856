"""Runs one of AOTAutograd's graphs, as compiled parts with PyTorch's own ops between them."""

import itertools
import logging
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from torch import fx

from hlod._error import Error
from hlod.torch._lowering import NoLowering
from hlod.torch._nodes import Values, call, is_reading, is_view, numbers_drawn
from hlod.torch._options import Options
from hlod.torch._part import Part

MOST_DRAWN = 2**25
"""A part holds all its random numbers at once, so a graph is cut where it would draw more."""

_MANY_STEPS, _MANY_NODES = 32, 128

_log = logging.getLogger("hlod")
_logged: set[str] = set()


class InPyTorch:
    """Nodes that eager PyTorch runs."""

    def __init__(self, nodes: Sequence[fx.Node]) -> None:
        self.nodes = nodes

    def run(self, values: Values) -> None:
        for node in self.nodes:
            values[node] = call(node, values)


Step = Part | InPyTorch


class Graph:
    """A graph starts as one part. When a node turns out to have no lowering, its part is split
    around it. So the sizes that a part is compiled for may come from the data.
    """

    def __init__(self, module: fx.GraphModule, name: str, options: Options) -> None:
        # This has AOTAutograd pass a list, which a call clears so that inputs are freed early.
        self._boxed_call = True
        self._name, self._options = name, options
        graph = module.graph
        self._inputs = graph.find_nodes(op="placeholder")
        self._constants = {
            node: operator.attrgetter(node.target)(module)
            for node in graph.find_nodes(op="get_attr")
        }
        self._output = graph.output_node()
        self._nodes = [
            each
            for node in graph.nodes
            if node.op == "call_function" and not _is_item(node)
            for each in _with_items(node)
        ]
        self._last_users = {
            each: node for node in [*self._nodes, self._output] for each in node.all_input_nodes
        }
        self._part_numbers = itertools.count(2)
        self._steps = self._with_lifetimes([*map(self._part, _by_draws(self._nodes))])

    def __call__(self, inputs: list[Any]) -> Any:
        values = self._constants | dict(zip(self._inputs, inputs, strict=True))
        inputs.clear()
        # Another thread may split a part meanwhile, so a call keeps to its own list of steps.
        steps, done = self._steps, 0
        while done < len(steps):
            step, dying = steps[done]
            try:
                step.run(values)
            except NoLowering as failure:
                pieces = self._with_lifetimes(self._split(step, failure))
                self._steps = steps = [*steps[:done], *pieces, *steps[done + 1 :]]
                continue
            for node in dying:
                values.pop(node, None)
            done += 1
        return fx.node.map_arg(self._output.args[0], values.__getitem__)

    def _split(self, part: Step, failure: NoLowering) -> list[Step]:
        # A view or a reading computes nothing, so leaving one to PyTorch is not a fallback.
        if not (failure.node and (is_view(failure.node) or is_reading(failure.node))):
            if not self._options.fallback:
                raise Error(str(failure)) from failure.__cause__
            _log_once(failure)
        if failure.node is None:
            return [InPyTorch(part.nodes)]
        left_out = list(_with_items(failure.node))
        start = part.nodes.index(failure.node)
        before, after = part.nodes[:start], part.nodes[start + len(left_out) :]
        # Each split goes through all that follows it. Halving that keeps the total from growing
        # with the square of the graph's size, and one more cut is little among so many.
        is_halved = len(self._steps) > _MANY_STEPS and len(after) > _MANY_NODES
        rest = _halves(after) if is_halved else [after]
        return [self._part(before), InPyTorch(left_out), *map(self._part, rest)]

    def _part(self, nodes: Sequence[fx.Node]) -> Part:
        """Each has a name of its own, or the daemon would take it for a recompile of another."""
        if not nodes or nodes[0] is self._nodes[0]:
            return Part(nodes, self._name, self._options)
        return Part(nodes, f"{self._name}_part{next(self._part_numbers)}", self._options)

    def _with_lifetimes(self, steps: list[Step]) -> list[tuple[Step, list[fx.Node]]]:
        """Pairs each step with the values that nothing needs after it."""
        return [(step, self._dying_in(step)) for step in steps if step.nodes]

    def _dying_in(self, step: Step) -> list[fx.Node]:
        if step.nodes[-1] is self._nodes[-1]:
            return []  # What is left goes when the call returns.
        inside = set(step.nodes)
        touched = step.inputs if isinstance(step, Part) else _touched_by(step.nodes)
        return [node for node in touched if self._last_users.get(node, node) in inside]


def _by_draws(nodes: Sequence[fx.Node]) -> Iterator[Sequence[fx.Node]]:
    start = drawn = 0
    for index, node in enumerate(nodes):
        count = numbers_drawn(node)
        if count and drawn and drawn + count > MOST_DRAWN:
            yield nodes[start:index]
            start, drawn = index, 0
        drawn += count
    yield nodes[start:]


def _halves(nodes: Sequence[fx.Node]) -> list[Sequence[fx.Node]]:
    middle = len(nodes) // 2
    while _is_item(nodes[middle]):
        middle -= 1
    return [nodes[:middle], nodes[middle:]]


def _is_item(node: fx.Node) -> bool:
    return node.target is operator.getitem and node.args[0].op == "call_function"


def _with_items(node: fx.Node) -> Iterator[fx.Node]:
    """Keeps an op of several results with the nodes that pick them, so no step gets a tuple."""
    yield node
    for user in node.users:
        if _is_item(user) and user.args[0] is node:
            yield from _with_items(user)


def _touched_by(nodes: Sequence[fx.Node]) -> list[fx.Node]:
    return [each for node in nodes for each in (node, *node.all_input_nodes)]


def _log_once(failure: NoLowering) -> None:
    """A model's layers repeat, so an op is named only the first time."""
    if failure.what not in _logged:
        _logged.add(failure.what)
        _log.warning("hlod: %s. It runs in PyTorch.", failure)
