"""The table of lowerings. Each module of this package adds the rules for one family of ops."""

import importlib
import pkgutil

from hlod.torch._ops.table import rule_for

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

__all__ = ["rule_for"]
