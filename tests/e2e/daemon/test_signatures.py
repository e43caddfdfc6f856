"""A request that asks for a signature gets that of its own module, whatever answers it."""

import base64
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from daemon_tools import (
    compile_request,
    counter,
    eventually,
    foreground_daemon,
    freeze,
    http_call,
    jobs,
    scaling,
    status,
    workers,
)
from fleet_tools import Fleet

SHARDED = """HloModule sharded
ENTRY main {
  x = f32[8] parameter(0), sharding={devices=[2]0,1}
  ROOT y = f32[8] negate(x)
}"""

COLUMN_MAJOR = """
func.func @main(%x: tensor<2x3xf32> {mhlo.layout_mode = "{0,1}"}) -> tensor<2x3xf32> {
  return %x : tensor<2x3xf32>
}"""


def ask(box, module="", **options):
    request = compile_request(module, **{"with_signature": True} | options)
    return json.loads(http_call(box, "POST", "/v1/Compile", request)[1])


def named(name, factor=2):
    return scaling(factor, (name, "x", "c", "y"))


def outcome(answer):
    """Where the executable came from, and the name, which is a signature's first field."""
    signature = base64.b64decode(answer["signature"])
    return answer["cache"], signature[2 : 2 + signature[1]].decode()


def test_modules_with_one_key_keep_their_own_signatures(sandbox):
    with foreground_daemon(sandbox, "--workers", "1"):
        assert not ask(sandbox, named("unasked"), with_signature=False).get("signature")
        assert outcome(ask(sandbox, named("unasked"))) == ("hit", "unasked")
        assert outcome(ask(sandbox, named("other"), on_miss="FAIL")) == ("hit", "other")
        assert outcome(ask(sandbox, named("fresh"), no_cache=True)) == ("miss", "fresh")
        assert outcome(ask(sandbox, named("first", 3))) == ("miss", "first")
        assert outcome(ask(sandbox, named("absent", 4), on_miss="REPORT")) == ("absent", "absent")
        assert ask(sandbox, alias="mine")["kind"] == "USAGE"
        sandbox.stop()

    # A hit on the same bytes needs no worker, in a later daemon too. No spare one takes so many.
    large = named("large") + "\n" * 300_000
    with foreground_daemon(sandbox, "--workers", "1"):
        assert outcome(ask(sandbox, large)) == ("hit", "large")
        sandbox.stop()
    with foreground_daemon(sandbox, "--workers", "1"):
        freeze(workers(sandbox))
        assert outcome(ask(sandbox, large, deadline_seconds=30)) == ("hit", "large")


def test_callers_that_share_a_compile_get_their_own_signatures(sandbox, frozen):
    names = ["a", "a", "b", "b"]
    with ThreadPoolExecutor(len(names)) as threads:
        calls = [threads.submit(ask, sandbox, named(name) + "\n" * 300_000) for name in names]
        eventually(lambda: sum(job["callers"] for job in jobs(sandbox)) == len(names))
        os.kill(frozen[1], signal.SIGCONT)
        outcomes = [outcome(call.result()) for call in calls]
    assert [name for _, name in outcomes] == names
    assert "joined" in dict(outcomes)
    assert counter(sandbox, "compiles") == 1


def test_a_remote_entry_gets_a_signature(sandbox, tmp_path):
    sandbox.env["HLOD_REMOTE_CACHE"] = f"file://{tmp_path}/remote"
    with foreground_daemon(sandbox, "--cache-dir", str(tmp_path / "writer")):
        ask(sandbox, named("theirs"))
        eventually(lambda: int(status(sandbox)["counters"]["remote_uploads"]) == 1)
        sandbox.stop()
    with foreground_daemon(sandbox):
        assert outcome(ask(sandbox, named("ours"))) == ("remote", "ours")


def test_a_pool_compiles_for_partitions_and_layouts_but_not_what_auto_makes_eager(tmp_path):
    with Fleet(tmp_path) as fleet:
        member = fleet.member()
        host = fleet.host(member.port)
        assert ask(host, named("small"), level="auto")["level"] == "eager"
        assert member.count("requests") == 0
        answer = ask(host, SHARDED, partitions=2, open_results=[True])
        assert (outcome(answer), answer["replicas"]) == (("miss", "sharded"), 2)
        assert member.count("compiles") == host.count("forwarded") == 1
        keys = {ask(host, COLUMN_MAJOR, with_signature=asks)["key"] for asks in (True, False)}
        assert (len(keys), member.count("compiles")) == (2, 3)


def test_partitions_and_open_results_choose_the_executable(box):
    box.run("hloc", "compile", "add.hlo")
    requests = [{}, {"partitions": 2}, {"partitions": 2, "open_results": [True]}]
    for _ in range(2):
        sizes = [ask(box, SHARDED, **request)["memory_bytes"] for request in requests]
        assert [(int(s["arguments"]), int(s["results"])) for s in sizes] == [
            (32, 32),
            (16, 32),
            (16, 16),
        ]


@pytest.mark.parametrize(("partitions", "replicas"), [(2, 3), (257, 0)])
def test_partitions_must_fit_the_replicas(box, partitions, replicas):
    box.run("hloc", "compile", "add.hlo")
    failure = ask(box, SHARDED, partitions=partitions, replicas=replicas)
    assert failure["kind"] == "USAGE"
    assert f"{partitions} partitions" in failure["message"]
