"""Writes an ExportedProgram as a model that runs without PyTorch: a .hlox file and a checkpoint."""

import io
import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch.export import ExportedProgram

import hlod
from hlod import _native
from hlod._error import Error
from hlod.torch._export import safetensors
from hlod.torch._export.module import Lowered, lower_program
from hlod.torch._export.program import prepare


def export(
    program: ExportedProgram,
    path: str | os.PathLike[str],
    *,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    level: str | int = "2",
    target: str = "cpu",
    checks: bool = True,
) -> None:
    """Writes "model.hlox", and the state_dict beside it as "model.safetensors".

    `args` and `kwargs` are example inputs, whose sizes the program's dynamic dimensions take. By
    default they are those that it was exported with. With `checks=False`, data that PyTorch would
    refuse, such as an index out of range, gives some result and no error.
    """
    if not isinstance(program, ExportedProgram):
        given = type(program).__name__
        raise Error(f"export takes what torch.export.export returns, and not a {given}", "usage")
    path = Path(path)
    if not path.name or path.suffix == ".safetensors":
        raise Error(f'export takes the path of a .hlox file, and not "{path}"', "usage")
    checkpoint = path.with_name(path.name.removesuffix(".hlox") + ".safetensors")
    try:
        _check_destinations(path, checkpoint)
        # Both files are whole before either takes its name.
        staging = tempfile.TemporaryDirectory(prefix=".hlod-", dir=path.parent)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}", "environment") from error
    with staging as folder:
        program, held = prepare(program, args, kwargs)
        lowered = lower_program(program, held, checks, target)
        fixed = range(len(lowered.inputs), len(lowered.inputs) + len(lowered.weights))
        executable = hlod.compile(lowered.text, level, target, fixed=fixed, label=str(path))
        executable.promote()
        _save_model(executable, lowered, Path(folder, path.name))
        try:
            with Path(folder, checkpoint.name).open("wb") as file:
                safetensors.write(file, {x.names[0]: x.tensor for x in held if x.is_in_checkpoint})
                file.flush()
                os.fsync(file.fileno())
            for each in checkpoint, path:
                if each.exists():
                    shutil.copymode(each, Path(folder, each.name))
                Path(folder, each.name).replace(each)
        except OSError as error:
            failed = error.filename2 or checkpoint
            raise Error(f"cannot write {failed}: {error.strerror}", "environment") from error


def _check_destinations(path: Path, checkpoint: Path) -> None:
    for each in path, checkpoint:
        if each.exists() and not each.is_file():
            raise Error(f"cannot write {each}: it is not a plain file", "environment")
    # Downloaded weights and fine-tuned ones are often named "model.safetensors" too.
    if checkpoint.exists() and not safetensors.is_ours(checkpoint):
        raise Error(
            f"{checkpoint} would be replaced, but is no part of an earlier export; "
            "move it, or export to another path",
            "usage",
        )


def _save_model(executable: hlod.Executable, lowered: Lowered, path: Path) -> None:
    """The weights that no state_dict has go with the code, so that any checkpoint will serve."""
    manifest = {
        "version": 1,
        "weights": [each.names for each in lowered.weights],
        "inputs": lowered.inputs,
        "outputs": lowered.outputs,
    }
    own = io.BytesIO()
    safetensors.write(
        own, {x.names[0]: x.tensor for x in lowered.weights if not x.is_in_checkpoint}
    )
    _native.save_model(executable._handle, os.fsencode(path), json.dumps(manifest), own.getvalue())
