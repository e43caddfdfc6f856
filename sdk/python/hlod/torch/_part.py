"""A run of nodes that is compiled as one module, once for each signature that it is called with."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

from torch import fx

from hlod.torch._nodes import Values, call
from hlod.torch._options import Options
from hlod.torch._signature import Signatures, SteadySignatures, TensorType, is_steady, signature
from hlod.torch._specialization import Specialization
from hlod.torch._storage import inputs_whose_offsets_matter
from hlod.torch._variables import Variables

MOST_LOADED = 128
"""A part keeps the specialisations that it used last. The others stay in the daemon's cache."""


class Part:
    def __init__(self, nodes: Sequence[fx.Node], name: str, options: Options) -> None:
        self.nodes = nodes
        self.inputs = _inputs_of(nodes)
        self._variables = variables = Variables(nodes, self.inputs)
        nodes = variables.compiled
        inside, taken = set(nodes), _inputs_of(nodes) if variables.prologue else self.inputs
        outputs = [node for node in nodes if not inside.issuperset(node.users)]
        self._steady = SteadySignatures([node for node in taken if is_steady(node)])
        self._others = [x for x in taken if not is_steady(x) and x not in variables.nodes]
        self._varying = [node for node in taken if node in variables.nodes]
        self._placed = inputs_whose_offsets_matter(nodes, set(taken), outputs)

        # A specialisation sees only the signatures, so it is right for any inputs that have them.
        @lru_cache(MOST_LOADED)
        def specialization(
            steady: Signatures, others: tuple[Hashable, ...], *offsets: int
        ) -> Specialization:
            known = dict(steady) | dict(zip(self._others + self._varying, others, strict=True))
            for node, offset in zip(self._placed, offsets, strict=True):
                if isinstance(placed := known[node], TensorType):
                    known[node] = placed._replace(offset=offset)
            inputs = {node: known[node] for node in taken}
            return Specialization(nodes, inputs, outputs, name, options)

        self._specialization = specialization

    def run(self, values: Values) -> None:
        """Adds its outputs to `values`. If it raises NoLowering, it has had no effect."""
        for node in self._variables.prologue:
            values[node] = call(node, values)
        others = [signature(values[node]) for node in self._others]
        others += [
            self._variables.signature(x, values) or signature(values[x]) for x in self._varying
        ]
        offsets = [values[node].storage_offset() for node in self._placed]
        self._specialization(self._steady.of(values), tuple(others), *offsets).run(values)


def _inputs_of(nodes: Sequence[fx.Node]) -> list[fx.Node]:
    inside = set(nodes)
    used = (each for node in nodes for each in node.all_input_nodes if each not in inside)
    return list(dict.fromkeys(used))
