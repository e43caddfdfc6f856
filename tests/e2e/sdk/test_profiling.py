"""Traces, costs and optimized programs, which the daemon describes on demand."""

import base64
import json
import re

import pytest
from test_jax import run_script, run_suite

from daemon_tools import compile_request, counter, http_call, scaling

TRACE = """
import gzip, pathlib
def traced_ops(work):
    with jax.profiler.trace("trace"):
        work()
    found = json.loads(gzip.decompress(next(pathlib.Path("trace").rglob("*.json.gz")).read_bytes()))
    return [each["args"] for each in found["traceEvents"] if "hlo_module" in each.get("args", {})]
x = np.ones(3, np.float32)
compiled = jax.jit(jnp.sin).lower(x).compile()
"""


def test_under_jax(box):
    run_suite(box, "profiling.py", JAX_NUM_CPU_DEVICES="2", HLOD_LEVEL="2")


def test_a_program_is_described_only_on_demand_and_only_once(sandbox):
    run_script(sandbox, TRACE + "compiled(x), compiled.memory_analysis()")
    assert counter(sandbox, "requests") == 1
    # The second process hits the cache, and still gets its names.
    script = """
compiled.as_text(), compiled.cost_analysis()
print([op["tf_op"] for op in traced_ops(lambda: compiled(x)) if "hlo_op" in op])
"""
    assert run_script(sandbox, TRACE + script).stdout == "['jit(sin)/sin:']\n"
    assert [counter(sandbox, name) for name in ("requests", "compiles", "hits")] == [3, 1, 1]


def test_without_a_daemon_a_trace_numbers_its_kernels(sandbox):
    script = """
os.environ["HLOD_ENDPOINT"] = "@" + "x" * 200
for op in traced_ops(lambda: compiled(x)):
    print(op.get("hlo_op") or op["no_names_because"])
"""
    problem, kernel = run_script(sandbox, TRACE + script).stdout.splitlines()
    assert "endpoint" in problem
    assert kernel == "kernel.0"


def test_hlod_profile_prints_the_costliest_kernels(box):
    module = box.write(
        "iota.hlo", "HloModule m\nENTRY e { ROOT i = s32[9] iota(), iota_dimension=0 }"
    )
    printed = box.run("hloc", "run", module, env=box.env | {"HLOD_PROFILE": "1"}).stderr
    assert re.fullmatch(r"hlod: kernel 0 +100\.0% +\d+\.\d{3} ms\n", printed)


def post(box, request):
    return json.loads(http_call(box, "POST", "/v1/Compile", request)[1])


def compile_scaling(box, name="y"):
    box.run("hloc", "compile", box.write("start.hlo", scaling()))  # This starts the daemon.
    return post(box, compile_request(scaling(names=("m", "x", "c", name)), with_signature=True))


def describe(box, compiled):
    request = {"module": compiled["executable"], "describe_with_signature": compiled["signature"]}
    return post(box, json.dumps(request))


def test_each_caller_gets_its_own_names_for_a_shared_executable(box):
    first, second = compile_scaling(box, "secret"), compile_scaling(box, "public")
    assert first["executable"] == second["executable"]
    description = base64.b64decode(describe(box, second)["description"])
    assert b"public" in description
    assert b"secret" not in description


@pytest.mark.parametrize(
    ("part", "replacement", "message"),
    [
        ("executable", b"HloModule m", "not a .hlox executable"),
        ("signature", b"\xff", "the signature cannot be read"),
        ("signature", b"\x0a\x01m", "the signature does not fit the executable"),
    ],
)
def test_a_description_of_the_wrong_things_is_refused(box, part, replacement, message):
    compiled = compile_scaling(box) | {part: base64.b64encode(replacement).decode()}
    assert message in describe(box, compiled)["message"]
