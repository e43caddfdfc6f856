"""Asking for verification reaches the compiler, and no unverified entry answers in its place."""

import json

import numpy as np
import pytest

from daemon_tools import compile_request, compile_text, counter, http_call, scaling


@pytest.fixture
def plain(sandbox):
    """A sandbox that verifies only when a test asks."""
    del sandbox.env["HLOD_VERIFY"]
    return sandbox


def test_a_cached_module_is_compiled_again_to_be_verified(plain):
    unverified = compile_text(plain, scaling())
    verified = compile_text(plain, scaling(), "--verify")
    assert verified["cache"] == "miss"
    assert verified["key"] != unverified["key"]

    renamed = scaling(names=("n", "a", "b", "c"))
    for flags, first in [((), unverified), (("--verify",), verified)]:
        for module in (scaling(), renamed):
            again = compile_text(plain, module, *flags)
            assert (again["cache"], again["key"]) == ("hit", first["key"])
    assert counter(plain, "compiles") == 2


def test_the_variable_reaches_every_client(plain):
    key = compile_text(plain, scaling(), "--verify")["key"]
    plain.env["HLOD_VERIFY"] = "1"
    assert compile_text(plain, scaling())["key"] == key
    assert compile_text(plain, scaling(), "--dump", "phases")["key"] == key
    assert plain.json("hlocache", "why", "module")["key"] == key
    plain.python(f"import hlod; hlod.compile({scaling()!r}, strict=True)")


def test_a_verified_executable_gives_the_result(plain):
    plain.write("module", scaling(3))
    np.savez(plain.folder / "in.npz", np.float32(5))
    plain.run("hloc", "run", "module", "--verify", "--inputs", "in.npz", "--outputs", "out.npz")
    assert np.load(plain.folder / "out.npz")["arr_0"] == 15


@pytest.mark.parametrize("flags", [(), ("--verify",)])
def test_inspect_knows_its_own_compiler_either_way(plain, flags):
    compile_text(plain, scaling(), "-o", "saved.hlox", *flags)
    assert plain.json("hloc", "inspect", "saved.hlox")["same_compiler"]


def test_a_request_of_revision_1_is_served(plain):
    key = compile_text(plain, scaling())["key"]
    request = compile_request(scaling(), verify=False, revision=1, replicas=1)
    assert json.loads(http_call(plain, "POST", "/v1/Compile", request)[1])["key"] == key
