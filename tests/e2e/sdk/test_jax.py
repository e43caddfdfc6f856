"""JAX on the PJRT plugin. A process chooses its backends once, so each case here starts its own."""

import hashlib
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from daemon_tools import PATIENCE, background, counter, eventually, freeze, has_ended, jobs, workers

UNDER_JAX = Path(__file__).parent / "under_jax"
PYTHON = os.environ.get("HLOD_TEST_JAX_PYTHON", sys.executable)
PREAMBLE = "import json, os, jax, jax.numpy as jnp, numpy as np\n"


def on_hlod(box, **variables):
    return box.env | {"JAX_PLATFORMS": "hlod"} | variables


def run_script(box, script, **variables):
    return box.run(PYTHON, "-c", PREAMBLE + script, env=on_hlod(box, **variables))


def start_script(box, script, **variables):
    env = on_hlod(box, **variables)
    return background(box, PYTHON, "-uc", PREAMBLE + script, env=env, stdin=subprocess.PIPE)


def run_suite(box, *names, **variables):
    flags = ["-q", "--noconftest", "-p", "no:cacheprovider", "-W", "error::UserWarning"]
    files = [UNDER_JAX / name for name in names]
    box.run(PYTHON, "-m", "pytest", *flags, *files, env=on_hlod(box, **variables), timeout=600)


def test_one_device(box):
    run_suite(box, "one_device.py", "as_a_cpu.py")


def test_numerics(box):
    run_suite(box, "linear_algebra.py", "base_two.py", "narrow_types.py", "ragged_dot.py")


def test_four_devices(box):
    run_suite(box, "four_devices.py", "foreign_calls.py", JAX_NUM_CPU_DEVICES="4")


def test_libraries(box):
    run_suite(box, "libraries.py", JAX_NUM_CPU_DEVICES="2")


DEVICE_FLAG = "--xla_force_host_platform_device_count"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("", "hlod 2"),
        (f"os.environ['XLA_FLAGS'] = '{DEVICE_FLAG}=5 {DEVICE_FLAG}=3'", "hlod 3"),
        (
            f"os.environ['XLA_FLAGS'] = '{DEVICE_FLAG}=3'; update('jax_num_cpu_devices', 4)",
            "hlod 4",
        ),
        ("update('jax_platforms', 'cpu')", "hlod 2"),
        ("update('jax_platforms', 'cpu,hlod')", "cpu 1"),
    ],
)
def test_a_program_may_ask_for_the_cpu_and_for_a_number_of_devices(box, script, expected):
    script = f"""update = jax.config.update
{script}
print(jax.device_put(0).device.device_kind, jax.device_count(), jax.devices("cpu")[0].device_kind)
"""
    assert run_script(box, script, HLOD_DEVICES="2").stdout == f"{expected} cpu\n"


def test_a_program_may_go_back_to_xla_alone(box):
    script = """import jax.extend
jax.devices()
jax.config.update("jax_platforms", "cpu")
jax.extend.backend.clear_backends()
x = jnp.from_dlpack(np.ones(2, np.float32))
costs = jax.jit(jnp.add).lower(x, x).cost_analysis()
print(x.device.device_kind, np.from_dlpack(x), costs["flops"])
"""
    assert run_script(box, script).stdout == "cpu [1. 1.] 2.0\n"


def test_a_program_that_names_xlas_platform_is_told_where_it_runs(box):
    done = run_script(box, "print(jax.device_put(0).device.device_kind)", JAX_PLATFORM_NAME="cpu")
    assert done.stdout == "cpu\n"
    assert "so JAX runs on XLA" in done.stderr


def test_jaxs_persistent_cache_gives_an_executable_only_to_the_settings_that_made_it(sandbox):
    script = """
events = []
jax.monitoring.register_event_listener(lambda event: events.append(event.split("/")[-1]))
def compile_for(backend):
    events.clear()
    with jax.default_device(jax.devices(backend)[0]):
        compiled = jax.jit(lambda x: x + 1).lower(np.ones(3)).compile()
    print("cache_hits" in events, end=" ")
    return compiled, "cache_hits" in events
compile_for("cpu")
compiled, hit = compile_for("hlod")
print(compiled.as_text().split("level ")[1].split(",")[0], np.asarray(compiled(np.ones(3))).sum())
while os.environ["HLOD_LEVEL"] == "tiered" and hit and "level 2" not in compiled.as_text():
    compiled(np.ones(3))
"""
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(sandbox.folder / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }

    def run(level):
        return run_script(sandbox, script, HLOD_LEVEL=level, **cache).stdout

    assert run("tiered") == "False False eager 6.0\n"
    assert run("1") == "True False 1 6.0\n"
    # After a hit, the script ends only once the program has reached level 2.
    assert run("tiered") == "True True eager 6.0\n"


def test_the_job_of_a_second_tier_has_the_functions_name(sandbox, frozen):
    # The constant makes the module too large for a spare worker, so it waits for the frozen one.
    script = """
def scale(x): return x * np.random.default_rng(0).random(100_000)
compiled = jax.jit(scale).lower(1.0).compile()
print("eager")
input()
for _ in range(8):
    compiled(1.0)
input()
"""
    os.kill(frozen[1], signal.SIGCONT)
    with start_script(sandbox, script, HLOD_LEVEL="tiered") as process:
        assert process.stdout.readline() == "eager\n"
        freeze(workers(sandbox))
        print(file=process.stdin, flush=True)
        eventually(lambda: jobs(sandbox))
        assert [job["label"] for job in jobs(sandbox)] == ["jit_scale"]


def test_two_processes_share_a_mesh(box):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def rank(number):
        env = on_hlod(box, HLOD_DEVICES="2", HLOD_COLLECTIVE_TIMEOUT=str(PATIENCE))
        return background(box, PYTHON, UNDER_JAX / "distributed.py", address, str(number), env=env)

    with rank(0) as first, rank(1) as second:
        for process in (first, second):
            _, errors = process.communicate(timeout=2 * PATIENCE)
            assert process.returncode == 0, errors


def test_a_saved_program_finds_lapack_in_a_process_that_has_lowered_nothing(box):
    script = """
import pathlib, pickle
from jax.experimental import serialize_executable as saving
saved, matrix = pathlib.Path("saved"), np.float32([[1, 2], [0, 3]])
if saved.exists():
    print(saving.deserialize_and_load(*pickle.loads(saved.read_bytes()))(matrix))
else:
    compiled = jax.jit(jnp.linalg.eigvals).lower(matrix).compile()
    saved.write_bytes(pickle.dumps(saving.serialize(compiled)))
"""
    assert [run_script(box, script).stdout for _ in range(2)] == ["", "[1.+0.j 3.+0.j]\n"]


def test_the_cuda_target_has_callbacks_and_decompositions_under_its_own_name(box):
    script = """
@jax.jit
def step(x):
    jax.debug.print("{}", x[0, 0])
    return jax.pure_callback(np.negative, x[0], jnp.linalg.eigvalsh(x))
result = step(np.float32([[2, 0], [0, 1]]))
print(jax.default_backend(), jax.device_count(), np.asarray(result))
"""
    gpu = {"HLOD_TARGET": "cuda", "HLOD_CUDA_SIMULATE": "1", "JAX_NUM_CPU_DEVICES": "2"}
    assert run_script(box, script, **gpu).stdout == "2.0\nhlod 1 [-1. -2.]\n"


def test_jax_is_left_alone_unless_asked(sandbox):
    script = "print(jax.devices()[0].device_kind, 'libhlod' in open('/proc/self/maps').read())"
    assert run_script(sandbox, script, JAX_PLATFORMS="").stdout == "cpu False\n"


def test_no_function_of_jax_is_replaced_but_those_of_dlpack_and_the_lowering_of_a_module(box):
    script = """
import sys, jax.experimental.checkify
def functions():
    modules = [(name, vars(m)) for name, m in sys.modules.items() if name.startswith("jax")]
    return {(name, k): v for name, names in modules for k, v in names.items() if callable(v)}
before = functions()
kind = jax.devices()[0].device_kind
print(kind, *sorted({key[0] for key, f in functions().items() if before.get(key, f) is not f}))
"""
    assert run_script(box, script).stdout == "hlod jax._src.dlpack jax._src.interpreters.mlir\n"


def test_a_new_process_compiles_nothing_even_if_its_lines_have_moved(sandbox):
    script = "print(jax.jit(lambda x: (x * 2).sum())(np.ones(3)))"
    assert run_script(sandbox, script).stdout == "6.0\n"
    assert run_script(sandbox, "\n" + script, HLOD_STRICT="1").stdout == "6.0\n"
    assert counter(sandbox, "compiles") == 1


def test_the_platform_version_names_the_sources_of_the_compiler_and_the_plugin(box):
    listing = (box.bin.parent / "sdk/pjrt/identity_sources.txt").read_text()
    sources = [*map(Path, listing.splitlines())]
    assert {"pipeline.cc", "execute.cc"} <= {path.name for path in sources}
    each = "".join(hashlib.sha256(path.read_bytes()).hexdigest() for path in sources)
    version = run_script(box, "print(jax.devices()[0].client.platform_version)").stdout
    assert hashlib.sha256(each.encode()).hexdigest() in version


def test_rng_draws_new_numbers_in_every_run_of_every_process(box):
    script = """
draw = jax.jit(lambda: jax.lax.rng_uniform(0.0, 1.0, (8,)))
print(*(np.asarray(draw()).tobytes().hex() for _ in range(2)))
"""
    assert (
        len({*run_script(box, script).stdout.split(), *run_script(box, script).stdout.split()}) == 4
    )


def test_a_lost_daemon_costs_only_the_compiles_that_need_one(sandbox):
    script = """
import signal
from daemon_tools import eventually, has_ended, status
double = jax.jit(lambda x: x * 2)
x = double(np.float32(1))

class Box: endpoint = os.environ["HLOD_ENDPOINT"]
daemon = status(Box)["pid"]
os.kill(daemon, signal.SIGKILL)
eventually(lambda: has_ended(daemon))
open("broken.json", "w").write("{")
os.environ["HLOD_CONFIG"] = "broken.json"
try:
    x + 1
except jax.errors.JaxRuntimeError as error:
    print(str(error).split(":")[0], "broken.json" in str(error))
print(double(x))
del os.environ["HLOD_CONFIG"]
print(x + 1)
"""
    path = f"{sandbox.env['PYTHONPATH']}:{Path(__file__).parents[1] / 'tools'}"
    assert run_script(sandbox, script, PYTHONPATH=path).stdout == "UNAVAILABLE True\n4.0\n3.0\n"


def test_a_long_compile_shows_progress_and_outlives_its_daemon(sandbox, frozen):
    daemon, worker = frozen
    script = "print(jax.jit(lambda x: x + 1)(1))"
    with start_script(sandbox, script, HLOD_PROGRESS="1") as process:
        assert re.fullmatch(r"hlod: \w+, \d+%, [\d.]+ s\n", process.stderr.readline())
        daemon.kill()
        eventually(lambda: has_ended(worker))
        assert process.communicate(timeout=PATIENCE)[0] == "2\n"


# A shell's background job inherits SIGINT as ignored.
TAKES_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"


def test_ctrl_c_ends_a_process_that_compiles(sandbox, frozen):
    with start_script(sandbox, TAKES_CTRL_C + "jnp.ones(3)") as process:
        eventually(lambda: jobs(sandbox))
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[1].endswith("KeyboardInterrupt\n")
        assert process.returncode == -signal.SIGINT


@pytest.mark.parametrize(
    "program",
    [
        "jax.jit(lambda x: x + 1)",
        "jax.pmap(lambda x: x + 1)",
        "jax.jit(lambda x: jax.pure_callback(lambda x: x, x, x) + 1)",
    ],
)
def test_ctrl_c_cancels_the_compile_and_leaves_the_process_usable(sandbox, frozen, program):
    script = f"""{TAKES_CTRL_C}
program = {program}
try:
    program(np.arange(2))
except KeyboardInterrupt:
    print("interrupted")
input()
print(program(np.arange(2)))
"""
    with start_script(sandbox, script, HLOD_DEVICES="2") as process:
        eventually(lambda: jobs(sandbox))
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        eventually(lambda: not jobs(sandbox))
        assert process.communicate("\n", timeout=PATIENCE)[0] == "[1 2]\n"


def test_ctrl_c_spares_a_compile_that_another_thread_waits_for(sandbox, frozen):
    script = f"""{TAKES_CTRL_C}
from concurrent.futures import ThreadPoolExecutor
mine, theirs = [jax.jit(lambda x: x + 1).lower(1) for _ in range(2)]
other = ThreadPoolExecutor().submit(theirs.compile)
try:
    mine.compile()
except KeyboardInterrupt:
    print("interrupted")
    print(other.result()(1))
"""

    def callers():
        return sum(job["callers"] for job in jobs(sandbox))

    with start_script(sandbox, script) as process:
        eventually(lambda: callers() == 2)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        os.kill(frozen[1], signal.SIGCONT)
        assert process.communicate(timeout=PATIENCE)[0] == "2\n"


def test_a_compile_goes_on_if_the_programs_own_handler_takes_ctrl_c(sandbox, frozen):
    script = """
import signal
signal.signal(signal.SIGINT, lambda *_: print("noted"))
print(jax.jit(lambda x: x + 1)(1))
"""
    with start_script(sandbox, script, HLOD_PROGRESS="1") as process:
        eventually(lambda: jobs(sandbox))
        process.send_signal(signal.SIGINT)
        assert "%" in process.stderr.readline()
        os.kill(frozen[1], signal.SIGCONT)
        assert process.communicate(timeout=PATIENCE)[0] == "noted\n2\n"


def test_a_jax_that_lacks_a_private_name_is_told_so(sandbox):
    script = """
del jax._src.xla_bridge.register_plugin
jax.devices()
"""
    done = sandbox.run(PYTHON, "-c", PREAMBLE + script, env=on_hlod(sandbox), code=1)
    assert re.search(r"needs jax\S+register_plugin, which JAX \S+ lacks", done.stderr)
