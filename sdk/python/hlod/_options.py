"""The options of a compile, and their form in the C API, where zero asks for the default."""

import operator
from array import array
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from hlod import _native
from hlod._error import Error


class Progress(NamedTuple):
    """The state of a compile that is under way."""

    phase: str
    """It is "waiting" until a daemon takes the compile, and then "queued", "read" and so on."""
    fraction: float
    """The estimated part that is done, or 0 while that is unknown."""
    elapsed: float
    """In seconds, since the call began."""
    job: int
    """Its number in `hloc jobs`, or 0 while it is waiting."""


class Retry(NamedTuple):
    """How to retry after transient failures. The environment or a default fills in each None.

    Each pause, in seconds, is twice the last, less a random part of up to half. A full queue uses
    up no try, unless there is only one.
    """

    tries: int | None = None
    first_pause: float | None = None
    longest_pause: float | None = None


def count(name: str, value: int) -> int:
    if not 1 <= operator.index(value) < 2**31:
        raise Error(f"{name} is {value}, but must be a positive count", "usage")
    return value


def positions(name: str, values: Iterable[int] | int) -> "array[int]":
    checked = array("i")
    for value in values if isinstance(values, Iterable) else [values]:
        # Taken as positions, [False, True] would also name the argument that it means to leave out.
        if isinstance(value, bool) or not isinstance(value, int | np.integer):
            raise Error(f"{name} takes positions, such as [0, 2], and not {value!r}", "usage")
        if not 0 <= value < 2**31:
            raise Error(f"{name} has {value}, which is no argument's position", "usage")
        checked.append(value)
    return checked


def seconds(name: str, value: float | None) -> float:
    if value is not None and not value > 0:
        raise Error(f"{name} is {value}, but must be a positive number of seconds", "usage")
    return value or 0


def policy(retry: Retry | None) -> tuple[int, float, float]:
    if retry is None:
        return 0, 0, 0
    if not isinstance(retry, Retry):
        raise Error(f"retry is {retry!r}, but must be an hlod.Retry", "usage")
    return (
        0 if retry.tries is None else count("tries", retry.tries),
        seconds("first_pause", retry.first_pause),
        seconds("longest_pause", retry.longest_pause),
    )


def listener(progress: Callable[[Progress], object] | bool | None) -> "_native.Listener":
    if progress is None or isinstance(progress, bool):
        return progress
    if not callable(progress):
        raise Error(f"progress is {progress!r}, but must be a function or True", "usage")
    return lambda *fields: progress(Progress(*fields))
