"""Writes an ExportedProgram as a model that runs without PyTorch: a .hlox file and a checkpoint.

The module takes the user's inputs, then the state, and then the weights as fixed arguments. State
is a parameter or a buffer that the program updates. The module returns the user's outputs, and
then the new value of each argument that the program updates.
"""

import io
import json
import operator
import os
import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

import hlod
from hlod import _native
from hlod._error import Error
from hlod.torch import _hlo as hlo
from hlod.torch import _safetensors
from hlod.torch._lowering import Foreign, NoLowering, lower, why_foreign
from hlod.torch._nodes import Values, example
from hlod.torch._source import function_name

_NUMBER_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}


class _Held(NamedTuple):
    """One of the model's own tensors."""

    tensor: torch.Tensor
    names: list[str]
    """A tied tensor has several."""
    nodes: list[fx.Node]
    is_in_checkpoint: bool


class _Lowered(NamedTuple):
    text: str
    inputs: list[str]
    weights: list[_Held]
    outputs: list[str]


def export(
    program: ExportedProgram,
    path: str | os.PathLike[str],
    *,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    level: str | int = "2",
    target: str = "cpu",
    checks: bool = True,
) -> None:
    """Writes "model.hlox", and the state_dict beside it as "model.safetensors".

    `args` and `kwargs` are example inputs, whose sizes the program's dynamic dimensions take. By
    default they are those that it was exported with. With `checks=False`, data that PyTorch would
    refuse, such as an index out of range, gives some result and no error.
    """
    if not isinstance(program, ExportedProgram):
        given = type(program).__name__
        raise Error(f"export takes what torch.export.export returns, and not a {given}", "usage")
    path = Path(path)
    checkpoint = path.with_name(path.name.removesuffix(".hlox") + ".safetensors")
    try:
        _check_destinations(path, checkpoint)
        # Both files are whole before either takes its name.
        staging = tempfile.TemporaryDirectory(prefix=".hlod-", dir=path.parent)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}", "environment") from error
    with staging as folder:
        program = _functional(_specialized(program, args, kwargs))
        held = _held_tensors(program)
        lowered = _lower_program(program, held, checks, target)
        fixed = range(len(lowered.inputs), len(lowered.inputs) + len(lowered.weights))
        executable = hlod.compile(lowered.text, level, target, fixed=fixed, label=str(path))
        executable.promote()
        _save_model(executable, lowered, Path(folder, path.name))
        try:
            with Path(folder, checkpoint.name).open("wb") as file:
                _safetensors.write(file, {x.names[0]: x.tensor for x in held if x.is_in_checkpoint})
            for each in checkpoint, path:
                Path(folder, each.name).replace(each)
        except OSError as error:
            raise Error(f"cannot write {checkpoint}: {error.strerror}", "environment") from error


def _check_destinations(path: Path, checkpoint: Path) -> None:
    for each in path, checkpoint:
        if each.exists() and not each.is_file():
            raise Error(f"cannot write {each}: it is not a plain file", "environment")
    # A downloaded model's own weights are often named "model.safetensors" too.
    if checkpoint.exists() and not path.exists() and not _safetensors.is_ours(checkpoint):
        raise Error(
            f"{checkpoint} would be replaced, but is no part of an earlier export; "
            "move it, or export to another path",
            "usage",
        )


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
    module, refusal = _traceable(program), "the program does not take these inputs"
    try:
        sized = torch.export.export(module, tuple(args or ()), dict(kwargs or {}))
    except Exception as error:
        reason = str(error).partition("\n\n")[0]
        raise Error(f"{refusal}: {reason}") from error
    # PyTorch's guards look only at sizes.
    for old, new in zip(_input_kinds(program), _input_kinds(sized), strict=True):
        if old != new:
            raise Error(f"{refusal}: one is {new}, in place of {old}")
    return sized


def _traceable(program: ExportedProgram) -> fx.GraphModule:
    """torch.export.load makes constants views, on which the trace of torch.tensor would fail."""
    module = program.module()
    for each in module.modules():
        tensors = {name: x for name, x in vars(each).items() if isinstance(x, torch.Tensor)}
        vars(each).update({name: x.detach() for name, x in tensors.items()})
    return module


def _input_kinds(program: ExportedProgram) -> list[str]:
    inputs = [example(n) for spec, n in _placeholders(program) if spec.kind is InputKind.USER_INPUT]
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
    return program.run_decompositions(
        {op: expand for op, expand in table.items() if op.has_kernel_for_dispatch_key(composite)}
    )


def _placeholders(program: ExportedProgram) -> Iterator[tuple[Any, fx.Node]]:
    nodes = program.graph.find_nodes(op="placeholder")
    return zip(program.graph_signature.input_specs, nodes, strict=True)


def _held_tensors(program: ExportedProgram) -> list[_Held]:
    """Lists the state_dict in its order, and then the other tensors that the graph uses."""
    nodes = {spec.target: node for spec, node in _placeholders(program)}
    updated = _updates(program)
    tensors = program.state_dict | {
        name: value
        for name, value in program.constants.items()
        if isinstance(value, torch.Tensor)
        and name in nodes
        and (nodes[name].users or nodes[name] in updated)
    }
    tied: dict[Hashable, list[str]] = defaultdict(list)
    for name, x in tensors.items():
        _safetensors.check(name, x)
        view = (x.device, x.data_ptr(), x.dtype, x.shape, x.stride(), x.is_conj(), x.is_neg())
        tied[view if x.numel() else name].append(name)
    return [
        _Held(
            tensors[names[0]],
            names,
            [nodes[name] for name in names if name in nodes],
            is_in_checkpoint=names[0] in program.state_dict,
        )
        for names in tied.values()
    ]


def _returned(program: ExportedProgram) -> Iterator[tuple[Any, Any]]:
    values = program.graph.output_node().args[0]
    return zip(program.graph_signature.output_specs, values, strict=True)


def _updates(program: ExportedProgram) -> dict[fx.Node, fx.Node]:
    """Maps each placeholder that the program writes to, to its new value."""
    inputs, held = {}, {}
    for spec, node in _placeholders(program):
        inputs[node.name], held[spec.target] = node, node
    return {
        (inputs if spec.kind is OutputKind.USER_INPUT_MUTATION else held)[spec.target]: value
        for spec, value in _returned(program)
        if spec.kind.name.endswith("_MUTATION")
    }


def _lower_program(
    program: ExportedProgram, held: Sequence[_Held], checks: bool, target: str
) -> _Lowered:
    graph, updates = program.graph, _updates(program)
    values: Values = {
        node: operator.attrgetter(node.target)(program.graph_module)
        for node in graph.find_nodes(op="get_attr")
    }
    arguments: list[tuple[str, list[fx.Node]]] = []
    for spec, node in _placeholders(program):
        if isinstance(spec.arg, ConstantArgument):
            values[node] = spec.arg.value
        elif spec.kind is InputKind.USER_INPUT and isinstance(example(node), torch.Tensor):
            arguments.append((node.name, [node]))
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
        _lower_nodes(graph, values, module)
        results = list(_user_outputs(program, values))
        for name, nodes in arguments:
            for node in filter(updates.__contains__, nodes):
                old, new = values[node], values[updates[node]]
                results.append((f"new {name}", new.to(old.dtype).expand(old.shape)))
        if checks:
            _assert_checks(module, target)
        text = module.text([value for _, value in results])
    return _Lowered(text, [name for name, _ in arguments], weights, [name for name, _ in results])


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
    leaves = [value for spec, value in _returned(program) if spec.kind is OutputKind.USER_OUTPUT]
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


def _save_model(executable: hlod.Executable, lowered: _Lowered, path: Path) -> None:
    """The weights that no state_dict has go with the code, so that any checkpoint will serve."""
    manifest = {
        "version": 1,
        "weights": [each.names for each in lowered.weights],
        "inputs": lowered.inputs,
        "outputs": lowered.outputs,
    }
    own = io.BytesIO()
    _safetensors.write(
        own, {x.names[0]: x.tensor for x in lowered.weights if not x.is_in_checkpoint}
    )
    _native.save_model(executable._handle, os.fsencode(path), json.dumps(manifest), own.getvalue())
