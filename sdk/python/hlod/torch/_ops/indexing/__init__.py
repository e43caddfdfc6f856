"""Ops that read or write the elements that a tensor of indices or a mask picks."""

from hlod.torch._ops.indexing import embeddings, gathers, masks, scatters

__all__ = ["embeddings", "gathers", "masks", "scatters"]
