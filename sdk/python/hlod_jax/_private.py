"""The one way in which this package reads JAX's private API."""

import importlib
from typing import Any

import jax

_TESTED = "0.10.2 and 0.12.2"


class UnsupportedJaxError(RuntimeError):
    pass


def private(module: str, name: str) -> Any:
    """Looks up `jax._src.MODULE.NAME`, with a clear error if this release of JAX lacks it."""
    try:
        return getattr(importlib.import_module(f"jax._src.{module}"), name)
    except (ImportError, AttributeError):
        raise UnsupportedJaxError(
            f"hlod needs jax._src.{module}.{name}, which JAX {jax.__version__} lacks. "
            f"It has been tested with JAX {_TESTED}"
        ) from None
