"""Ops that combine or order the elements along some dimensions."""

from hlod.torch._ops.reductions import folds, scans, sorting

__all__ = ["folds", "scans", "sorting"]
