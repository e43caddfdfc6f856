"""The text of the module that this thread is writing."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch

from hlod.torch._source import Frame

if TYPE_CHECKING:
    from hlod.torch._hlo.value import Value

Supply = Callable[[Mapping[Any, Any]], torch.Tensor]
"""It makes an argument for one run, and may read the values of the graph's nodes in that call."""

_current: ContextVar["Module"] = ContextVar("module")


class Unsupported(Exception):
    """A rule has no lowering for these arguments. The message says why."""


class Check(NamedTuple):
    """A condition on the data, without which PyTorch would raise an error."""

    holds: "Value"
    kind: type[Exception]
    message: str

    def error(self) -> Exception:
        return self.kind(self.message)


class Computation:
    def __init__(self) -> None:
        self.parameters = 0
        self.checks: list[Check] | None = None
        """This is None if the computation has no way to report a failure."""
        self._lines: list[str] = []
        self._names: dict[str, str] = {}

    def add(self, instruction: str, metadata: str = "") -> str:
        """Gives the instruction's name. All are pure, so equal ones are written once."""
        name = self._names.get(instruction)
        if name is None:
            name = self._names[instruction] = f"v{len(self._lines)}"
            self._lines.append(f"  {name} = {instruction}{metadata}\n")
        return name

    def body(self, root: str) -> str:
        return f"{{\n{''.join(self._lines)}  ROOT result = {root}\n}}\n"


class Module:
    def __init__(self, name: str) -> None:
        self.supplies: list[Supply] = []
        """These make the last arguments, before each run and in this order."""
        self.checks: list[Check] = []
        self.placements: dict[Any, tuple[tuple[int, ...], int]] = {}
        """The strides and the offset of each input of the graph, if not as it was traced."""
        self.entry = self.computation = Computation()
        self.entry.checks = self.checks
        self.source: Frame | None = None
        self.metadata = ""
        self._name = re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)
        self._callees: dict[str, str] = {}

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    @contextmanager
    def nested(self) -> Iterator[Computation]:
        """Sends instructions to a new computation, which cannot use the values of any other."""
        outer, self.computation = self.computation, Computation()
        try:
            yield self.computation
        finally:
            self.computation = outer

    def add_callee(self, body: str) -> str:
        return self._callees.setdefault(body, f"c{len(self._callees)}")

    def text(self, results: Sequence["Value"]) -> str:
        callees = "".join(f"{name} {body}" for body, name in self._callees.items())
        return f"HloModule {self._name}\n{callees}ENTRY main {self.entry.body(tuple_of(results))}"


def current() -> Module:
    return _current.get()


def emit(type: str, op: str, operands: Sequence[Any], attributes: Mapping[str, Any]) -> str:
    """Adds an instruction. An attribute is a list of integers, a boolean, or its own spelling."""
    module = current()
    spelled = "".join(f", {key}={_spell(value)}" for key, value in attributes.items())
    text = f"{type} {op}({', '.join(map(str, operands))}){spelled}"
    is_entry = module.computation is module.entry
    return module.computation.add(text, module.metadata if is_entry else "")


def tuple_of(values: Sequence["Value"]) -> str:
    return f"({', '.join(x.type for x in values)}) tuple({', '.join(x.name for x in values)})"


def set_origin(op_name: str, source: Frame | None) -> None:
    """Says where the next instructions come from, for errors and for `hlocache why`."""
    module = current()
    place = f" source_file={_quoted(source.file)} source_line={source.line}" if source else ""
    module.source, module.metadata = source, f", metadata={{op_name={_quoted(op_name)}{place}}}"


def _spell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int) else f"{{{','.join(map(str, value))}}}"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'
