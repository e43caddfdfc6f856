from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hlod import _native
from hlod._error import Error


class ArrayType(NamedTuple):
    """The type of a parameter or a result. It prints as in HLO: f32[2,3]."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        element = _native.hlo_name(self.dtype.name) or self.dtype.str
        return f"{element}[{','.join(map(str, self.shape))}]"


def adapt(name: str, value: ArrayLike, parameter: ArrayType) -> NDArray[Any]:
    """Makes a contiguous, aligned array of `value`, copying if it must and changing no number."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Error(f"{name} is not an array, but the module takes {parameter}") from error

    if array.dtype != parameter.dtype:
        array = _respell(array, parameter.dtype)
    if (array.shape, array.dtype) != parameter:
        actual = ArrayType(array.shape, array.dtype)
        raise Error(f"{name} is {actual}, but the module takes {parameter}")
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def _respell(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Gives `array` the dtype, if its own dtype is only another way to store the same numbers."""
    if array.dtype.name == dtype.name:
        return array.astype(dtype)  # It has the other byte order.
    if array.dtype == (np.void, dtype.itemsize) and dtype.type.__module__ != "numpy":
        return array.view(dtype)  # numpy.load gives raw bytes for a type that NumPy lacks.
    return array
