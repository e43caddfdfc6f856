"""The daemon runs ptxas for its workers, and never answers with another version's output."""

import pytest

from daemon_tools import (
    compile_text,
    counter,
    eventually,
    foreground_daemon,
    has_ended,
    jobs,
    result_of,
)
from small_modules import ADD

GPU = ("--target", "cuda:sm_90")

# While the file `hold` exists, a run waits.
PTXAS = """\
#!/bin/sh
[ "$1" = --version ] && exec echo "Cuda compilation tools, release {release}"
echo $$ >>'{folder}/pids'
for _ in $(seq 3000); do [ -e '{folder}/hold' ] || break; sleep 0.02; done
{ending}
echo "cubin of {release} ${{PTXAS_KNOB-plain}} $(grep -c '^.target sm_90' "$4")" >"$3"
"""


def install(sandbox, release, ending=""):
    temporary = sandbox.write(
        "temporary", PTXAS.format(release=release, folder=sandbox.folder, ending=ending)
    )
    temporary.chmod(0o755)
    sandbox.env["HLOD_PTXAS"] = str(temporary.rename(sandbox.folder / "ptxas"))


def compile_for_gpu(sandbox, *flags):
    """How the cache answered, and the executable."""
    done = compile_text(sandbox, ADD, *GPU, "-o", "add.hlox", *flags)
    return done["cache"], (sandbox.folder / "add.hlox").read_bytes()


def begin_held(sandbox, compiling):
    sandbox.write("hold", "")
    client = compiling(ADD, *GPU, "-o", "held.hlox")
    pids = sandbox.folder / "pids"
    return client, int(eventually(lambda: pids.exists() and pids.read_text()))


@pytest.mark.parametrize("restarts", [False, True])
def test_another_ptxas_misses_and_the_first_hits_again(sandbox, restarts):
    for release, expected in [("12.4", "miss"), ("12.6", "miss"), ("12.4", "hit")]:
        install(sandbox, release)
        if restarts:
            sandbox.stop()
        cache, executable = compile_for_gpu(sandbox)
        assert cache == expected
        assert f"cubin of {release} plain 1".encode() in executable


def test_ptxas_gets_none_of_the_callers_variables(sandbox):
    install(sandbox, "12.4")
    sandbox.env["PTXAS_KNOB"] = "turned"
    for flags in [(), ("--dump", "phases")]:
        assert b"cubin of 12.4 plain 1" in compile_for_gpu(sandbox, *flags)[1]


def test_a_compile_starts_again_if_ptxas_is_replaced_under_it(sandbox, compiling):
    install(sandbox, "12.4")
    with foreground_daemon(sandbox):
        client, _ = begin_held(sandbox, compiling)
        install(sandbox, "12.6")
        (sandbox.folder / "hold").unlink()
        result_of(client)
        assert b"cubin of 12.6" in (sandbox.folder / "held.hlox").read_bytes()
        install(sandbox, "12.4")
        assert compile_for_gpu(sandbox)[0] == "miss"


def test_a_failure_of_ptxas_is_quoted_and_not_remembered(sandbox):
    install(sandbox, "12.4", ending="echo too many registers >&2; exit 9")
    done = sandbox.run("hloc", "compile", sandbox.write("add.hlo", ADD), *GPU, code=3)
    assert "exited with status 9: too many registers" in done.stderr
    install(sandbox, "12.4")
    assert compile_for_gpu(sandbox)[0] == "miss"


def test_ptxas_ends_with_its_last_caller(sandbox, compiling):
    install(sandbox, "12.4")
    with foreground_daemon(sandbox):
        client, ptxas = begin_held(sandbox, compiling)
        client.kill()
        eventually(lambda: has_ended(ptxas))


def test_a_second_caller_carries_on_with_the_same_run(sandbox, compiling):
    install(sandbox, "12.4")
    with foreground_daemon(sandbox):
        first, ptxas = begin_held(sandbox, compiling)
        second = compiling(ADD, *GPU)
        eventually(lambda: [job["callers"] for job in jobs(sandbox)] == [2])
        first.kill()
        eventually(lambda: [job["callers"] for job in jobs(sandbox)] == [1])
        (sandbox.folder / "hold").unlink()
        result_of(second)
        assert (sandbox.folder / "pids").read_text() == f"{ptxas}\n"
        assert counter(sandbox, "compiles") == 1
