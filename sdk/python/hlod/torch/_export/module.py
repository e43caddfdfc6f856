"""Lowers a whole program to one module.

The module takes the user's inputs, then the state, and then the weights as fixed arguments. State
is a parameter or a buffer that the program updates. The module returns the user's outputs, and
then the new value of each argument that the program updates.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from hlod._error import Error
from hlod.torch import _hlo as hlo
from hlod.torch._export.program import Held, new_values, placeholders, returned
from hlod.torch._lowering import Foreign, NoLowering, lower, why_foreign
from hlod.torch._nodes import Values, example
from hlod.torch._source import function_name

_NUMBER_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}


class Lowered(NamedTuple):
    text: str
    inputs: list[str]
    weights: list[Held]
    outputs: list[str]


def lower_program(
    program: ExportedProgram, held: Sequence[Held], checks: bool, target: str
) -> Lowered:
    graph, updates = program.graph, new_values(program)
    values: Values = {
        node: operator.attrgetter(node.target)(program.graph_module)
        for node in graph.find_nodes(op="get_attr")
    }
    arguments: list[tuple[str, list[fx.Node]]] = []
    tokens = []  # These are empty tensors, which only put effects in order.
    for spec, node in placeholders(program):
        if isinstance(spec.arg, ConstantArgument):
            values[node] = spec.arg.value
        elif spec.kind is InputKind.USER_INPUT and isinstance(example(node), torch.Tensor):
            arguments.append((node.name, [node]))
        elif spec.kind is InputKind.TOKEN:
            tokens.append(node)
        else:
            values[node] = Foreign(f"{node.name} is not a tensor")
    weights = []
    for each in held:
        if any(node in updates for node in each.nodes):
            arguments.append((each.names[0], each.nodes))
        elif any(node.users for node in each.nodes):
            weights.append(each)

    with hlo.Module(function_name(graph)) as module:
        for name, nodes in arguments + [(each.names[0], each.nodes) for each in weights]:
            traced = example(nodes[0])
            if reason := why_foreign(traced):
                raise Error(f"cannot export {name}: {reason}")
            values.update(dict.fromkeys(nodes, hlo.parameter(traced.dtype, traced.shape)))
        values.update({node: hlo.full(0, torch.float32, [0]) for node in tokens})
        _lower_nodes(graph, values, module)
        results = list(_user_outputs(program, values))
        for name, nodes in arguments:
            for node in filter(updates.__contains__, nodes):
                old, new = values[node], values[updates[node]]
                results.append((f"new {name}", new.to(old.dtype).expand(old.shape)))
        if checks:
            _assert_checks(module, target)
        text = module.text([value for _, value in results])
    return Lowered(text, [name for name, _ in arguments], weights, [name for name, _ in results])


def _lower_nodes(graph: fx.Graph, values: Values, module: hlo.Module) -> None:
    try:
        for node in graph.nodes:
            if node.op == "call_function":
                values[node] = lower(node, values)
            if module.supplies:
                raise NoLowering(node, "it takes its random numbers from PyTorch in each run")
    except NoLowering as failure:
        raise Error(str(failure)) from failure.__cause__


def _assert_checks(module: hlo.Module, target: str) -> None:
    """Has the run itself end at a check that fails, since no Python will look afterwards."""
    hlo.set_origin("check", None)
    for check in module.checks:
        if target.startswith("cuda"):
            raise Error(
                f"a run on a GPU cannot stop with the error '{check.message}'; "
                "pass checks=False to export the model without its checks"
            )
        escaped = "".join(f"\\{byte:02X}" for byte in check.message.encode(errors="replace"))
        hlo.instructions(
            "custom-call",
            [],
            check.holds,
            custom_call_target='"hlod.Assert"',
            api_version="API_VERSION_TYPED_FFI",
            custom_call_has_side_effect=True,
            backend_config=f'{{message = "{escaped}"}}',
        )


def _user_outputs(program: ExportedProgram, values: Values) -> Iterator[tuple[str, hlo.Value]]:
    """A number becomes an array of rank 0. None and strings are left out."""
    leaves = [value for spec, value in returned(program) if spec.kind is OutputKind.USER_OUTPUT]
    for name, leaf in zip(_leaf_names(program.call_spec.out_spec, "output"), leaves, strict=True):
        value = values[leaf] if isinstance(leaf, fx.Node) else leaf
        if isinstance(value, hlo.Value):
            yield name, value
        elif type(value) in _NUMBER_TYPES:
            yield name, hlo.full(value, _NUMBER_TYPES[type(value)])
        elif not isinstance(value, str | None):
            raise Error(f"cannot export {name}, which is neither a tensor nor a number")


def _leaf_names(tree: Any, name: str) -> Iterator[str]:
    """Names a pytree's leaves by their keys where it has any, and otherwise by their positions."""
    if tree.is_leaf():
        yield name
        return
    children = tree.children() if hasattr(tree, "children") else tree.children_specs
    keys = getattr(tree.context, "_fields", tree.context)
    if not isinstance(keys, Sequence) or [type(key) for key in keys] != [str] * len(children):
        keys = range(len(children))
    for key, child in zip(keys, children, strict=True):
        yield from _leaf_names(child, f"{name}.{key}")
