"""Ops that read or write the elements that a tensor of indices picks."""

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.table import lowers


@lowers("embedding")
def embedding(table: Value, indices: Value) -> Value:
    hlo.check((indices >= 0) & (indices < table.shape[0]), IndexError, "index out of range in self")
    return hlo.gather(table, [indices], [0])
