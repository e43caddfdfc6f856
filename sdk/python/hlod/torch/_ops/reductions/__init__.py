"""Ops that combine or order the elements along some dimensions."""

from hlod.torch._ops.reductions import folds, scans, searching, sorting

__all__ = ["folds", "scans", "searching", "sorting"]
