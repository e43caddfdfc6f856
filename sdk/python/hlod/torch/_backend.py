"""The function that torch.compile calls with each graph that Dynamo captures."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._inductor import config as inductor_config

from hlod.torch._floats import keep_floats_variable
from hlod.torch._freeze import find_weights, freeze
from hlod.torch._graph import Graph
from hlod.torch._options import Options
from hlod.torch._partition import partition
from hlod.torch._source import program_name
from hlod.torch._updates import hoist_updates


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """AOTAutograd makes the graph functional, and derives its backward graph.

    It is given no decompositions. Tracing them takes longer than all the rest of a compile, and
    would hide from the table the ops that it lowers whole. So each node is decomposed only when
    it turns out to have no rule.
    """
    chosen = Options.parse(options or {}, mode)
    name = name or program_name(module.graph)
    keep_floats_variable(module)
    weights = find_weights(module, example_inputs) if chosen.freeze else {}

    def compiler(name: str, traced: fx.GraphModule, _inputs: Sequence[Any]) -> Graph:
        return Graph(traced, name, chosen)

    def forward_compiler(
        is_inference: bool, traced: fx.GraphModule, inputs: Sequence[Any]
    ) -> Graph:
        if weights:
            freeze(traced.graph, weights, is_inference)
        if is_inference:
            hoist_updates(traced.graph)
        return compiler(name, traced, inputs)

    compile_ = aot_autograd(
        inference_compiler=partial(forward_compiler, True),
        fw_compiler=partial(forward_compiler, False),
        bw_compiler=partial(compiler, f"{name}_backward"),
        partition_fn=partition,
        keep_inference_input_mutations=True,
    )
    # Despite its name, this setting is what has FX keep a draw whose result is not used.
    with inductor_config.patch(fallback_random=True):
        compiled: Callable[..., Any] = compile_(module, example_inputs)
    return compiled
