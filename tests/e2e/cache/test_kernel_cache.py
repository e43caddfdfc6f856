"""An edited module compiles only the kernels that no earlier module had."""

import os
import signal

import pytest

from cache_tools import bytes_in, request, run_sql, upgrade
from daemon_tools import counter, eventually, foreground_daemon, workers

LAYERS = ("tanh", "exponential", "logistic")


def model(layers=LAYERS, scale=2):
    """Has a kernel for each layer."""
    shapes = [f"f32[{4096 * (i + 1)}]" for i in range(len(layers))]
    lines = [f"scale = f32[] constant({scale})"]
    for i, (op, shape) in enumerate(zip(layers, shapes, strict=True)):
        lines += [
            f"x{i} = {shape} parameter({i})",
            f"s{i} = {shape} broadcast(scale), dimensions={{}}",
            f"m{i} = {shape} multiply(x{i}, s{i})",
            f"y{i} = {shape} {op}(m{i})",
        ]
    results = ", ".join(f"y{i}" for i in range(len(layers)))
    lines.append(f"ROOT all = ({', '.join(shapes)}) tuple({results})")
    return "HloModule model\nENTRY main {\n" + "\n".join(lines) + "\n}\n"


def kernels_for(sandbox, module, level="2", **options):
    """How many kernels a compile found, and how many it sought in vain."""
    names = ("kernel_hits", "kernel_misses")
    before = [counter(sandbox, name) for name in names]
    answer = request(sandbox, module, level, **options)
    counts = tuple(counter(sandbox, name) - was for name, was in zip(names, before, strict=True))
    assert answer["cache"] == "miss"
    afresh = request(sandbox, module, level, **options | {"no_cache": True})
    assert answer["executable"] == afresh["executable"]
    return counts


def stored(sandbox):
    return sandbox.json("hlocache", "stats")["kernels"]


@pytest.fixture
def warm(sandbox):
    """A cache that has the kernels of `model()`, and no daemon."""
    with foreground_daemon(sandbox, "--workers=1"):
        request(sandbox, model(), "2")
        sandbox.stop()
    return sandbox


def test_an_edit_compiles_only_what_changed_on_any_worker(sandbox):
    with foreground_daemon(sandbox, "--workers=1"):
        assert kernels_for(sandbox, model()) == (0, 3)
        assert kernels_for(sandbox, model(scale=3)) == (3, 0)
        [worker] = workers(sandbox)
        os.kill(worker, signal.SIGKILL)
        eventually(lambda: worker not in workers(sandbox))
        assert kernels_for(sandbox, model(("log", *LAYERS[1:]))) == (2, 1)
        eventually(lambda: stored(sandbox)["count"] == 4)


def test_kernels_are_found_at_once_even_if_the_disk_keeps_nothing(sandbox):
    sandbox.cache_dir.write_text("a file in the way")
    with foreground_daemon(sandbox, "--workers=2"):
        for scale in range(2, 8):
            request(sandbox, model(scale=scale), "2")
        assert counter(sandbox, "kernel_misses") == 3


def test_kernels_outlive_the_daemon_and_serve_only_their_level_and_instruction_set(warm):
    assert "3 kernels" in warm.run("hlocache", "stats").stdout
    with foreground_daemon(warm, "--workers=1"):
        assert kernels_for(warm, model(scale=3)) == (3, 0)
        assert kernels_for(warm, model(), "1")[0] == 0
        assert kernels_for(warm, model(), target="cpu:portable") == (0, 3)


def test_another_compiler_finds_none(warm):
    upgrade(warm)
    with foreground_daemon(warm, "--workers=1"):
        assert kernels_for(warm, model()) == (0, 3)


def test_without_the_cache_no_kernel_is_found_or_kept(warm):
    with foreground_daemon(warm, "--workers=1"):
        assert kernels_for(warm, model(("log", *LAYERS)), no_cache=True) == (0, 0)
        warm.stop()
    assert stored(warm)["count"] == 3


def test_a_damaged_kernel_is_compiled_again(warm):
    run_sql(warm, "UPDATE kernels SET code = zeroblob(length(code)) WHERE rowid = 1")
    assert warm.json("hlocache", "verify", code=1)["damaged_kernels"] == 1
    with foreground_daemon(warm, "--workers=1"):
        assert kernels_for(warm, model(scale=3)) == (2, 1)
        assert counter(warm, "cache_errors") == 1
        warm.stop()
    assert warm.json("hlocache", "verify")["intact"]


def test_kernels_count_towards_the_limit_and_go_with_all_else(warm):
    run_sql(warm, "INSERT INTO kernels VALUES ('large', 1, 0, zeroblob(2000000))")
    with foreground_daemon(warm, "--workers=1", "--cache-size=1M"):
        request(warm, model(("log",)), "2")
        warm.stop()
    assert bytes_in(warm.cache_dir) <= 1 << 20
    assert stored(warm)["count"] == 1
    warm.run("hlocache", "rm", "--all")
    assert stored(warm) == {"count": 0, "bytes": 0}
