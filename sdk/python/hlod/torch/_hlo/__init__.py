"""Writes a module in HLO's text form, from functions that read like array code.

with hlo.Module("double") as module:
    text = module.text([hlo.parameter(torch.float32, [4]) * 2])
"""

from hlod.torch._hlo.arrays import (
    concat,
    convolution,
    dot,
    gather,
    iota,
    reduce,
    reduce_window,
    scatter,
    sort,
)
from hlod.torch._hlo.elements import ELEMENT_TYPES, Number, highest, is_integer, lowest, opmath
from hlod.torch._hlo.loops import dynamic_select, dynamic_update, loop
from hlod.torch._hlo.module import Module, Unsupported, set_origin
from hlod.torch._hlo.structure import (
    check,
    computation,
    failed_check,
    instruction,
    instructions,
    parameter,
    supplied,
)
from hlod.torch._hlo.value import (
    Operand,
    Value,
    apply,
    constant,
    full,
    maximum,
    minimum,
    where,
)

__all__ = [
    "ELEMENT_TYPES",
    "Module",
    "Number",
    "Operand",
    "Unsupported",
    "Value",
    "apply",
    "check",
    "computation",
    "concat",
    "constant",
    "convolution",
    "dot",
    "dynamic_select",
    "dynamic_update",
    "failed_check",
    "full",
    "gather",
    "highest",
    "instruction",
    "instructions",
    "iota",
    "is_integer",
    "loop",
    "lowest",
    "maximum",
    "minimum",
    "opmath",
    "parameter",
    "reduce",
    "reduce_window",
    "scatter",
    "set_origin",
    "sort",
    "supplied",
    "where",
]
