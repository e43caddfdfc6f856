"""An array in the module, with its elementwise ops and its views.

Operands broadcast as in NumPy, and a Python number takes the type of the array beside it. Arrays
of different types are never promoted: a rule converts them itself.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import torch

from hlod.torch._hlo.elements import ELEMENT_TYPES, Number, highest, literal, lowest, opmath
from hlod.torch._hlo.module import emit

Operand: TypeAlias = "Value | Number"
Dims = Sequence[int]


def _operator(op: str, reflected: bool = False) -> Callable[["Value", Operand], "Value"]:
    return (lambda x, y: apply(op, y, x)) if reflected else (lambda x, y: apply(op, x, y))


def _comparison(direction: str) -> Callable[["Value", Operand], "Value"]:
    return lambda x, y: apply("compare", x, y, dtype=torch.bool, direction=direction)


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    source: "Value | None" = field(default=None, repr=False)
    """The array that this one is a reshape, a transpose or a patch of."""
    order: Dims = ()
    """If it is a transpose, the permutation."""

    def __str__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        raise TypeError("an array's contents are not known until the module runs")

    @property
    def type(self) -> str:
        return array_type(self.dtype, self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def axis(self, dim: int) -> int:
        """Resolves one of PyTorch's dimensions, which may count from the end."""
        return dim % max(self.rank, 1)

    def axes(self, dims: Dims | int | None) -> list[int]:
        """Resolves the dimensions of a reduction, where none means all."""
        chosen = [dims] if isinstance(dims, int) else dims or range(self.rank)
        return sorted(map(self.axis, chosen)) if self.rank else []

    # Elementwise ops. `/` and `%` round towards zero on integers, as HLO does.

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __mod__, __pow__ = _operator("remainder"), _operator("power")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ["LT", "LE", "GT", "GE"])
    eq, ne = _comparison("EQ"), _comparison("NE")

    def __neg__(self) -> "Value":
        return apply("negate", self)

    def __invert__(self) -> "Value":
        return apply("not", self)

    def __abs__(self) -> "Value":
        return apply("abs", self, dtype=self.dtype.to_real()) if self.dtype.is_signed else self

    def real(self) -> "Value":
        return apply("real", self, dtype=self.dtype.to_real()) if self.dtype.is_complex else self

    def imag(self) -> "Value":
        return apply("imag", self, dtype=self.dtype.to_real())

    def conj(self) -> "Value":
        if not self.dtype.is_complex:
            return self
        return apply("complex", self.real(), -self.imag(), dtype=self.dtype)

    def to(self, dtype: torch.dtype) -> "Value":
        if dtype == self.dtype:
            return self
        if dtype == torch.bool:
            return self.ne(0)
        x = self if dtype.is_complex else self.real()
        if x.dtype.is_floating_point and dtype in (torch.int8, torch.uint8, torch.int16):
            x = apply("convert", x, dtype=torch.int32)  # HLO saturates, where PyTorch wraps.
        if dtype == torch.float8_e4m3fn and _saturates_f8():
            x, largest = x.to(torch.float32), torch.finfo(dtype).max
            x = where(x > largest, largest, where(x < -largest, -largest, x))
        return x if x.dtype == dtype else apply("convert", x, dtype=dtype)

    def widened(self) -> "Value":
        return self.to(opmath(self.dtype))

    # Views

    def reshape(self, shape: Dims) -> "Value":
        """One size may be -1."""
        if -1 in shape:
            shape = [self.size // -math.prod(shape) if size == -1 else size for size in shape]
        if tuple(shape) == self.shape:
            return self
        return Value(self._view(shape, "reshape").name, self.dtype, tuple(shape), self)

    def permute(self, order: Dims) -> "Value":
        order = [self.axis(d) for d in order]
        if order == list(range(self.rank)):
            return self
        shape = tuple(self.shape[d] for d in order)
        name = self._view(shape, "transpose", dimensions=order).name
        return Value(name, self.dtype, shape, self, order)

    def transpose(self, first: int = -2, second: int = -1) -> "Value":
        swapped = {self.axis(first): self.axis(second), self.axis(second): self.axis(first)}
        return self.permute([swapped.get(d, d) for d in range(self.rank)])

    def movedim(self, source: int, destination: int) -> "Value":
        order = [d for d in range(self.rank) if d != self.axis(source)]
        order.insert(self.axis(destination), self.axis(source))
        return self.permute(order)

    def unsqueeze(self, dim: int) -> "Value":
        dim %= self.rank + 1
        return self.reshape([*self.shape[:dim], 1, *self.shape[dim:]])

    def broadcast(self, shape: Dims, dims: Dims) -> "Value":
        """Dimension i becomes dimension dims[i] of the result, and is repeated if its size is 1."""
        if tuple(shape) == self.shape:
            return self
        kept = [d for d, size in zip(dims, self.shape, strict=True) if size == shape[d]]
        return self.reshape([shape[d] for d in kept])._view(shape, "broadcast", dimensions=kept)

    def expand(self, shape: Dims) -> "Value":
        return self.broadcast(shape, range(len(shape) - self.rank, len(shape)))

    def slice(self, dim: int, start: int, stop: int, step: int = 1) -> "Value":
        """The bounds must lie within the dimension."""
        ranges = [range(size) for size in self.shape]
        ranges[dim] = range(start, stop, step)
        shape = tuple(map(len, ranges))
        if shape == self.shape:
            return self
        bounds = ",".join(f"[{r.start}:{r.stop}:{r.step}]" for r in ranges)
        return self._view(shape, "slice", slice=f"{{{bounds}}}")

    def select(self, dim: int, index: int) -> "Value":
        dim = self.axis(dim)
        return self.slice(dim, index, index + 1).reshape(self.shape[:dim] + self.shape[dim + 1 :])

    def flip(self, dims: Dims) -> "Value":
        return self._view(self.shape, "reverse", dimensions=self.axes(dims)) if dims else self

    def pad(self, padding: dict[int, Sequence[int]], value: Operand = 0) -> "Value":
        """Maps dimensions to (low, high) or (low, high, interior). Negative padding crops."""
        given = {self.axis(d): (*amounts, 0)[:3] for d, amounts in padding.items()}
        each = [given.get(d, (0, 0, 0)) for d in range(self.rank)]
        if not any(map(any, each)):
            return self
        shape = [
            low + size + high + max(size - 1, 0) * interior
            for size, (low, high, interior) in zip(self.shape, each, strict=True)
        ]
        spelling = "x".join("_".join(map(str, amounts)) for amounts in each)
        return make(self.dtype, shape, "pad", [self, full(value, self.dtype)], padding=spelling)

    def _view(self, shape: Dims, op: str, **attributes: Any) -> "Value":
        return make(self.dtype, shape, op, [self], **attributes)

    # Reductions over exactly the dimensions given

    def sum(self, dims: Dims, keepdim: bool = False) -> "Value":
        return self._fold("or" if self.dtype == torch.bool else "add", 0, dims, keepdim)

    def mean(self, dims: Dims, keepdim: bool = False) -> "Value":
        return self.sum(dims, keepdim) / math.prod(self.shape[d] for d in dims)

    def prod(self, dims: Dims, keepdim: bool = False) -> "Value":
        return self._fold("and" if self.dtype == torch.bool else "multiply", 1, dims, keepdim)

    def max(self, dims: Dims, keepdim: bool = False) -> "Value":
        return self._fold("maximum", lowest(self.dtype), dims, keepdim)

    def min(self, dims: Dims, keepdim: bool = False) -> "Value":
        return self._fold("minimum", highest(self.dtype), dims, keepdim)

    def _fold(self, op: str, identity: Number, dims: Dims, keepdim: bool) -> "Value":
        from hlod.torch._hlo.arrays import reduce  # That module builds on this one.

        return reduce([self], [identity], dims, partial(apply, op), keepdim)[0]


def array_type(dtype: torch.dtype, shape: Dims) -> str:
    return f"{ELEMENT_TYPES[dtype]}[{','.join(map(str, shape))}]"


def make(dtype: torch.dtype, shape: Dims, op: str, operands: Sequence[Any], **rest: Any) -> Value:
    return Value(emit(array_type(dtype, shape), op, operands, rest), dtype, tuple(shape))


def full(fill: Operand, dtype: torch.dtype, shape: Dims = ()) -> Value:
    """Converts a number or an array to the type, and broadcasts it."""
    if not isinstance(fill, Value):
        fill = make(opmath(dtype), (), "constant", [literal(fill, opmath(dtype))])
    return fill.to(dtype).expand(shape)


def constant(numbers: Any, dtype: torch.dtype) -> Value:
    """A small table, given as nested lists. It becomes part of the module."""
    array = np.array(numbers, dtype=object)
    listed = ", ".join(literal(number, opmath(dtype)) for number in array.flat)
    flat = make(opmath(dtype), [array.size], "constant", [f"{{{listed}}}"])
    return flat.to(dtype).reshape(array.shape)


def apply(op: str, *operands: Operand, dtype: torch.dtype | None = None, **rest: Any) -> Value:
    """An elementwise op, by its name in HLO. `dtype` is the result's, if not the operands'."""
    alike = _alike(operands, _common_shape(operands))
    return make(dtype or alike[0].dtype, alike[0].shape, op, alike, **rest)


def maximum(x: Operand, y: Operand) -> Value:
    return apply("maximum", x, y)


def minimum(x: Operand, y: Operand) -> Value:
    return apply("minimum", x, y)


def where(condition: Value, x: Operand, y: Operand) -> Value:
    shape = _common_shape([condition, x, y])
    chosen = _alike([x, y], shape)
    return make(chosen[0].dtype, shape, "select", [condition.expand(shape), *chosen])


def _common_shape(operands: Sequence[Operand]) -> tuple[int, ...]:
    shapes = {x.shape for x in operands if isinstance(x, Value)}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def _alike(operands: Sequence[Operand], shape: Dims) -> list[Value]:
    dtypes = {x.dtype for x in operands if isinstance(x, Value)}
    if len(dtypes) != 1:
        raise TypeError(f"an op needs arrays of one type, but has {sorted(map(str, dtypes))}")
    dtype = dtypes.pop()
    return [full(x, dtype, shape) for x in operands]


@cache
def _saturates_f8() -> bool:
    """HLO gives NaN for a number that is too large for this type, and so did PyTorch 2.9."""
    large = torch.tensor(1e4, dtype=torch.float32, device="cpu")
    return not large.to(torch.float8_e4m3fn).float().isnan().item()
