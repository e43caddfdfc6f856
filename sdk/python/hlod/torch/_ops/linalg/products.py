"""Products of matrices and vectors."""

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Number, Value
from hlod.torch._ops.linalg.matrices import matmul, product
from hlod.torch._ops.table import lowers

lowers("mm", "bmm")(matmul)
lowers("mv", "dot")(lambda x, y: product(x, y, (-1, 0)))
lowers("vdot")(lambda x, y: product(x.conj(), y, (0, 0)))


def _scaled_sum(beta: Number, bias: Value, alpha: Number, x: Value) -> Value:
    x = x if alpha == 1 else alpha * x
    if beta == 0:  # PyTorch then ignores the bias, even if it is NaN.
        return x
    return x + (bias if beta == 1 else beta * bias)


@lowers("addmm", "baddbmm")
def addmm(bias: Value, x: Value, y: Value, *, beta: Number, alpha: Number) -> Value:
    return _scaled_sum(beta, bias.widened(), alpha, matmul(x, y))


@lowers("addmv")
def addmv(bias: Value, x: Value, y: Value, *, beta: Number, alpha: Number) -> Value:
    return _scaled_sum(beta, bias.widened(), alpha, product(x, y, (1, 0)))


@lowers("addbmm")
def addbmm(bias: Value, x: Value, y: Value, *, beta: Number, alpha: Number) -> Value:
    """PyTorch adds one product at a time, so in a narrow type it rounds after each."""

    def add(index: Value, total: Value, *operands: Value) -> list[Value]:
        term = matmul(*(hlo.dynamic_select(each, 0, index) for each in operands))
        return [_scaled_sum(1, total, alpha, term).to(bias.dtype).widened()]

    zeros = hlo.full(0, hlo.opmath(bias.dtype), [x.shape[1], y.shape[2]])
    return hlo.loop(x.shape[0], add, [_scaled_sum(beta, bias.widened(), 1, zeros)], [x, y])[0]


@lowers("addr")
def addr(
    bias: Value, x: Value, y: Value, *, beta: Number, alpha: Number, dtype: torch.dtype
) -> Value:
    return _scaled_sum(beta, bias.to(dtype), 1, (alpha * x.to(dtype)).unsqueeze(1) * y.to(dtype))


@lowers("linalg_cross")
def cross(x: Value, y: Value, *, dim: int) -> Value:
    xs, ys = ([each.slice(dim, i, i + 1) for i in range(3)] for each in (x, y))
    return hlo.concat([xs[i] * ys[j] - xs[j] * ys[i] for i, j in [(1, 2), (2, 0), (0, 1)]], dim)


@lowers("_int_mm")
def int_mm(x: Value, y: Value) -> Value:
    return matmul(x.to(torch.int32), y.to(torch.int32))


@lowers("_weight_int8pack_mm")
def weight_int8pack_mm(x: Value, weight: Value, scales: Value) -> Value:
    return product(x.widened(), weight.to(hlo.opmath(x.dtype)), (1, 1)) * scales.widened()


@lowers("_grouped_mm")
def grouped_mm(x: Value, y: Value, ends: Value | None, bias: Value | None) -> Value:
    """`ends` cuts a matrix into groups. Beside a batch, its outer dimension is cut, and each
    group meets one matrix of the batch. Two matrices are cut along the dimension that is summed.
    """
    if bias is not None or x.dtype != y.dtype:
        raise hlo.Unsupported("it has a bias, or its operands differ in type")
    if ends is None:
        return matmul(x, y)
    if x.rank == 3:
        return grouped_mm(y.transpose(), x.transpose(), ends, None).transpose()
    sizes = ends - ends.pad({0: (1, -1)})
    hlo.check(sizes >= 0, RuntimeError, "grouped_mm: the offsets must not be negative, or fall")
    if y.rank == 3 and y.dtype.itemsize < 4 and x.shape[0] <= ends.size:
        # A ragged dot would widen every matrix, though so few rows leave most of them unused.
        rows = hlo.iota([x.shape[0], 1], 0, ends.dtype)
        groups = (ends <= rows).to(torch.int32).sum([1])
        return (x.widened().unsqueeze(2) * hlo.gather(y, [groups], [0]).widened()).sum([1])
    x, y, is_batch = x.widened(), y.widened(), y.rank == 3
    shape = [x.shape[0], y.shape[-1]]
    return hlo.instruction(
        "ragged-dot",
        (x.dtype, shape if is_batch else [sizes.size, *shape]),
        x,
        y,
        sizes,
        lhs_contracting_dims=[1],
        rhs_contracting_dims=[y.rank - 2],
        lhs_ragged_dims=[0 if is_batch else 1],
        rhs_group_dims=[0] if is_batch else [],
    )
