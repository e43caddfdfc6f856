from functools import cache
from typing import Any

import numpy as np

from hlod._error import Error


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    try:
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, name)
    except (ImportError, AttributeError) as error:
        message = f"arrays of {name} need a package: pip install --upgrade ml_dtypes"
        raise Error(message, "environment") from error
    return np.dtype(scalar)
