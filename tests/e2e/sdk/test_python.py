"""The Python package."""

import gc
import os
import pickle
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from small_modules import ADD, DTYPES, counting, identity

ADD_IN_PLACE = ADD.replace("add\n", "add, input_output_alias={ {}: (0, {}, may-alias) }\n")
X = counting(2, 3)


def test_a_module_is_text_bytes_or_a_path(hlod, tmp_path):
    path = tmp_path / "add.hlo"
    path.write_text(ADD)
    first = hlod.compile(ADD)
    for module in (ADD.encode(), bytearray(ADD.encode()), path):
        again = hlod.compile(module)
        assert (again.key, again.cache) == (first.key, "hit")
    assert hlod.compile(ADD, cache=False).cache == "miss"
    with pytest.raises(hlod.Error, match="pass Path"):
        hlod.compile(str(path))
    with pytest.raises(hlod.Error, match=r"absent\.hlo: No such file"):
        hlod.compile(tmp_path / "absent.hlo")


def test_an_executable_describes_itself(hlod):
    executable = hlod.compile(identity("bf16[2,3]", "pred[]"), level=0)
    assert (executable.level, executable.replicas) == ("eager", 1)
    assert executable.target.startswith("cpu:")
    assert executable.parameters == (((2, 3), ml_dtypes.bfloat16), ((), np.bool_))
    assert [str(result) for result in executable.results] == ["bf16[2,3]", "pred[]"]
    assert executable.key[:12] in repr(executable)


@pytest.mark.parametrize("level", ["eager", "1", "2"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
def test_every_type_goes_in_and_comes_out(hlod, level, shape):
    types = [f"{name}[{','.join(map(str, shape))}]" for name in DTYPES]
    arrays = [counting(*shape, dtype=dtype) for dtype in DTYPES.values()]
    outputs = hlod.compile(identity(*types), level=level).run(*arrays)
    for array, output in zip(arrays, outputs, strict=True):
        assert type(output) is np.ndarray
        assert_array_equal(output, array, strict=True)
        assert output.flags.writeable
        assert not np.shares_memory(output, array)


def test_tuples_are_flattened_and_tokens_left_out(hlod):
    nested = "(s32[], (token[], f32[2,3]))"
    executable = hlod.compile(f"HloModule m\nENTRY e {{ ROOT p = {nested} parameter(0) }}")
    number, matrix = executable.run(np.int32(7), X)
    assert number == 7
    assert_array_equal(matrix, X)


AWKWARD_ARRAYS = {
    "transposed": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": X[::-1].copy()[::-1],
    "read-only": np.frombuffer(X.tobytes(), np.float32).reshape(2, 3),
    "misaligned": np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(2, 3),
    "big-endian": X.astype(">f4"),
    "big-endian and transposed": np.asfortranarray(X, ">f4"),
    "subclass": X.copy().view(np.recarray),
    "unpickled": pickle.loads(pickle.dumps(X)),
}


@pytest.mark.parametrize("kind", AWKWARD_ARRAYS)
def test_any_array_of_the_right_type_will_do(hlod, kind):
    assert_array_equal(hlod.compile(ADD).run(AWKWARD_ARRAYS[kind], X), [2 * X])


def test_scalars_and_raw_bytes_will_do(hlod):
    half = ml_dtypes.bfloat16(0.5)
    executable = hlod.compile(identity("f32[]", "bf16[]", "f64[]", "bf16[]"))
    raw = np.array(half).view("V2")
    assert executable.run(np.float32(3), half, 2.5, raw) == [3, half, 2.5, half]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ((X, X.astype(np.float64)), "argument 1 is f64[2,3], but the module takes f32[2,3]"),
        ((X, X.tolist()), "argument 1 is f64[2,3], but the module takes f32[2,3]"),
        ((X.view(np.int32), X), "argument 0 is s32[2,3], but the module takes f32[2,3]"),
        ((X.view("V4"), X), "argument 0 is |V4[2,3], but the module takes f32[2,3]"),
        ((X, X.ravel()), "argument 1 is f32[6], but the module takes f32[2,3]"),
        ((X, X.T), "argument 1 is f32[3,2], but the module takes f32[2,3]"),
        ((X, None), "argument 1 is |O[], but the module takes f32[2,3]"),
        ((X, [X, X[0]]), "argument 1 is not an array"),
        ((X,), "the module takes 2 arguments, but was given 1"),
        (([X, X],), "run(*arrays)"),
    ],
)
def test_wrong_arguments_are_named(hlod, arrays, message):
    with pytest.raises(hlod.Error) as caught:
        hlod.compile(ADD).run(*arrays)
    assert message in str(caught.value)
    assert caught.value.fault == "refused"


def test_errors_say_whose_fault_they_are(hlod):
    for options in ({"level": "fastest"}, {"target": "abacus"}, {"replicas": 0}):
        with pytest.raises(hlod.Error) as caught:
            hlod.compile(ADD, **options)
        assert caught.value.fault == "usage"
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.fault) == (str(caught.value), "usage")

    with pytest.raises(hlod.Error, match="frobnicate") as caught:
        hlod.compile(ADD.replace("add(", "frobnicate("))
    assert caught.value.fault == "refused"
    with pytest.raises(hlod.Error, match="cannot donate argument 2"):
        hlod.compile(ADD).run(X, X, donate=2)
    with pytest.raises(hlod.Error, match="not booleans"):
        hlod.compile(ADD).run(X, X, donate=[True, False])


def test_a_result_lies_in_a_donated_argument_and_keeps_it_alive(hlod):
    executable = hlod.compile(ADD_IN_PLACE)
    total = X.copy()
    executable.run(total, X)
    assert_array_equal(total, X)

    donor, address = weakref.ref(total), total.ctypes.data
    for _ in range(3):
        (total,) = executable.run(total, X, donate=[0])
    assert total.ctypes.data == address
    assert total.base is donor()
    assert_array_equal(total, 4 * X)
    del total
    assert donor() is None


def test_a_donation_is_declined_if_it_would_harm(hlod):
    executable = hlod.compile(ADD_IN_PLACE)
    passed_twice = X.copy()
    for first, second in ((AWKWARD_ARRAYS["read-only"], X), (passed_twice, passed_twice)):
        assert_array_equal(executable.run(first, second, donate=[0]), [2 * X])
        assert_array_equal(first, X)


def test_results_outlive_their_executable_and_then_free_their_memory(hlod):
    big = counting(1 << 16)
    module = identity("f32[65536]")
    (kept,) = hlod.compile(module).run(big)
    gc.collect()
    executable = hlod.compile(module)
    addresses = {executable.run(-big)[0].ctypes.data for _ in range(20)}
    assert len(addresses) <= 2
    assert_array_equal(kept, big)


def test_runs_keep_no_reference_to_their_arguments(hlod):
    executable = hlod.compile(ADD_IN_PLACE)
    array = X.copy()
    before = sys.getrefcount(array)
    executable.run(array, X, donate=[0])
    for wrong in (X.ravel(), None):
        with pytest.raises(hlod.Error):
            executable.run(array, wrong)
    gc.collect()
    assert sys.getrefcount(array) == before


def test_run_replicas_takes_one_list_for_each_replica(hlod):
    executable = hlod.compile(ADD)
    assert_array_equal(executable.run_replicas([[X, X]]), [[2 * X]])
    with pytest.raises(hlod.Error, match="1 replica, but got arguments for 2"):
        executable.run_replicas([[X, X], [X, X]])


def test_save_and_load(hlod, tmp_path):
    compiled, path = hlod.compile(ADD), tmp_path / "add.hlox"
    compiled.save(path)
    loaded = hlod.load(str(path))
    assert (loaded.key, loaded.cache) == (compiled.key, None)
    assert_array_equal(loaded.run(X, X), [2 * X])

    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(hlod.Error, match=r"add\.hlox"):
        hlod.load(path)
    with pytest.raises(hlod.Error, match="absent"):
        compiled.save(tmp_path / "absent" / "add.hlox")


def test_a_process_killed_as_it_saves_leaves_no_file(box):
    try:
        os.close(os.open(box.folder, os.O_WRONLY | os.O_TMPFILE))
    except OSError:
        pytest.skip("this file system has no nameless files")
    script = f"""
import hlod, resource, signal
executable = hlod.compile({ADD!r})
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
executable.save("add.hlox")
"""
    box.python(script, code=-signal.SIGXFSZ)
    assert sorted(os.listdir(box.folder)) == ["add.hlo", "in.npz"]


def test_threads_share_an_executable(hlod):
    executable = hlod.compile(ADD)
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda i: executable.run(X * i, X)[0], range(200)))
    assert_array_equal(sums, [X * (i + 1) for i in range(200)])


def test_run_releases_the_gil(hlod):
    executable, big = hlod.compile(identity("f32[1048576]")), counting(1 << 20)
    executable.run(big)
    gate, interval = threading.Lock(), sys.getswitchinterval()
    other = threading.Thread(target=lambda: gate.acquire() and passed.append(True))
    passed = []
    gate.acquire()
    other.start()
    sys.setswitchinterval(1000)  # Now only a call that gives up the GIL lets the other thread on.
    try:
        gate.release()
        assert any(executable.run(big) and passed for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_ml_dtypes_is_needed_only_to_run_narrow_types(shared_sandbox):
    output = shared_sandbox.python(f"""
import sys
sys.modules["ml_dtypes"] = None
import hlod
print(hlod.compile({identity("f64[]")!r}).run(1.5)[0])
narrow = hlod.compile({identity("bf16[]")!r})
try:
    narrow.run(0)
except hlod.Error as error:
    print(error)
""").stdout
    assert output.startswith("1.5\narrays of bfloat16 need a package")


@pytest.mark.parametrize("imports", ["hlod, jax", "jax, hlod"])
def test_it_shares_a_process_with_jax(shared_sandbox, imports):
    output = shared_sandbox.python(f"""
import {imports}
x = jax.numpy.arange(4.0)
lowered = jax.jit(lambda x: x * x + 1).lower(x)
module = lowered.compiler_ir("hlo").as_serialized_hlo_module_proto()
print(hlod.compile(module).run(x)[0].tolist(), lowered.compile()(x).tolist())
""").stdout
    assert output == "[1.0, 2.0, 5.0, 10.0] [1.0, 2.0, 5.0, 10.0]\n"


def test_both_sides_of_a_fork_compile_and_run(shared_sandbox):
    output = shared_sandbox.python(f"""
import os, hlod
before = hlod.compile({identity("f64[]")!r})
before.run(0.0)
child = os.fork()
total = before.run(1.0)[0] + hlod.compile({identity("s64[]")!r}).run(2)[0]
if child == 0:
    os._exit(int(total))
print(total, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
""").stdout
    assert output == "3.0 3\n"
