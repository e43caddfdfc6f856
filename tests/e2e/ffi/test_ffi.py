"""Handlers of XLA's FFI, called through the Python package, the C API, hloc and JAX."""

import ctypes
import gc
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from conftest import BUILD, ROOT
from ffi_tools import JAX_PYTHON, ffi_headers

HERE = Path(__file__).parent
Handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)


@pytest.fixture(scope="module")
def library_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("ffi") / "handlers.so"
    flags = ["-std=c++20", "-shared", "-fPIC", "-w", f"-I{ffi_headers()}"]
    subprocess.run(["c++", *flags, HERE / "handlers.cc", "-o", path], check=True)
    return path


@pytest.fixture
def library(hlod, library_path):
    """The handlers, registered in this process."""
    loaded = ctypes.CDLL(library_path)
    for name in ["Scale", "Describe", "Survey", "Tree", "Chain"]:
        hlod.register_ffi_target(name, loaded[name])
    loaded.counter_id.restype = loaded.counter_info.restype = ctypes.POINTER(ctypes.c_int64)
    hlod.register_ffi_type(
        "counter", {"type_id": loaded.counter_id(), "type_info": loaded.counter_info()}
    )
    hlod.register_ffi_target("Count", {"instantiate": loaded.NewCounter, "execute": loaded.Count})
    gc.collect()
    return loaded


def call(target, attributes="", operands="", result="s32[]"):
    return (
        f'{result} custom-call({operands}), custom_call_target="{target}", '
        "api_version=API_VERSION_TYPED_FFI, custom_call_has_side_effect=true, "
        f"backend_config={{{attributes}}}"
    )


def module(*lines):
    return "HloModule m\nENTRY main {\n" + "\n".join(lines[:-1]) + f"\nROOT r = {lines[-1]}\n}}"


def scaling(target="Scale"):
    return module("x = f32[2,3] parameter(0)", call(target, "factor = 2.5 : f32", "x", "f32[2,3]"))


def value(executable):
    return executable.run()[0].tolist()


X = np.arange(6, dtype=np.float32).reshape(2, 3)
COUNTING = module(call("Count", "start = 5 : i32"))


@pytest.mark.parametrize("level", ["eager", "1", "2", "3"])
def test_a_handler_is_called_at_every_level(hlod, library, level):
    np.testing.assert_array_equal(hlod.compile(scaling(), level=level).run(X)[0], 2.5 * X)


def test_a_handler_sees_its_buffers_and_attributes_of_every_kind(hlod, library):
    attributes = (
        'text = "a b", code = 9 : i32, list = array<i64: 3, -4>, empty = array<f32>, '
        "real = 0.5 : f64, inner = {small = 7 : ui16, flag = true}"
    )
    operands = ["a = f32[2,3] parameter(0)", "t = token[] after-all()", "b = u8[0] constant({})"]
    executable = hlod.compile(
        module(*operands, call("Describe", attributes, "a, t, b", "(pred[], c64[4])"))
    )
    with pytest.raises(hlod.Error) as failure:
        executable.run(X)
    assert str(failure.value) == (
        "the FFI handler of Describe failed: 11[2;3;] 17[] 6[0;] ->1[] 15[4;] 1 7 0.5 a b 3 -4 0"
    )
    assert (failure.value.ffi_code, failure.value.fault) == ("FAILED_PRECONDITION", "refused")


def test_a_call_may_have_many_operands(hlod, library):
    text = module(
        "a = f32[2,3] parameter(0)", call("Describe", "code = 8 : i32", ",".join("a" * 99))
    )
    with pytest.raises(hlod.Error, match=r"failed: (11\[2;3;\] ){99}->4\[\] $") as failure:
        hlod.compile(text).run(X)
    assert failure.value.fault == "environment"


def test_an_unknown_name_works_once_it_is_registered(hlod, library, tmp_path):
    with pytest.raises(
        hlod.Error, match=r"No FFI handler registered for late .* hlod.reg"
    ) as failure:
        hlod.compile(scaling("late"))
    assert failure.value.ffi_code == "NOT_FOUND"
    hlod.register_ffi_target("late", library.Scale)
    hlod.compile(scaling("late")).save(tmp_path / "late.hlox")
    loaded = hlod.load(tmp_path / "late.hlox")
    # Whatever is loaded keeps the handler that it was bound to.
    hlod.register_ffi_target("late", library.Tree)
    np.testing.assert_array_equal(loaded.run(X)[0], 2.5 * X)
    with pytest.raises(hlod.Error, match="Wrong"):
        hlod.load(tmp_path / "late.hlox").run(X)


def test_bad_registrations_are_refused(hlod, library):
    for handler, message in [
        (len, "must be a capsule or a ctypes pointer"),
        ({"instantiate": library.NewCounter}, "no handler for the stage 'execute'"),
        ({"run": library.Count}, "'run' is no stage"),
        (library.FromAnotherAge, r"built for version 1\.0 of the FFI"),
    ]:
        with pytest.raises(hlod.Error, match=message):
            hlod.register_ffi_target("bad", handler)
    with pytest.raises(hlod.Error, match="which is that of counter"):
        hlod.register_ffi_type("other", library.counter_id())


def test_each_call_site_has_state_that_lives_as_long_as_the_executable(hlod, library):
    site = call("Count", "start = 5 : i32")
    executable = hlod.compile(module(f"a = {site}", f"b = {site}", "s32[] multiply(a, b)"))
    assert (library.living(), value(executable), value(executable)) == (2, 25, 36)
    del executable
    assert library.living() == 0


def test_state_survives_the_move_to_the_second_tier(hlod, library):
    executable = hlod.compile(module(call("Count", "start = 70 : i32")), level="tiered")
    assert (executable.level, value(executable)) == ("eager", 70)
    executable.promote()
    assert (executable.level, value(executable), library.living()) == ("2", 71, 1)


def test_a_failure_to_instantiate_fails_the_load(hlod, library):
    with pytest.raises(hlod.Error, match="Count failed: a negative start") as failure:
        hlod.compile(module(call("Count", "start = -1 : i32")))
    assert failure.value.ffi_code == "OUT_OF_RANGE"
    hlod.register_ffi_target("stateless", library.Count)
    with pytest.raises(hlod.Error, match="the state is not set"):
        hlod.compile(module(call("stateless"))).run()


def test_the_middle_stages_run_once_in_each_run(hlod, library):
    stages = {"prepare": library.Prepare, "initialize": library.Initialize}
    hlod.register_ffi_target(
        "staged", {"instantiate": library.NewCounter, **stages, "execute": library.CountInRun}
    )
    loop = f"""HloModule m
    more {{ n = s32[] parameter(0)  z = s32[] constant(10)  k = s32[] constant(3)
           d = s32[] remainder(n, z)  ROOT r = pred[] compare(d, k), direction=LT }}
    next {{ n = s32[] parameter(0)  ROOT r = {call("staged", "start = 0 : i32")} }}
    ENTRY main {{ z = s32[] constant(0)  ROOT r = s32[] while(z), condition=more, body=next }}"""
    executable = hlod.compile(loop)
    # Each stage counts on from ten times the last one's count, and the loop counts to a last digit.
    assert (value(executable), value(executable), library.living()) == (113, 213, 1)


def test_a_handler_of_version_0_1_keeps_state_too(hlod, library):
    hlod.register_ffi_target("old", {"instantiate": library.OldCount, "execute": library.OldCount})
    executable = hlod.compile(module(call("old")))
    assert (value(executable), value(executable), library.living()) == (100, 101, 1)
    del executable
    assert library.living() == 0


def test_untyped_functions(hlod, library):
    hlod.register_ffi_target("sum", library.UntypedSum, api_version=0)
    hlod.register_ffi_target("fail", library.UntypedFailure, api_version=0)

    def untyped(target, version):
        line = (
            f's32[] custom-call(a, a), custom_call_target="{target}", backend_config="no luck", '
            f"api_version=API_VERSION_{version}, operand_layout_constraints={{s32[], s32[]}}"
        )
        return hlod.compile(module("a = s32[] constant(21)", line))

    assert value(untyped("sum", "ORIGINAL")) == value(untyped("sum", "STATUS_RETURNING")) == 42
    with pytest.raises(hlod.Error, match="fail failed: no luck"):
        untyped("fail", "STATUS_RETURNING_UNIFIED").run()
    with pytest.raises(hlod.Error, match="untyped custom call to Scale"):
        untyped("Scale", "ORIGINAL")


def test_replicas_share_a_run_id_and_differ_in_their_ordinals(hlod, library):
    executable = hlod.compile(module(call("Survey", result="s32[5]")), replicas=2)
    (first,), (second,) = executable.run_replicas([[], []])
    (later,), _ = executable.run_replicas([[], []])
    assert first[0] == second[0] != later[0]
    assert (first[1], second[1]) == (0, 1)
    assert first[3:].tolist() == [1, 1]


def test_a_handler_cannot_change_the_rounding_of_later_kernels(hlod, library):
    lines = [
        f"facts = {call('Survey', result='s32[5]')}",
        "one = s32[1] slice(facts), slice={[4:5]}",
        "x = f32[1] convert(one)",
        "tiny = f32[1] constant({1e-20})",
        "f32[1] add(x, tiny)",
    ]
    assert value(hlod.compile(module(*lines))) == [1.0]


def test_a_future_may_fail(hlod, library):
    with pytest.raises(hlod.Error, match="Chain failed: a negative length") as failure:
        hlod.compile(module(call("Chain", "length = -1 : i32"))).run()
    assert failure.value.ffi_code == "ABORTED"


def test_many_threads_run_one_executable(hlod, library):
    counting, tree = hlod.compile(COUNTING), hlod.compile(module(call("Tree", "depth = 2 : i32")))
    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(value, [counting] * 200)) == list(range(5, 205))
        assert set(threads.map(value, [tree] * 40)) == {16}


def test_a_handler_may_compile_and_run_another_program(hlod, library):
    seen = []

    @Handler
    def reenter(frame):
        if not ctypes.c_void_p.from_address(frame + 8).value:  # It is no query for metadata.
            hlod.register_ffi_target("inner", library.Tree)
            seen.append(value(hlod.compile(module(call("inner", "depth = 1 : i32")))))

    hlod.register_ffi_target("outer", reenter)
    hlod.compile(module(call("outer", result="()"))).run()
    assert seen == [4]


def test_the_functions_that_the_older_headers_lack(hlod):
    def word(address, index):
        return ctypes.c_size_t.from_address(address + 8 * index).value

    seen = []

    @Handler
    def asks(frame):
        def ask(slot):
            """Returns an error's code, or else the two words that follow the invocation."""
            struct = (ctypes.c_size_t * 5)(40, 0, word(frame, 3), 7, 7)
            error = Handler(word(word(frame, 2), 6 + slot))(struct)
            return ctypes.c_int.from_address(error).value if error else struct[3:]

        if not word(frame, 1):
            extension, options, device, too_new = map(ask, range(18, 22))
            device = np.array(device).view(np.int32).tolist()
            seen.append((device, extension[1], word(options[0], 2), too_new))

    hlod.register_ffi_target("asks", asks)
    hlod.compile(module(call("asks", result="()")), replicas=2).run_replicas([[], []])
    assert sorted(seen) == [([0, 0, 2, 1], 0, 0, 12), ([1, 0, 2, 1], 0, 0, 12)]


@pytest.mark.parametrize("threads", [1, 3])
def test_tasks_may_block_nest_and_form_long_chains_even_after_a_fork(box, library_path, threads):
    lines = [
        f"a = {call('Meet')}",
        f"b = {call('Tree', 'depth = 4 : i32')}",
        f"c = {call('Chain', 'length = 50000 : i32')}",
        "(s32[], s32[], s32[]) tuple(a, b, c)",
    ]
    script = f"""
import ctypes, os, hlod
for name in ["Meet", "Tree", "Chain"]:
    hlod.register_ffi_target(name, ctypes.CDLL({str(library_path)!r})[name])
executable = hlod.compile({module(*lines)!r})
print(*executable.run(), flush=True)
os.wait() if os.fork() else print(*executable.run())
"""
    done = box.run(sys.executable, "-c", script, env=box.env | {"HLOD_THREADS": str(threads)})
    assert done.stdout == f"{threads} 256 50000\n" * 2


def test_the_c_api_registers_resolves_and_passes_user_data(box, library_path):
    client, libraries = box.folder / "client", BUILD / "lib"
    links = [library_path, f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lhlod"]
    subprocess.run(["cc", f"-I{ROOT}/sdk/c", HERE / "client.c", "-o", client, *links], check=True)
    runs = r"3 the FFI handler of \w+ failed: .* no user data of the type \d+\s+41 then 42\n"
    printed = box.run(client, module(call("for_caller"))).stdout
    assert re.fullmatch(runs, printed, re.DOTALL)
    printed = box.run(client, module(call("other"))).stdout
    assert re.fullmatch(f"5 No FFI handler [^\n]*\nresolving other\n{runs}", printed, re.DOTALL)


def test_hloc_run_loads_handlers(box, library_path):
    np.savez(box.folder / "x.npz", X)
    box.write("scale.hlo", scaling("Scale"))
    box.write("twice.hlo", scaling("twice"))
    box.run("hloc", "compile", "twice.hlo", "-o", "twice.hlox")

    def run(program, *targets, code=0):
        flags = [f"--ffi-target={target}" for target in targets]
        return box.run("hloc", "run", program, "--inputs", "x.npz", *flags, code=code)

    assert "12.5" in run("scale.hlo", f"Scale={library_path}").stdout
    assert "12.5" in run("twice.hlox", f"twice={library_path}:Scale").stdout
    assert "--ffi-target" in run("twice.hlox", code=1).stderr
    assert "undefined symbol: twice" in run("twice.hlox", f"twice={library_path}", code=1).stderr
    assert "absent.so" in run("twice.hlox", "twice=absent.so", code=1).stderr
    assert "must be NAME=LIBRARY" in run("twice.hlox", "twice", code=2).stderr


def test_under_jax(box, library_path):
    variables = {"JAX_PLATFORMS": "hlod", "HLOD_DEVICES": "2", "HANDLERS": str(library_path)}
    flags = ["-q", "--noconftest", "-p", "no:cacheprovider"]
    box.run(JAX_PYTHON, "-m", "pytest", *flags, HERE / "under_jax.py", env=box.env | variables)


def test_pjrts_extension_registers_handlers_and_types(hlod, library):
    words = ctypes.POINTER(ctypes.c_size_t)
    plugin = ctypes.CDLL(hlod.plugin_path())
    plugin.GetPjrtApi.restype = words
    extension = ctypes.cast(plugin.GetPjrtApi()[1], words)
    while extension[1] & 0xFFFFFFFF != 5:
        extension = ctypes.cast(extension[2], words)

    def ask(slot, *fields):
        """Calls a function of the extension with a struct of words, and returns that struct."""
        struct = (ctypes.c_void_p * (1 + len(fields)))(8 + 8 * len(fields))
        struct[1:] = [ctypes.cast(field, ctypes.c_void_p) for field in fields]
        assert Handler(extension[3 + slot])(struct) is None
        return struct

    ask(2, b"by_pjrt", 7, library.Scale, b"Host", 4, 0)
    ask(2, b"by_pjrt", 7, library.Tree, b"CUDA", 4, 0)
    np.testing.assert_array_equal(hlod.compile(scaling("by_pjrt")).run(X)[0], 2.5 * X)
    assert ask(0, None, b"counter", 7, 0, None)[4] == library.counter_id()[0]
    # The type keeps its deleter, although that call gave none.
    hlod.compile(COUNTING)
    assert library.living() == 0
