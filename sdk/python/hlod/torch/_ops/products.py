"""Matrix products."""

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Number, Value
from hlod.torch._ops.table import lowers


@lowers("mm", "bmm")
def matmul(x: Value, y: Value) -> Value:
    batch = range(x.rank - 2)
    return hlo.dot(x, y, summed=([x.rank - 1], [x.rank - 2]), batch=(batch, batch))


@lowers("addmm", "baddbmm")
def addmm(bias: Value, x: Value, y: Value, *, beta: Number, alpha: Number) -> Value:
    product = matmul(x, y) if alpha == 1 else alpha * matmul(x, y)
    if beta == 0:  # PyTorch then ignores the bias, even if it is NaN.
        return product
    return product + (bias.widened() if beta == 1 else beta * bias.widened())
