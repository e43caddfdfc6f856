"""Tables of embeddings."""

import operator

import torch

from hlod.torch import _hlo as hlo
from hlod.torch._hlo import Value
from hlod.torch._ops.indexing.indices import Picks, checked
from hlod.torch._ops.table import lowers


@lowers("embedding")
def embedding(table: Value, indices: Value) -> Value:
    return hlo.gather(table, [checked(indices, 0, table.shape[0])], [0])


@lowers("embedding_dense_backward")
def embedding_backward(
    gradient: Value, indices: Value, rows: int, padding_index: int, by_frequency: bool
) -> Value:
    gradient, indices = gradient.widened(), indices.to(torch.int64)
    picks = Picks([hlo.where(indices.eq(padding_index), -1, indices)], [0])
    if by_frequency:
        counts = picks.write(hlo.full(0, torch.int64, [rows, 1]), 1, operator.add)
        gradient = gradient / picks.read(counts).to(gradient.dtype)
    zeros = hlo.full(0, gradient.dtype, [rows, gradient.shape[-1]])
    return picks.write(zeros, gradient, operator.add)
