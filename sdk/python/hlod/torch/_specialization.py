"""A part of a graph, compiled for one signature, and the work around each of its runs."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._C._dynamo.guards import _empty_strided_cpu

import hlod
from hlod.torch import _hlo as hlo
from hlod.torch import _storage, _strides
from hlod.torch._freeze import Bindings, is_frozen
from hlod.torch._layouts import result_strides
from hlod.torch._lowering import NoLowering, lower
from hlod.torch._nodes import Values, call, is_update, is_view
from hlod.torch._options import Options
from hlod.torch._pages import is_large, use_huge_pages
from hlod.torch._signature import Constant, TensorType


class _Argument(NamedTuple):
    node: fx.Node
    is_copied: bool
    """hlod cannot read it where it lies."""


class _Result(NamedTuple):
    node: fx.Node
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Specialization:
    """The module's arguments are the part's input tensors, and then what rules had supplied.
    Its results are new tensors, then new values for inputs, then the number of a failed check.

    Views never cross the boundary. The module returns a view's base, and PyTorch takes the view of
    that. So a view costs no copy, and has the strides and the aliases that it has in eager PyTorch.
    """

    def __init__(
        self,
        nodes: Sequence[fx.Node],
        inputs: Mapping[fx.Node, Hashable],
        outputs: Sequence[fx.Node],
        name: str,
        options: Options,
    ) -> None:
        self._outputs = outputs
        self._arguments: list[_Argument] = []
        self._results: list[_Result] = []
        self._updated_in_place: list[fx.Node] = []
        self._updated_by_copy: list[fx.Node] = []
        self._constants: Values = {}
        self._views: list[tuple[fx.Node, Callable[[Values], Any]]] = []

        with hlo.Module(name) as module:
            orders: dict[fx.Node, tuple[int, ...]] = {}
            values = {node: self._take(node, each, orders) for node, each in inputs.items()}
            for target in {node.args[0] for node in nodes if is_update(node)} & orders.keys():
                values[target] = hlo.updatable(values[target])
            updates: Values = {}
            for node in nodes:
                if is_update(node):
                    values[node] = updates[node.args[0]] = _new_value(node, inputs, values)
                    values[node.args[0]] = values[node]
                else:
                    values[node] = lower(node, values)
            self._plan_outputs(nodes, values)
            results = self._lay_out(values, updates, orders)
            self._supplies, self._checks = module.supplies, module.checks
            if self._checks:
                results.append(hlo.failed_check())
            text = module.text(results)
        self._large = [node for node, dtype, shape, _ in self._results if is_large(dtype, shape)]
        fixed = [
            position
            for position, (node, is_copied) in enumerate(self._arguments)
            if is_frozen(node) and not is_copied
        ]
        self._executable = _compile(text, name, options, fixed) if results else None
        self._bindings = Bindings(self._executable) if self._executable and fixed else None

    def run(self, values: Values) -> None:
        arguments = [
            values[node].clone(memory_format=torch.contiguous_format) if is_copied else values[node]
            for node, is_copied in self._arguments
        ]
        arguments += [supply(values) for supply in self._supplies]
        made = {
            node: _empty_strided_cpu(shape, strides, dtype)
            for node, dtype, shape, strides in self._results
        }
        for node in self._large:
            use_huge_pages(made[node])
        results = [*made.values(), *[values[node] for node in self._updated_in_place]]
        if self._checks:
            results.append(_empty_strided_cpu((), (), torch.int32))
        executable = self._executable
        if self._bindings:
            executable, arguments = self._bindings.bind(arguments)
        if executable:
            executable._run_at(
                [x.data_ptr() for x in arguments],
                [x.data_ptr() for x in results],
                torch.get_num_threads(),
            )
        if self._checks and (failed := results[-1].item()):
            raise self._checks[failed - 1].error()
        for node in self._updated_by_copy:
            values[node].copy_(made.pop(node))

        known = values | self._constants | made if self._views else self._constants | made
        for node, replay in self._views:
            known[node] = replay(known)
        for node in self._outputs:
            values[node] = known[node]

    def _take(self, node: fx.Node, signature: Hashable, orders: Values) -> Any:
        """Gives an input's value in the module, and notes the order of one read in place."""
        if not isinstance(signature, TensorType):
            return signature.value if isinstance(signature, Constant) else signature
        dtype, shape, strides, is_lazy, offset = signature
        hlo.current().placements[node] = strides, offset
        order = None if is_lazy else _strides.stored_order(shape, strides)
        self._arguments.append(_Argument(node, is_copied=order is None))
        if order is None:
            return hlo.parameter(dtype, shape)
        orders[node] = order
        return _strides.parameter(dtype, shape, order)

    def _plan_outputs(self, nodes: Sequence[fx.Node], values: Values) -> None:
        """Sorts what the outputs need into results, views and constants."""
        needed = set(self._outputs)
        for node in reversed(nodes):
            value = values[node]
            if node not in needed:
                continue
            if is_view(node) or is_update(node):
                self._views.append((node, _replay_of(node, values)))
                needed.update([node.args[0]] if is_update(node) else node.all_input_nodes)
            elif isinstance(value, hlo.Value):
                strides = result_strides(node, value.shape)
                self._results.append(_Result(node, value.dtype, value.shape, strides))
                if _storage.is_irregular(node, values):
                    pattern, move = _storage.relocation(node, values)
                    self._views.append((node, move))
                    needed.update(pattern)
            elif isinstance(value, tuple | list):
                raise NoLowering(node, "its results are used as a whole")
            else:
                self._constants[node] = value
        self._views.reverse()
        self._results.reverse()

    def _lay_out(self, values: Values, updates: Values, orders: Values) -> list[hlo.Value]:
        """Gives the results as they lie in memory."""
        for node, value in updates.items():
            if node in orders and len(orders[node]) == value.rank:
                self._updated_in_place.append(node)
            else:
                self._updated_by_copy.append(node)
                strides = _strides.strides_in(tuple(range(value.rank)), value.shape)
                self._results.append(_Result(node, value.dtype, value.shape, strides))
        results = [
            values[node].permute(_strides.stored_order(shape, strides))
            for node, _, shape, strides in self._results
        ]
        return results + [updates[node].permute(orders[node]) for node in self._updated_in_place]


def _replay_of(view: fx.Node, values: Values) -> Callable[[Values], Any]:
    """Makes the function that takes a view in PyTorch. Its sizes are worked out only once."""
    op, base = view.target, view.args[0]
    if is_update(view):
        return lambda known: known[base]
    if op in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
        op = partial(_view_or_copy, op)
    if not all(isinstance(values[each], int) for each in view.all_input_nodes[1:]):
        return lambda known: call(view, known)
    args, kwargs = fx.node.map_arg((view.args[1:], view.kwargs), values.__getitem__)
    return lambda known: op(known[base], *args, **kwargs)


def _view_or_copy(view: Callable[..., Any], x: torch.Tensor, shape: Sequence[int]) -> Any:
    """A reshape is traced as a view if the strides allow, and an op in PyTorch may give others."""
    try:
        return view(x, shape)
    except RuntimeError:
        return view(x.contiguous(), shape)


def _new_value(update: fx.Node, inputs: Mapping[fx.Node, Hashable], values: Values) -> hlo.Value:
    target, source = update.args[:2]
    old, new = values[target], values.get(source)
    if target not in inputs or not (isinstance(old, hlo.Value) and isinstance(new, hlo.Value)):
        raise NoLowering(update, "it does not copy one dense CPU tensor into an input")
    return hlo.unless_failed(new.to(old.dtype).expand(old.shape), old)


def _compile(text: str, name: str, options: Options, fixed: list[int]) -> hlod.Executable:
    try:
        return hlod.compile(text, options.level, fixed=fixed, label=name)
    except hlod.Error as error:
        # A daemon that is down and a miss in strict mode are the user's to hear of.
        if error.fault != "internal":
            raise
        raise NoLowering(None, str(error)) from error
