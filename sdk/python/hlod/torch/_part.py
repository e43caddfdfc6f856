"""A run of nodes that is compiled as one module, once for each signature that it is called with."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

from torch import fx

from hlod.torch._nodes import Values
from hlod.torch._options import Options
from hlod.torch._signature import Signatures, SteadySignatures, is_steady, signature
from hlod.torch._specialization import Specialization

MOST_LOADED = 128
"""A part keeps the specialisations that it used last. The others stay in the daemon's cache."""


class Part:
    def __init__(self, nodes: Sequence[fx.Node], name: str, options: Options) -> None:
        inside = set(nodes)
        used = (each for node in nodes for each in node.all_input_nodes if each not in inside)
        self.nodes = nodes
        self.inputs = list(dict.fromkeys(used))
        outputs = [node for node in nodes if not inside.issuperset(node.users)]
        self._steady = SteadySignatures([node for node in self.inputs if is_steady(node)])
        self._others = [node for node in self.inputs if not is_steady(node)]

        # A specialisation sees only the signatures, so it is right for any inputs that have them.
        @lru_cache(MOST_LOADED)
        def specialization(steady: Signatures, others: tuple[Hashable, ...]) -> Specialization:
            known = dict(steady) | dict(zip(self._others, others, strict=True))
            inputs = {node: known[node] for node in self.inputs}
            return Specialization(nodes, inputs, outputs, name, options)

        self._specialization = specialization

    def run(self, values: Values) -> None:
        """Adds its outputs to `values`. If it raises NoLowering, it has had no effect."""
        others = tuple([signature(values[node]) for node in self._others])
        self._specialization(self._steady.of(values), others).run(values)
