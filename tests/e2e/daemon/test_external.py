"""External targets: the daemon runs another compiler, and keeps hold of it."""

import contextlib
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from daemon_tools import (
    background,
    counter,
    eventually,
    foreground_daemon,
    has_ended,
    result_of,
    workers,
)
from small_modules import counting

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


class Vendor:
    """A daemon whose target trn1 is fake_compiler.sh."""

    def __init__(self, sandbox, stack):
        self.sandbox, self.stack, self.folder = sandbox, stack, sandbox.folder
        self.script = shutil.copy(
            Path(__file__).parents[1] / "tools" / "fake_compiler.sh", self.folder
        )
        sandbox.write("version", "1.0\n")
        sandbox.env["TMPDIR"] = str(self.folder)  # A killed daemon cannot remove its folders.

    def start(self, *flags, **changes):
        target = {
            "command": [
                self.script,
                str(self.folder),
                "{input}",
                "{output}",
                "-O{level}",
                "{flags}",
            ],
            "version_command": ["cat", str(self.folder / "version")],
            "allowed_flags": ["--auto-cast", "--model-type"],
        }
        config = self.sandbox.write(
            "hlod.json", json.dumps({"targets": {"trn1": target | changes}})
        )
        daemon = foreground_daemon(self.sandbox, "--config", config, "--workers", "2", *flags)
        return self.stack.enter_context(daemon)

    def arguments(self, behaviour, *flags):
        if not (self.folder / behaviour).exists():
            self.sandbox.write(behaviour, behaviour + "\n")
        return ["compile", behaviour, "--framework=XLA", "--target=trn1", "--json", *flags]

    def compile(self, behaviour, *flags):
        return json.loads(self.sandbox.run("hloc", *self.arguments(behaviour, *flags)).stdout)

    def failure(self, behaviour, *flags, code=3):
        return self.sandbox.run("hloc", *self.arguments(behaviour, *flags), code=code).stderr

    def begin(self, behaviour, *flags):
        client = background(self.sandbox, "hloc", *self.arguments(behaviour, *flags))
        client = self.stack.enter_context(client)
        eventually((self.folder / "started").exists)
        return client

    def lines(self, name):
        return (self.folder / name).read_text().splitlines()

    def await_no_process(self):
        eventually(lambda: all(has_ended(pid) for pid in self.lines("pids")))

    def await_no_trace(self):
        self.await_no_process()
        eventually(lambda: not any(map(os.path.exists, self.lines("runs"))))


@pytest.fixture
def vendor(sandbox):
    with contextlib.ExitStack() as stack:
        yield Vendor(sandbox, stack)


def test_output_is_cached_by_module_level_and_allowed_flags(vendor):
    vendor.start()
    flags = ["--auto-cast", "none", "--model-type=$(touch x) {input}"]
    first = vendor.compile("plain", *flags, "-O3", "--logfile", "log")
    written = ["-O3", "--auto-cast=none", "--model-type=$(touch x) {input}", "plain"]
    assert (first["cache"], first["target"], vendor.lines("file.neff")) == ("miss", "trn1", written)
    assert vendor.lines("log")[0] == "compiled it"

    again = vendor.sandbox.run("hloc", *vendor.arguments("plain", *flags, "-O3", "--dump=/x"))
    assert json.loads(again.stdout)["cache"] == "hit"
    assert again.stderr == "hloc: warning: these flags have no effect on target trn1: --dump\n"
    assert vendor.lines("file.neff") == written

    others = [vendor.compile("other", *flags, "-O3"), vendor.compile("plain", *flags, "-O1")]
    others.append(vendor.compile("plain", "-O0"))
    assert [other["cache"] for other in others] == ["miss"] * 3
    assert vendor.lines("file.neff") == ["-O0", "plain"]
    vendor.await_no_trace()


def test_an_upgrade_under_a_running_daemon_misses(vendor):
    vendor.start()
    old = vendor.compile("plain")
    vendor.sandbox.write("version", "1.10\n")
    assert vendor.compile("plain")["cache"] == "miss"
    vendor.sandbox.write("version", "1.0\n")
    assert vendor.compile("plain") == old | {"cache": "hit"}


def test_an_upgrade_behind_a_wrapper_is_noticed_too(vendor):
    vendor.start(version_command=["sh", "-c", f"cat '{vendor.folder}/version' >&2"])
    old = vendor.compile("plain")["key"]
    vendor.sandbox.write("version", "2.0\n")
    eventually(lambda: vendor.compile("plain")["key"] != old)


def test_a_compiler_that_is_replaced_while_it_runs_leaves_no_entry(vendor):
    vendor.start()
    client = vendor.begin("gated")
    vendor.sandbox.write("version", "2.0\n")
    vendor.sandbox.write("gate", "")
    assert result_of(client)["key"] == vendor.compile("gated")["key"]
    assert len(vendor.lines("runs")) == 2
    vendor.sandbox.write("version", "1.0\n")
    assert vendor.compile("gated")["cache"] == "miss"


def test_a_compiler_gets_only_the_variables_that_its_target_names(vendor):
    def compile_under(**variables):
        vendor.sandbox.env |= variables
        vendor.start(
            command=["sh", "-c", "env >$0", "{output}"],
            version_command=["sh", "-c", "echo 1.0 $VENDOR_STRAY"],
            environment=["VENDOR_MODE", "VENDOR_UNSET"],
        )
        cache = vendor.compile("plain")["cache"]
        vendor.sandbox.stop()
        return cache, dict(line.split("=", 1) for line in vendor.lines("file.neff"))

    cache, seen = compile_under(VENDOR_MODE="fast", VENDOR_STRAY="1")
    assert (cache, seen["VENDOR_MODE"], seen["HOME"]) == ("miss", "fast", seen["TMPDIR"])
    assert seen["PATH"] == "/usr/local/bin:/usr/bin:/bin"
    fixed = {"PATH", "HOME", "TMPDIR", "PWD", "LANG", "TZ", "HLOD_INSIDE_TARGET"}
    assert set(seen) - {"SHLVL", "_"} == fixed | {"VENDOR_MODE"}

    assert compile_under(VENDOR_STRAY="2")[0] == "hit"
    cache, seen = compile_under(VENDOR_MODE="exact")
    assert (cache, seen["VENDOR_MODE"]) == ("miss", "exact")


def test_a_target_names_variables_and_gives_no_values(sandbox):
    target = {"command": ["true"], "version_command": ["true"], "environment": ["MODE=fast"]}
    config = sandbox.write("hlod.json", json.dumps({"targets": {"trn1": target}}))
    done = sandbox.run("hlod", "--check", "--config", config, code=2)
    assert '"targets.trn1.environment": list only the names' in done.stderr


def test_many_clients_share_one_run(vendor):
    vendor.start()
    clients = [vendor.begin("gated", f"--output={n}.neff") for n in range(6)]
    eventually(lambda: [j["callers"] for j in vendor.sandbox.json("hloc", "jobs")["jobs"]] == [6])
    clients[0].kill()
    vendor.sandbox.write("gate", "")
    assert [result_of(client)["cache"] for client in clients[1:]].count("joined") >= 4
    assert len(vendor.lines("runs")) == 1
    assert vendor.lines("5.neff") == ["-O2", "gated"]


@pytest.mark.parametrize(
    ("behaviour", "code", "words"),
    [
        ("reject", 1, "exited with status 1:\nerror: no such op"),
        ("crash", 3, "(SIGSEGV):\nabout to crash"),
        ("idle", 3, "wrote no {output}:\nnothing to do"),
    ],
)
def test_a_failure_is_explained_and_not_remembered(vendor, behaviour, code, words):
    vendor.start()
    vendor.sandbox.write("file.neff", "earlier")
    for _ in range(2):
        assert words in vendor.failure(behaviour, "--logfile=log", code=code)
    assert words in (vendor.folder / "log").read_text()
    assert (len(vendor.lines("runs")), vendor.lines("file.neff")) == (2, ["earlier"])
    vendor.await_no_trace()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"command": ["no-such-cc", "{input}", "{output}"]}, "no-such-cc: it is not on PATH"),
        ({"command": ["/no/such/cc", "{input}", "{output}"]}, "/no/such/cc: No such file"),
        ({"version_command": ["sh", "-c", "echo no licence; exit 7"]}, "status 7:\nno licence"),
    ],
)
def test_a_broken_installation_is_named(vendor, changes, words):
    vendor.start(**changes)
    assert words in vendor.failure("plain")


def test_a_target_that_leads_back_to_hloc_fails_instead_of_waiting_for_itself(vendor):
    (vendor.folder / "neuronx-cc").symlink_to(vendor.sandbox.bin / "hloc")
    vendor.start(command=["./neuronx-cc", "--target=trn1", "{input}", "--output={output}"])
    assert "the real compiler" in vendor.failure("plain", code=1)


def test_an_unknown_target_gets_the_known_ones(vendor):
    vendor.start()
    message = vendor.failure("plain", "--target=trn9", code=2)
    assert all(name in message for name in ("'trn9'", "cpu", "cuda", "trn1"))


@pytest.mark.parametrize("target", ["cpu:portable", "cuda:sm_80"])
def test_our_own_targets_stay_beside_external_ones(vendor, target):
    vendor.start()
    done = vendor.sandbox.json("hloc", "compile", EXAMPLES / "predict.hlo", "--target", target)
    assert done["target"] == target


def test_a_long_log_keeps_its_end(vendor):
    vendor.start()
    vendor.compile("chatty", "--logfile=log")
    assert (vendor.folder / "log").stat().st_size < 300_000
    assert vendor.lines("log")[-3:-1] == [r"not UTF-8: \xff", "compiled it"]


def test_what_a_compiler_leaves_running_is_neither_awaited_nor_kept(vendor):
    vendor.start()
    assert vendor.compile("fork")["cache"] == "miss"
    assert [has_ended(pid) for pid in vendor.lines("pids")] == [True] * 3


def test_the_memory_limit_covers_the_compilers_children(vendor):
    vendor.start("--worker-memory", "200M")
    assert "worker-memory" in vendor.failure("hungry").replace("_", "-")
    vendor.await_no_trace()
    assert vendor.compile("plain")["cache"] == "miss"


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
def test_an_abandoned_compiler_is_killed(vendor, how):
    vendor.start()
    client = vendor.begin("hang")
    if how == "cancel":
        (job,) = vendor.sandbox.json("hloc", "jobs")["jobs"]
        vendor.sandbox.run("hloc", "cancel", job["id"])
        result_of(client, code=4)
    else:
        client.send_signal(signal.SIGINT)
    vendor.await_no_trace()
    assert vendor.compile("plain")["cache"] == "miss"


def test_a_deadline_ends_the_wait(vendor):
    vendor.start()
    assert "deadline" in vendor.failure("hang", "--deadline", "0.3", code=4)
    eventually(lambda: not workers(vendor.sandbox, busy=True))


@pytest.mark.parametrize("with_workers", [False, True])
def test_a_compiler_ends_with_a_killed_daemon(vendor, with_workers):
    daemon = vendor.start()
    client = vendor.begin("hang")
    victims = workers(vendor.sandbox) if with_workers else []
    daemon.send_signal(signal.SIGSTOP)  # So that it has no chance to tidy up.
    client.kill()
    for pid in victims:
        os.kill(pid, signal.SIGKILL)
    daemon.kill()
    vendor.await_no_process()


def test_a_version_command_that_hangs_ends_with_a_killed_daemon(vendor):
    module = vendor.sandbox.write("hang", "hang\n")
    daemon = vendor.start(version_command=[vendor.script, str(vendor.folder), str(module), "-"])
    vendor.begin("plain").kill()
    # The daemon ties the leash just after the command has started.
    leash = Path(f"/proc/{vendor.lines('pids')[0]}/fdinfo/3")
    eventually(lambda: int(leash.read_text().split()[3], 8) & os.O_ASYNC)
    daemon.kill()
    vendor.await_no_process()


def test_precompile_passes_on_a_neuron_caches_flags(vendor):
    vendor.start()
    (vendor.folder / "tree/MODULE_1+2").mkdir(parents=True)
    vendor.sandbox.write("tree/MODULE_1+2/model.hlo_module.pb", "plain\n")
    flags = ["--target=trn1", "--model-type", "transformer", "-O1"]
    vendor.sandbox.write("tree/MODULE_1+2/compile_flags.json", json.dumps(flags))
    assert vendor.sandbox.json("hloc", "precompile", "tree", "--target=trn1")["compiled"] == 1
    assert vendor.compile("plain", *flags)["cache"] == "hit"


def test_iree_compiles_what_its_runtime_runs_to_hlods_results(sandbox):
    import iree.runtime

    sandbox.env["PATH"] = f"{Path(sys.executable).parent}:{sandbox.env['PATH']}"
    inputs = [np.sin(counting(*shape)) for shape in [(2, 32), (32,), (32, 3), (3, 2)]]
    np.savez(sandbox.folder / "in.npz", *inputs)
    module = EXAMPLES / "predict.hlo"
    compile_ = ["hloc", "compile", module, "--target", "iree", "-o", "predict.vmfb"]
    with foreground_daemon(sandbox, "--config", EXAMPLES / "iree/hlod.json"):
        assert [sandbox.json(*compile_)["cache"] for _ in range(2)] == ["miss", "hit"]
        assert counter(sandbox, "compiles") == 1
        sandbox.run("hloc", "run", module, "--inputs", "in.npz", "--outputs", "out.npz")

    compiled = (sandbox.folder / "predict.vmfb").read_bytes()
    result = iree.runtime.load_vm_flatbuffer(compiled, driver="local-sync").main(*inputs)
    expected = np.load(sandbox.folder / "out.npz")["arr_0"]
    np.testing.assert_allclose(result.to_host(), expected, rtol=1e-4)
