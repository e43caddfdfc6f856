"""The bound that `hloc inspect` gives on the speed of many cores. It is a model: nothing is timed.

    many_cores.py programs    those of speed.py, in .venv
    many_cores.py models      those of torch_compile.py, in .venv-torch-newest

A model's figures are for the graphs of one step, one after another.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from fresh import BUILD, fresh_hlod


def inspect(module, fixed=()):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "module").write_bytes(module.encode() if isinstance(module, str) else module)
        flags = ["--fixed", ",".join(map(str, fixed))] if fixed else []
        command = [BUILD / "bin/hloc", "inspect", "--json", Path(folder, "module"), *flags]
        return json.loads(subprocess.check_output(command))["parallelism"]


def programs(_):
    from peers import chosen_programs, hlo_of

    for name, function, arguments in chosen_programs(""):
        yield name, [inspect(hlo_of(function, arguments))]


def models(hlod):
    import torch
    from torch_compile import MODELS, through_compile

    for name, build in MODELS.items():
        trains = name.endswith("training")
        model, inputs = build()
        torch.compiler.reset()
        with (
            mock.patch.object(hlod, "compile", wraps=hlod.compile) as compiles,
            torch.set_grad_enabled(trains),
        ):
            through_compile(model.train(trains), inputs, "hlod")()
        yield (
            name,
            [inspect(call.args[0], call.kwargs["fixed"]) for call in compiles.call_args_list],
        )


def main(kind):
    print(f"{'cycles, millions:':24}{'work':>10}{'path':>8}{'16 cores':>10}{'64 cores':>10}")
    with fresh_hlod() as hlod:
        for name, graphs in {"programs": programs, "models": models}[kind](hlod):
            work, path = (
                sum(g[key] for g in graphs) for key in ("work_cycles", "critical_path_cycles")
            )
            bounds = [
                work / sum(g["work_cycles"] / g["speedup_bounds"][n] for g in graphs)
                for n in ("16", "64")
            ]
            print(
                f"{name:24}{work / 1e6:10.1f}{path / 1e6:8.2f}{bounds[0]:10.1f}{bounds[1]:10.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
