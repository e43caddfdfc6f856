"""Keeps a program's large constants away from jaxlib, which would copy each of them many times.

jaxlib gets a copy of the program in which each is a custom call that holds the digest of its
elements. Only on a miss does the plugin ask for the elements: sdk/pjrt/constants.h is that side.
"""

import hashlib
import io
import math
import threading
import weakref
from dataclasses import dataclass, field
from typing import Any

from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

ir = mlir.ir

_FEWEST_ELEMENTS = 1 << 13
# Looking for constants costs more than a hit does, so a program of this size is left as it is.
_MOST_BYTES_TO_COPY = 4 << 20


@dataclass(frozen=True)
class _Constant:
    module: Any  # It owns the operation.
    operation: Any


@dataclass(frozen=True)
class Program:
    """The plugin can fetch the constants of `module` for as long as something holds this."""

    module: Any
    bytecode: bytes
    constants: list[_Constant] = field(default_factory=list)


_by_digest: "weakref.WeakValueDictionary[str, _Constant]" = weakref.WeakValueDictionary()
_lock = threading.Lock()


class _SmallFile:
    """A file that keeps nothing more once it has outgrown _MOST_BYTES_TO_COPY."""

    def __init__(self) -> None:
        self.size = 0
        self.blocks: list[bytes] = []

    def write(self, block: bytes) -> None:
        self.size += len(block)
        if self.size <= _MOST_BYTES_TO_COPY:
            self.blocks.append(block)


def _element_count(constant: Any) -> int:
    return math.prod(constant.result.type.shape)


def _large_constants(module: Any) -> list[Any]:
    found = []

    def visit(constant: Any) -> Any:
        if _element_count(constant) >= _FEWEST_ELEMENTS:
            found.append(constant)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit, op_class=stablehlo.ConstantOp)
    return found


class _BlockOfSize:
    """A file that keeps only a block of the given size."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.block: bytes | None = None

    def write(self, block: bytes) -> None:
        if len(block) == self._size:
            self.block = block


def _elements(constant: Any) -> bytes | None:
    """As in a dense array. Nothing if one element stands for all."""
    element = constant.result.type.element_type
    is_complex = isinstance(element, ir.ComplexType)
    bits = 2 * element.element_type.width if is_complex else element.width
    if bits == 1:  # Bytecode packs these.
        value = constant.attributes["value"]
        return None if value.is_splat else bytes(memoryview(value))
    # MLIR offers a buffer only for NumPy's real types. But it writes the elements of every type
    # as one block of their own.
    file = _BlockOfSize(_element_count(constant) * math.ceil(bits / 8))
    # MLIR crashes on writing an operation whose users it does not write too. A clone has none.
    clone = constant.clone(ip=False)
    # Without its source location, no other block can be as large as the elements.
    clone.location = ir.Location.unknown(constant.context)
    clone.write_bytecode(file)
    return file.block


def _digest(constant: Any) -> str | None:
    elements = _elements(constant)
    return None if elements is None else hashlib.sha256(elements).hexdigest()


def _copy(module: Any) -> Any:
    """The copy shares the original's attributes, and so its constants' elements."""
    copy = ir.Module.create()
    for name in module.operation.attributes:
        copy.operation.attributes[name] = module.operation.attributes[name]
    for operation in module.body:
        operation.operation.clone(ir.InsertionPoint(copy.body))
    return copy


def _set_aside(module: Any, constant: Any, digest: str, name: str) -> None:
    """Each block that uses the constant calls a function for it. A value from outside a loop would
    become part of the loop's state, and a custom call in each block would be sent once for each."""
    types = [constant.result.type]
    function = ir.Operation.create(
        "func.func",
        attributes={
            "sym_name": ir.StringAttr.get(name),
            "sym_visibility": ir.StringAttr.get("private"),
            "function_type": ir.TypeAttr.get(ir.FunctionType.get([], types)),
        },
        regions=1,
        ip=ir.InsertionPoint(module.body),
    )
    with ir.InsertionPoint(function.regions[0].blocks.append()):
        placeholder = stablehlo.CustomCallOp(
            types, [], call_target_name="hlod.Constant", backend_config=ir.StringAttr.get(digest)
        )
        ir.Operation.create("func.return", operands=[placeholder.result])

    calls = {}
    for user, position in [(use.owner, use.operand_number) for use in constant.result.uses]:
        block = user.operation.block
        if block not in calls:
            calls[block] = ir.Operation.create(
                "func.call",
                types,
                attributes={"callee": ir.FlatSymbolRefAttr.get(name)},
                ip=ir.InsertionPoint.at_block_begin(block),
            )
        user.operands[position] = calls[block].result
    constant.erase()


def without_large_constants(module: Any) -> Program:
    """Leaves `module` as it is."""
    module.operation.write_bytecode(whole := _SmallFile())
    if whole.size <= _MOST_BYTES_TO_COPY:
        return Program(module, b"".join(whole.blocks))
    constants: list[_Constant] = []
    with module.context, module.operation.location:
        light = _copy(module)
        for original, copy in zip(_large_constants(module), _large_constants(light), strict=True):
            if not (digest := _digest(original)):
                continue
            with original.location:
                _set_aside(light, copy, digest, f"hlod.constant.{len(constants)}")
            with _lock:
                constants.append(_by_digest.setdefault(digest, _Constant(module, original)))
    light.operation.write_bytecode(rest := io.BytesIO())
    return Program(light, rest.getvalue(), constants)


def elements_for(digest: bytes) -> bytes:
    return _elements(_by_digest[digest.decode()].operation) or b""
