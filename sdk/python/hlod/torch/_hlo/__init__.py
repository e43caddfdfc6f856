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
    sort,
)
from hlod.torch._hlo.control import conditional, result_types, while_loop
from hlod.torch._hlo.elements import ELEMENT_TYPES, Number, highest, is_integer, lowest, opmath
from hlod.torch._hlo.loops import dynamic_select, dynamic_update, loop
from hlod.torch._hlo.module import Module, Supply, Unsupported, current, set_origin
from hlod.torch._hlo.patches import scatter, unless_failed, updatable, update_selected, update_slice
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
    "Supply",
    "Unsupported",
    "Value",
    "apply",
    "check",
    "computation",
    "concat",
    "conditional",
    "constant",
    "convolution",
    "current",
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
    "result_types",
    "scatter",
    "set_origin",
    "sort",
    "supplied",
    "unless_failed",
    "updatable",
    "update_selected",
    "update_slice",
    "where",
    "while_loop",
]
