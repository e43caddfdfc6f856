"""Brings an ExportedProgram to the form that is lowered: functional, and with every size known."""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from hlod._error import Error
from hlod.torch._export import safetensors
from hlod.torch._nodes import example


class Held(NamedTuple):
    """One of the model's own tensors."""

    tensor: torch.Tensor
    names: list[str]
    """A tied tensor has several."""
    nodes: list[fx.Node]
    is_in_checkpoint: bool


def prepare(
    program: ExportedProgram, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None
) -> tuple[ExportedProgram, list[Held]]:
    """Leaves the caller's program as it is."""
    idle = {
        spec.target: program.state_dict[spec.target]
        for spec, node in placeholders(program)
        if spec.kind is InputKind.BUFFER and spec.persistent and not node.users
    }
    program = _functional(_specialized(_traceable(program), args, kwargs))
    return program, _held_tensors(program, program.state_dict | idle)


def placeholders(program: ExportedProgram) -> Iterator[tuple[Any, fx.Node]]:
    nodes = program.graph.find_nodes(op="placeholder")
    return zip(program.graph_signature.input_specs, nodes, strict=True)


def returned(program: ExportedProgram) -> Iterator[tuple[Any, Any]]:
    values = program.graph.output_node().args[0]
    return zip(program.graph_signature.output_specs, values, strict=True)


def new_values(program: ExportedProgram) -> dict[fx.Node, fx.Node]:
    """Maps each placeholder that the program writes to, to its new value."""
    inputs, held = {}, {}
    for spec, node in placeholders(program):
        inputs[node.name], held[spec.target] = node, node
    return {
        (inputs if spec.kind is OutputKind.USER_INPUT_MUTATION else held)[spec.target]: value
        for spec, value in returned(program)
        if spec.kind.name.endswith("_MUTATION")
    }


def _traceable(program: ExportedProgram) -> ExportedProgram:
    """Gives a copy in which PyTorch can make the update of any of the model's tensors functional.

    It cannot for a constant, or for a buffer that has a second name. A cache of keys and values is
    often both. So constants become buffers, and a name that the graph never uses gets a stand-in.
    """
    changed = copy.copy(program)
    changed._state_dict, changed._constants = dict(program.state_dict), dict(program.constants)
    specs = []
    for spec, node in placeholders(program):
        if spec.kind is InputKind.CONSTANT_TENSOR:
            spec = dataclasses.replace(spec, kind=InputKind.BUFFER, persistent=False)
        if spec.kind is InputKind.BUFFER:
            tensors = changed.state_dict if spec.persistent else changed.constants
            # torch.export.load gives views, on which the trace of torch.tensor would fail.
            x = tensors[spec.target].detach()
            tensors[spec.target] = x if node.users else torch.empty_like(x)
        specs.append(spec)
    changed._graph_signature = dataclasses.replace(program.graph_signature, input_specs=specs)
    return changed


def _specialized(
    program: ExportedProgram, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None
) -> ExportedProgram:
    """Tracing the program again fixes its sizes, and checks them against what it assumes."""
    if args is None and kwargs is None:
        if not any(map(_is_symbolic, program.graph.find_nodes(op="placeholder"))):
            return program
        if program.example_inputs is None:
            raise Error("the program has dynamic sizes and no example; pass `args`", "usage")
        args, kwargs = program.example_inputs
    if isinstance(args, torch.Tensor):
        raise Error("args must be a tuple of inputs, such as (x,)", "usage")
    module, refusal = program.module(), "the program does not take these inputs"
    # The trace would merge two inputs that are one tensor, and would keep the keywords' order.
    structure = program.call_spec.in_spec
    _, names = pytree.tree_unflatten([None] * structure.num_leaves, structure)
    named = {name: kwargs[name] for name in [*names, *kwargs] if name in kwargs} if kwargs else {}
    inputs = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, (tuple(args or ()), named))
    try:
        sized = torch.export.export(module, *inputs)
    except Exception as error:
        raise Error(f"{refusal}: {_summary(error)}") from error
    # PyTorch's guards look only at sizes.
    for old, new in zip(_input_kinds(program), _input_kinds(sized), strict=True):
        if old != new:
            raise Error(f"{refusal}: one is {new}, in place of {old}")
    return sized


def _input_kinds(program: ExportedProgram) -> list[str]:
    inputs = [example(n) for spec, n in placeholders(program) if spec.kind is InputKind.USER_INPUT]
    return [
        f"a {x.dtype} tensor of rank {x.dim()}" if isinstance(x, torch.Tensor) else "a constant"
        for x in inputs
    ]


def _is_symbolic(node: fx.Node) -> bool:
    traced = example(node)
    sizes = traced.shape if isinstance(traced, torch.Tensor) else [traced]
    return any(isinstance(size, torch.SymInt) for size in sizes)


def _functional(program: ExportedProgram) -> ExportedProgram:
    """Expands only the ops that AOTAutograd does, so the table sees what torch.compile shows it."""
    composite = torch.DispatchKey.CompositeImplicitAutograd
    table = torch.export.default_decompositions()
    table = {op: each for op, each in table.items() if op.has_kernel_for_dispatch_key(composite)}
    try:
        return program.run_decompositions(table)
    except (AssertionError, RuntimeError) as error:
        raise Error(
            "PyTorch cannot make the program functional, as when it updates a tensor that shares "
            f"memory with another: {_summary(error)}"
        ) from error


def _summary(error: Exception) -> str:
    return str(error).partition("\n\n")[0]


def _held_tensors(program: ExportedProgram, state_dict: dict[str, torch.Tensor]) -> list[Held]:
    """Lists the state_dict in its order, and then the other tensors that the graph uses."""
    nodes = {spec.target: node for spec, node in placeholders(program)}
    updated = new_values(program)
    tensors = state_dict | {
        name: value
        for name, value in program.constants.items()
        if isinstance(value, torch.Tensor)
        and name in nodes
        and (nodes[name].users or nodes[name] in updated)
    }
    tied: dict[Hashable, list[str]] = defaultdict(list)
    for name, x in tensors.items():
        safetensors.check(name, x)
        view = (x.device, x.data_ptr(), x.dtype, x.shape, x.stride(), x.is_conj(), x.is_neg())
        tied[view if x.numel() else name].append(name)
    return [
        Held(
            tensors[names[0]],
            names,
            [nodes[name] for name in names if name in nodes],
            is_in_checkpoint=names[0] in state_dict,
        )
        for names in tied.values()
    ]
