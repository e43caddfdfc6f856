import operator
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hlod import _native, _options
from hlod._dtypes import dtype_named
from hlod._error import Error
from hlod._gpu import GpuArray
from hlod._options import Progress, Retry
from hlod._types import ArrayType, adapt

Positions = Iterable[int] | int
_INTEGERS = (int, np.integer)
_SUFFIXES = (".hlo", ".pb", ".mlir", ".mlirbc")


class Executable:
    """A compiled module, from `compile`, `load` or `bind`.

    It may be run from many threads at once and on both sides of a fork, and needs no daemon.
    """

    __module__ = "hlod"

    def __init__(self, handle: "_native.Handle") -> None:
        self._handle = handle
        self._replicas, self._arity = _native.arity(handle)
        self._bound_arrays: list[NDArray[Any]] = []  # The library reads these, and owns none.

    @property
    def key(self) -> str:
        """The executable's name in the cache."""
        return _native.describe(self._handle)["key"]

    @property
    def cache(self) -> str | None:
        """Where the daemon got it: "miss", "hit", "remote" or "joined". None if it was loaded."""
        return self._description["cache"]

    @property
    def level(self) -> str:
        """The level of the next run. A tiered executable goes from "eager" to "2"."""
        return _native.describe(self._handle)["level"]

    @property
    def target(self) -> str:
        """The target with its instruction set, such as "cpu:avx2"."""
        return self._description["target"]

    @property
    def replicas(self) -> int:
        return self._replicas

    @property
    def scratch_bytes(self) -> int:
        """The memory that a run needs besides its arguments and results."""
        return _native.describe(self._handle)["scratch_bytes"]

    @property
    def fixed(self) -> tuple[int, ...]:
        """The positions in `parameters` of those that `bind` takes."""
        return self._description["fixed"]

    @property
    def prepared_bytes(self) -> int:
        """The memory for what `bind` makes from the fixed arguments."""
        return _native.describe(self._handle)["prepared_bytes"]

    # These are lazy, so that compiling and saving need no ml_dtypes.
    @cached_property
    def parameters(self) -> tuple[ArrayType, ...]:
        """What `run` takes. Tuples are flattened depth first, and tokens are left out."""
        return _array_types(self._description["parameters"])

    @cached_property
    def results(self) -> tuple[ArrayType, ...]:
        """What `run` returns, flattened likewise."""
        return _array_types(self._description["results"])

    def bind(self, *arrays: ArrayLike) -> "Executable":
        """Takes the fixed arguments in order, and returns an executable that takes the others.

        The work that depends on these arrays alone is done now, once. The result holds them, with
        no copy where `run` would make none, so they must not change for as long as it is used.
        """
        if len(arrays) != len(self.fixed):
            has = _count(len(self.fixed), "fixed argument")
            raise Error(f"the executable has {has}, but was given {len(arrays)} to bind")
        held = [
            adapt(f"argument {position}", array, self.parameters[position])
            for position, array in zip(self.fixed, arrays, strict=True)
        ]
        bound = self._bind_at([array.ctypes.data for array in held], 0)
        bound._bound_arrays = held
        return bound

    def run(
        self, *arrays: ArrayLike, donate: Positions = (), seed: int | None = None
    ) -> list[NDArray[Any]]:
        """Runs without the GIL. Each array must have its parameter's shape and dtype.

        The arrays at the positions in `donate` may be overwritten, and results may lie in them.
        All others are left as they are. The stateful rng op draws new numbers on each run, unless
        `seed` is given: then that decides them.
        """
        if self._replicas != 1:
            raise Error(f"the executable has {self.replicas} replicas: call run_replicas", "usage")
        if len(arrays) != self._arity:
            raise Error(self._wrong_count(arrays, "pass arrays one by one, as in run(*arrays)"))
        return self._run(arrays, donate, seed)

    def run_replicas(
        self,
        arrays: Sequence[Sequence[ArrayLike]],
        *,
        donate: Positions = (),
        seed: int | None = None,
    ) -> list[list[NDArray[Any]]]:
        """Takes one list of arguments for each replica, and returns one of results for each.

        The replicas run at once, and if one fails, all stop. `donate` and `seed` are as in `run`.
        """
        if len(arrays) != self.replicas:
            raise Error(
                f"the executable has {_count(self.replicas, 'replica')}, "
                f"but got arguments for {len(arrays)}"
            )
        for replica, own in enumerate(arrays):
            # A bare array would pass for a list of its rows.
            if not isinstance(own, Sequence):
                raise Error(f"replica {replica}: pass its arguments in a list", "usage")
            if len(own) != self._arity:
                problem = self._wrong_count(own, "pass one list of arrays for each replica")
                raise Error(f"replica {replica}: {problem}")
        outputs = self._run(tuple(chain.from_iterable(arrays)), donate, seed)
        each = len(self.results)
        return [outputs[replica * each : (replica + 1) * each] for replica in range(len(arrays))]

    def run_on_gpu(
        self, *arrays: GpuArray, donate: Iterable[int] = (), seed: int | None = None
    ) -> list[GpuArray]:
        """As `run`, on arrays that stay on the GPU. It returns once the work is queued.

        The arrays at the positions in `donate` cannot be used afterwards.
        """
        if len(arrays) != len(self.parameters):
            raise Error(self._wrong_count(arrays, "pass arrays one by one"))
        for index, (array, parameter) in enumerate(zip(arrays, self.parameters, strict=True)):
            if not isinstance(array, GpuArray):
                raise Error(f"argument {index} is not on the GPU: see hlod.to_gpu", "usage")
            if array.type != parameter:
                raise Error(f"argument {index} is {array.type}, but the module takes {parameter}")
        mask = self._mask(donate)
        inputs = tuple([array._share() for array in arrays])
        memories = _native.run_on_gpu(self._handle, inputs, mask, _checked_seed(seed))
        for array in compress(arrays, mask):
            array._give_up()
        return list(map(GpuArray, self.results, memories))

    def promote(
        self,
        *,
        deadline: float | None = None,
        progress: Callable[[Progress], object] | bool | None = None,
    ) -> None:
        """Moves a tiered executable to level 2 now, and waits. At other levels it does nothing."""
        seconds = _options.seconds("deadline", deadline)
        _native.promote(self._handle, seconds, _options.listener(progress))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a self-contained .hlox file, all or nothing. It holds no bound arguments."""
        _native.save(self._handle, os.fsencode(path))

    def __repr__(self) -> str:
        return f"<hlod.Executable {self.key[:12]} at level {self.level} for {self.target}>"

    @cached_property
    def _description(self) -> "_native.Description":
        return _native.describe(self._handle)

    def _run(
        self, arrays: tuple[ArrayLike, ...], donate: Positions, seed: int | None
    ) -> list[NDArray[Any]]:
        """Takes and returns the arrays of each replica in turn."""
        return _native.run(
            self._handle, arrays, self._mask(donate), _checked_seed(seed), self._adapt
        )

    def _run_at(self, arguments: list[int], results: list[int], threads: int) -> None:
        """Runs on the dense, row-major arrays at these addresses, as hlod_run_into does.

        The caller answers for their types, and keeps them alive. They may overlap in any way.
        """
        _native.run_at(self._handle, arguments, results, threads)

    def _bind_at(self, arguments: list[int], threads: int) -> "Executable":
        """Binds the arrays at these addresses. The caller keeps them alive for every run."""
        return Executable(_native.bind_at(self._handle, arguments, threads))

    def _adapt(self, position: int, value: ArrayLike) -> NDArray[Any]:
        replica, index = divmod(position, len(self.parameters))
        whose = f"replica {replica}: " if self.replicas > 1 else ""
        return adapt(f"{whose}argument {index}", value, self.parameters[index])

    def _mask(self, donate: Positions) -> bytes:
        """Returns one byte for each argument, which is 1 if the argument is donated."""
        if type(donate) is tuple and not donate:
            return bytes(self._arity)
        mask = bytearray(self._arity)
        for index in (donate,) if isinstance(donate, _INTEGERS) else donate:
            # Taken as positions, [True, False] would donate the array that it means to keep.
            if isinstance(index, bool | np.bool_):
                raise Error("donate takes positions, such as [0, 2], and not booleans", "usage")
            if not 0 <= index < len(mask):
                takes = _count(len(mask), "argument")
                raise Error(f"cannot donate argument {index}: the module takes {takes}", "usage")
            mask[index] = True
        return bytes(mask)

    def _wrong_count(self, arrays: Sequence[ArrayLike], advice: str) -> str:
        takes = _count(len(self.parameters), "argument")
        message = f"the module takes {takes}, but was given {len(arrays)}"
        if any(isinstance(array, list | tuple) for array in arrays):
            message += f"; {advice}, with tuples flattened"
        return message


def compile(
    module: bytes | str | os.PathLike[str],
    level: str | int = "2",
    target: str = "cpu",
    replicas: int = 1,
    cache: bool = True,
    *,
    fixed: Positions = (),
    strict: bool | None = None,
    deadline: float | None = None,
    retry: Retry | None = None,
    progress: Callable[[Progress], object] | bool | None = None,
    label: str | None = None,
) -> Executable:
    """Compiles a module, given as bytes, as text, or as the Path of a file.

    It may be HLO (a serialized HloModuleProto, or text) or StableHLO (bytecode, or text).
    HLOD_ENDPOINT and HLOD_CACHE_DIR choose the daemon, which is started if none answers.
    `level` is "eager" (also "0"), "1" to "3", "auto" or "tiered", and `replicas` is from 1 to 256.
    `fixed` has the positions, in rising order, of the arguments that Executable.bind will take.
    With `cache=False`, no stored result is used. With `strict=True`, a miss is refused.
    `deadline` is in seconds, for the whole call. `label` is for `hloc jobs`, and is the path by
    default. `progress` is called a few times a second on this thread; True shows it as hloc does.
    Ctrl-C ends the call and frees the worker, as does an exception from `progress`.
    """
    name: str | os.PathLike[str] | None = label
    if not isinstance(module, bytes):
        if label is None and isinstance(module, os.PathLike):
            name = module
        module = _bytes_of(module)
    handle = _native.compile(
        module,
        str(level),
        target,
        _options.count("replicas", replicas),
        not cache,
        os.fsencode(name) if name else b"",
        0 if strict is None else 1 if strict else -1,
        _options.policy(retry),
        _options.seconds("deadline", deadline),
        _options.listener(progress),
        _options.positions("fixed", fixed),
    )
    return Executable(handle)


def load(
    path: str | os.PathLike[str], *, weights: str | os.PathLike[str] | None = None
) -> Executable:
    """Loads a .hlox file. It holds machine code, so load only what you trust.

    A model from hlod.torch.export has its weights bound, from the safetensors file `weights` or
    else from the one beside it. That file must not be written to while the executable lasts.
    """
    paths = [path] if weights is None else [path, weights]
    return Executable(_native.load(*map(os.fsencode, paths)))


def _checked_seed(seed: int | None) -> int | None:
    if seed is None:
        return None
    seed = operator.index(seed)
    if not 0 <= seed < 2**64:
        raise Error(f"the seed is {seed}, but must be from 0 to 2**64 - 1", "usage")
    return seed


def _bytes_of(module: bytes | str | os.PathLike[str]) -> bytes:
    if isinstance(module, os.PathLike):
        try:
            return Path(module).read_bytes()
        except OSError as error:
            raise Error(f"cannot read {os.fspath(module)}: {error.strerror}") from error
    if not isinstance(module, str):
        return module
    if "{" not in module and (os.path.isfile(module) or module.endswith(_SUFFIXES)):
        raise Error(f"a str is a module's text; to name a file, pass Path({module!r})", "usage")
    return module.encode(errors="surrogateescape")


def _array_types(described: "list[_native.Described]") -> tuple[ArrayType, ...]:
    return tuple(ArrayType(shape, dtype_named(name)) for name, shape in described)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
