"""How the daemon shares, queues, ends and survives its jobs."""

import json
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from daemon_tools import (
    chain,
    compile_request,
    compile_text,
    counter,
    eventually,
    foreground_daemon,
    freeze,
    has_ended,
    http_call,
    jobs,
    result_of,
    scaling,
    state_of,
    status,
    workers,
)

LONG = 60_000


def large(factor):
    """Too large for a spare worker, and yet quick to compile."""
    return scaling(factor) + "\n" * 300_000


def post(sandbox, method, body):
    code, answer = http_call(sandbox, "POST", f"/v1/{method}", body)
    return code, json.loads(answer)


def ask(sandbox, module="", **options):
    return post(sandbox, "Compile", compile_request(module, **options))[1]


def is_ready(sandbox, count):
    return [w["ready"] for w in status(sandbox)["workers"]] == [True] * count


def stop_mid_compile(sandbox, worker):
    """Lets a frozen worker go on in small steps, until it is past reading its module."""
    while (job := eventually(lambda: jobs(sandbox))[0])["phase"] in ("queued", "read"):
        os.kill(worker, signal.SIGCONT)
        time.sleep(0.002)
        freeze([worker])
    return job


def test_64_callers_share_one_compile_and_the_first_may_leave(sandbox, compiling, frozen):
    first = compiling(scaling())
    eventually(lambda: workers(sandbox, busy=True))
    rest = [compiling(scaling()) for _ in range(64)]
    eventually(lambda: [job["callers"] for job in jobs(sandbox)] == [65])
    first.kill()
    sources = [result_of(client)["cache"] for client in rest]
    assert sorted(sources) == ["joined"] * 63 + ["miss"]
    assert counter(sandbox, "compiles") == 1


def test_one_module_under_many_names_is_compiled_once(sandbox, compiling):
    with foreground_daemon(sandbox, "--workers", "4"):
        clients = [compiling(scaling(names=(f"m{i}", "a", "b", "c"))) for i in range(16)]
        assert len({result_of(client)["key"] for client in clients}) == 1
        assert counter(sandbox, "compiles") == 1


def test_a_hit_needs_no_worker(sandbox):
    with foreground_daemon(sandbox, "--workers", "1"):
        compile_text(sandbox, large(9))
        freeze(workers(sandbox))
        assert compile_text(sandbox, large(9))["cache"] == "hit"


def test_small_and_eager_requests_pass_a_long_compile(sandbox, compiling, frozen):
    long = [compiling(large(seed)) for seed in range(2)]
    eventually(lambda: status(sandbox)["queued"] == 1)
    assert compile_text(sandbox, scaling())["cache"] == "miss"
    assert compile_text(sandbox, large(9), "-O", "eager")["cache"] == "miss"
    assert sorted(job["phase"] for job in jobs(sandbox)) == ["queued", "read"]

    os.kill(frozen[1], signal.SIGCONT)
    assert [result_of(client)["cache"] for client in long] == ["miss", "miss"]
    eventually(lambda: workers(sandbox) == [frozen[1]])


def test_a_client_with_many_jobs_does_not_hold_up_another(sandbox, compiling):
    flags = ("--workers", "1", "--log-level", "debug")
    with foreground_daemon(sandbox, *flags) as daemon, ThreadPoolExecutor(6) as threads:
        [worker] = workers(sandbox)
        freeze([worker])
        greedy = [threads.submit(ask, sandbox, large(seed)) for seed in range(6)]
        eventually(lambda: status(sandbox)["queued"] == 5)
        modest = compiling(large(6))
        eventually(lambda: status(sandbox)["queued"] == 6)
        os.kill(worker, signal.SIGCONT)
        key = result_of(modest)["key"]
        assert {call.result()["cache"] for call in greedy} == {"miss"}
        daemon.terminate()
        assert re.findall(r"miss (\w{12})", daemon.stderr.read()).index(key[:12]) <= 3


def test_a_full_queue_makes_clients_wait_and_not_fail(sandbox, compiling):
    with foreground_daemon(sandbox, "--workers", "1", "--queue-limit", "1"):
        [worker] = workers(sandbox)
        freeze([worker])
        clients = [compiling(large(seed)) for seed in range(4)]
        eventually(lambda: counter(sandbox, "turned_away") >= 4)
        code, failure = post(sandbox, "Compile", compile_request(large(4)))
        assert (code, failure["kind"], status(sandbox)["queued"]) == (429, "BUSY", 1)
        assert failure["retry_after_seconds"] > 0
        os.kill(worker, signal.SIGCONT)
        assert [result_of(client)["cache"] for client in clients] == ["miss"] * 4
        assert counter(sandbox, "failures") == 0


def test_a_job_shows_its_phase_and_outlives_its_worker(sandbox, compiling, frozen):
    client = compiling(chain(LONG))
    job = stop_mid_compile(sandbox, frozen[1])
    assert 0 <= job["fraction"] < 1
    assert (job["worker_pid"], job["client_pid"]) == (frozen[1], client.pid)
    assert int(job["worker_memory_bytes"]) > 1 << 20
    os.kill(frozen[1], signal.SIGKILL)
    assert result_of(client)["key"] == job["key"]
    assert counter(sandbox, "worker_crashes") == 1


@pytest.mark.parametrize(
    ("ending", "tries", "advice"), [(signal.SIGABRT, 2, "a bug"), (signal.SIGKILL, 3, "memory")]
)
def test_a_job_that_keeps_crashing_fails_alone(sandbox, compiling, ending, tries, advice):
    with foreground_daemon(sandbox, "--workers", str(tries + 1)):
        eventually(lambda: is_ready(sandbox, tries + 1))
        freeze(workers(sandbox))
        innocent = compiling(scaling(1))
        [spared] = eventually(lambda: workers(sandbox, busy=True))
        doomed = compiling(scaling(2))
        killed = set()
        for _ in range(tries):
            [victim] = eventually(lambda: set(workers(sandbox, busy=True)) - {spared} - killed)
            os.kill(victim, ending)
            if ending != signal.SIGKILL:
                os.kill(victim, signal.SIGCONT)
            killed.add(victim)
        message = result_of(doomed, code=3)
        assert f"({ending.name}) in phase 'read' (tried {tries} times)" in message
        assert advice in message
        assert Path(re.search(r"saved as (\S+)", message)[1]).read_text() == scaling(2)

        os.kill(spared, signal.SIGCONT)
        assert result_of(innocent)["cache"] == "miss"
        eventually(lambda: len(set(workers(sandbox)) - killed) == tries + 1)
        assert compile_text(sandbox, scaling(2))["cache"] == "miss"


def test_without_the_cache_nothing_of_a_failing_module_is_stored(sandbox, compiling):
    secret = "confidential"
    compile_text(sandbox, scaling())  # A daemon that a client starts logs to the cache's directory.
    wrong = sandbox.write("wrong.hlo", scaling().replace("multiply", secret))
    assert secret in sandbox.run("hloc", "compile", wrong, "--no-cache", code=1).stderr

    eventually(lambda: is_ready(sandbox, len(workers(sandbox))))
    freeze(workers(sandbox))
    doomed = compiling(scaling(names=(secret, "x", "c", "y")), "--no-cache")
    killed = set()
    for _ in range(2):
        [victim] = eventually(lambda: set(workers(sandbox, busy=True)) - killed)
        os.kill(victim, signal.SIGSEGV)
        os.kill(victim, signal.SIGCONT)
        killed.add(victim)
    assert "The module is not saved" in result_of(doomed, code=3)
    sandbox.stop()
    stored = [file for file in sandbox.cache_dir.rglob("*") if file.is_file()]
    assert sandbox.cache_dir / "hlod.log" in stored
    assert not [file for file in stored if secret.encode() in file.read_bytes()]


def test_the_memory_limit_is_named_and_not_remembered(sandbox):
    module = sandbox.write("large.hlo", chain(LONG))
    with foreground_daemon(sandbox, "--worker-memory", "20M"):
        message = sandbox.run("hloc", "compile", module, code=3).stderr
        assert "memory limit is 20 MiB" in message
        assert "worker_memory" in message
        sandbox.stop()
    assert sandbox.json("hloc", "compile", module, "-O", "eager")["cache"] == "miss"
    assert sandbox.json("hloc", "compile", module)["cache"] == "miss"


def test_a_later_job_gives_way_when_the_workers_outgrow_their_memory(sandbox, compiling):
    def memory_of_jobs():
        return [int(job["worker_memory_bytes"]) for job in jobs(sandbox) if job["worker_pid"]]

    def freeze_when_warm(count):
        for factor in range(10, 10 + count):
            compile_text(sandbox, scaling(factor), "--no-cache")
        eventually(lambda: [state_of(pid) for pid in workers(sandbox)] == count * ["S"])
        freeze(workers(sandbox))

    with foreground_daemon(sandbox, "--workers=1"):
        freeze_when_warm(1)
        call = compiling(scaling())
        [idle] = eventually(memory_of_jobs)
        call.kill()
    with foreground_daemon(sandbox, "--workers=2", f"--total-worker-memory={idle * 3 // 2}"):
        freeze_when_warm(2)
        earlier = compiling(scaling(3))
        [first] = eventually(lambda: workers(sandbox, busy=True))
        later = compiling(scaling(4), "-O", "eager")
        eventually(lambda: counter(sandbox, "turned_away"))
        os.kill(first, signal.SIGCONT)
        assert [result_of(call)["cache"] for call in (earlier, later)] == ["miss", "miss"]


def test_a_deadline_ends_the_call_and_frees_the_worker(sandbox, compiling, frozen):
    assert "deadline of 0.3 s" in result_of(compiling(scaling(), "--deadline", "0.3"), code=4)
    assert compile_text(sandbox, scaling())["cache"] == "miss"


def test_a_closed_connection_frees_the_worker(sandbox, compiling, frozen):
    client = compiling(scaling())
    eventually(lambda: workers(sandbox, busy=True))
    client.kill()
    eventually(lambda: has_ended(frozen[1]) and not jobs(sandbox))


def test_cancelling_ends_every_call_and_is_not_remembered(sandbox, compiling, frozen):
    clients = [compiling(scaling()) for _ in range(2)]
    [job] = eventually(lambda: [job for job in jobs(sandbox) if job["callers"] == 2])
    assert post(sandbox, "Cancel", json.dumps({"id": job["id"]}))[0] == 200
    for client in clients:
        assert f"job {job['id']} was cancelled" in result_of(client, code=4)
    assert "no job" in post(sandbox, "Cancel", json.dumps({"id": job["id"]}))[1]["message"]
    assert compile_text(sandbox, scaling())["cache"] == "miss"


def test_a_job_goes_on_when_the_one_that_it_follows_is_cancelled(sandbox, compiling, frozen):
    leader = compiling(chain(LONG), "-O", "eager")
    job = stop_mid_compile(sandbox, frozen[1])
    follower = compiling(chain(LONG).replace("chain", "other"), "-O", "eager")
    eventually(lambda: [each["worker_pid"] for each in jobs(sandbox)] == [frozen[1]] * 2)
    post(sandbox, "Cancel", json.dumps({"id": job["id"]}))
    result_of(leader, code=4)
    os.kill(frozen[1], signal.SIGCONT)
    assert result_of(follower)["key"] == job["key"]
    assert (counter(sandbox, "compiles"), counter(sandbox, "worker_crashes")) == (1, 0)


def test_a_refused_module_costs_no_worker(sandbox):
    with foreground_daemon(sandbox, "--workers", "1"):
        pool = workers(sandbox)
        for module in (b"", b"\xff\xfe\x00", b"HloModule \xff\nENTRY"):
            sandbox.run("hloc", "compile", sandbox.write("bad", module), code=1)
        assert (workers(sandbox), counter(sandbox, "failures")) == (pool, 3)


def test_a_refusal_is_remembered(sandbox):
    with foreground_daemon(sandbox, "--workers", "1"):
        module = scaling().replace("multiply", "multiplied")
        refusal = ask(sandbox, module)
        freeze(workers(sandbox))
        assert ask(sandbox, module) == refusal
        assert refusal["kind"] == "REFUSED"


def test_a_request_may_ask_only_the_cache(sandbox):
    with foreground_daemon(sandbox):
        assert ask(sandbox, scaling(), on_miss="REPORT")["cache"] == "absent"
        assert "strict mode" in ask(sandbox, scaling(), on_miss="FAIL")["message"]
        assert counter(sandbox, "compiles") == 0
        ask(sandbox, scaling())
        renamed = scaling(names="abcd")
        assert ask(sandbox, renamed, on_miss="FAIL")["cache"] == "hit"


def test_an_alias_stands_for_a_module(sandbox):
    with foreground_daemon(sandbox):
        assert ask(sandbox, alias="mine")["cache"] == "absent"
        first = ask(sandbox, scaling(), level="1", alias="mine", alias_note="bm90ZQ==")
        sandbox.stop()
    with foreground_daemon(sandbox):
        again = ask(sandbox, alias="mine")
        assert (again["cache"], again["level"], again["alias_note"]) == ("hit", "1", "bm90ZQ==")
        assert again["executable"] == first["executable"]
        assert ask(sandbox, alias="mine", target="cpu:portable")["cache"] == "absent"
        assert ask(sandbox, alias="mine", no_cache=True)["cache"] == "absent"


def test_a_stored_module_compiles_at_another_level(sandbox):
    with foreground_daemon(sandbox):
        key = ask(sandbox, scaling(), level="eager")["key"]
        listed = post(sandbox, "Entries", json.dumps({"level": "0"}))[1]["entries"]
        assert [entry["key"] for entry in listed] == [key]
        assert ask(sandbox, stored_key=key)["cache"] == "miss"
        assert ask(sandbox, scaling())["cache"] == "hit"
        assert "no entry" in ask(sandbox, stored_key="0" * 64)["message"]


def test_a_client_that_is_too_new_is_told_both_versions(sandbox):
    with foreground_daemon(sandbox):
        message = ask(sandbox, scaling(), revision=1000, client_version="99.0")["message"]
        assert "99.0" in message
        assert status(sandbox)["version"] in message
