"""The service as other people's clients see it: gRPC and HTTP/1.1 on one socket."""

import base64
import contextlib
import filecmp
import json
import os
import shutil
import signal
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from daemon_tools import (
    PATIENCE,
    chain,
    compile_request,
    compile_text,
    connect,
    eventually,
    field,
    foreground_daemon,
    freeze,
    grpc_call,
    http_call,
    http_connection,
    jobs,
    lookup_table,
    scaling,
    status,
    workers,
    write_constant,
)
from service_tools import grpc_command, grpc_stream

INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
RESOURCE_EXHAUSTED = 8
UNAVAILABLE = 14

# HTTP/2's frames, flags and settings.
DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4
INITIAL_WINDOW_SIZE = 4


@pytest.fixture
def daemon(sandbox):
    with foreground_daemon(sandbox, "--workers", "1") as process:
        yield process


def test_grpc_json_and_protobuf_give_one_executable(sandbox, daemon):
    length = 1000
    module = lookup_table(length)
    by_grpc = json.loads(grpc_call(sandbox, "Compile", compile_request(module)))
    code, body = http_call(sandbox, "POST", "/v1/Compile", compile_request(module))
    by_json = json.loads(body)
    by_hloc = compile_text(sandbox, module, "-o", "out.hlox")

    assert code == 200
    assert [answer["cache"] for answer in (by_grpc, by_json, by_hloc)] == ["miss", "hit", "hit"]
    assert by_grpc["executable"] == by_json["executable"]
    assert base64.b64decode(by_json["executable"]) == (sandbox.folder / "out.hlox").read_bytes()
    assert by_json["memory_bytes"]["arguments"] == str(8 * length)


def test_grpc_reports_fails_and_stops(sandbox, daemon):
    assert json.loads(grpc_call(sandbox, "Status"))["pid"] == daemon.pid
    wrong = compile_request(scaling(), level="fast")
    assert "fast" in grpc_call(sandbox, "Compile", wrong, code=INVALID_ARGUMENT)
    freeze(workers(sandbox))
    late = compile_request(scaling(), deadline_seconds=0.05)
    assert "deadline" in grpc_call(sandbox, "Compile", late, code=DEADLINE_EXCEEDED)
    grpc_call(sandbox, "Stop")
    assert daemon.wait(PATIENCE) == 0


def test_a_grpc_stream_gives_progress_and_then_the_result(sandbox, frozen):
    request = compile_request(scaling(), label="mine", level="eager")
    with grpc_stream(sandbox, "CompileWithProgress", request) as (call, events):
        job = next(events)["progress"]
        assert (job["label"], job["clientPid"]) == ("mine", call.pid)
        assert json.loads(grpc_call(sandbox, "Jobs"))["jobs"][0]["id"] == job["id"]
        os.kill(frozen[1], signal.SIGCONT)
        result = list(events)[-1]["result"]
    [entry] = json.loads(grpc_call(sandbox, "Entries"))["entries"]
    assert (result["cache"], result["key"]) == ("miss", entry["key"])


@pytest.mark.parametrize("leaves", [False, True])
def test_a_grpc_job_ends_when_it_is_cancelled_or_its_client_leaves(sandbox, frozen, leaves):
    with grpc_stream(sandbox, "CompileWithProgress", compile_request(scaling())) as (call, events):
        job = next(event["progress"] for event in events if "workerPid" in event["progress"])
        if not leaves:
            grpc_call(sandbox, "Cancel", json.dumps({"id": job["id"]}))
            assert "was cancelled" in call.stdout.read()
    eventually(lambda: not jobs(sandbox) and frozen[1] not in workers(sandbox))


def test_an_absent_module_is_an_answer_and_no_failure(sandbox, daemon):
    request = compile_request(scaling(), on_miss="REPORT")
    code, body = http_call(sandbox, "POST", "/v1/Compile", request)
    assert (code, json.loads(body)["cache"], json.loads(body)["executable"]) == (200, "absent", "")
    assert json.loads(grpc_call(sandbox, "Compile", request))["cache"] == "absent"


def test_a_full_queue_says_when_to_come_back(sandbox):
    with (
        foreground_daemon(sandbox, "--workers=1", "--queue-limit=1"),
        contextlib.ExitStack() as stack,
    ):
        freeze(workers(sandbox))
        for seed in range(2):
            waiting = stack.enter_context(contextlib.closing(http_connection(sandbox.endpoint)))
            waiting.request("POST", "/v1/Compile", compile_request(chain(10_000, seed)))
        eventually(lambda: status(sandbox)["queued"] == 1 and len(jobs(sandbox)) == 2)
        request = compile_request(chain(10_000, 2))
        with contextlib.closing(http_connection(sandbox.endpoint)) as connection:
            connection.request("POST", "/v1/Compile", request)
            response = connection.getresponse()
            assert (response.status, json.load(response)["kind"]) == (429, "BUSY")
            assert int(response.headers["Retry-After"]) >= 1
        assert "queue" in grpc_call(sandbox, "Compile", request, code=RESOURCE_EXHAUSTED)
        assert b"\nhlod_queued_jobs 1\n" in http_call(sandbox, "GET", "/metrics")[1]


def test_grpc_health_follows_the_daemon(sandbox, daemon):
    for name in ("", "hlod.v1.Daemon"):
        assert '"SERVING"' in grpc_call(sandbox, "Check", json.dumps({"service": name}))
    grpc_call(sandbox, "Check", '{"service": "other"}', code=NOT_FOUND)
    with grpc_stream(sandbox, "Watch") as (call, states):
        assert next(states) == {"status": "SERVING"}
        daemon.terminate()
        assert next(states) == {"status": "NOT_SERVING"}
        assert call.wait(PATIENCE) == UNAVAILABLE
    assert daemon.wait(PATIENCE) == 0


def frame(kind, flags, stream, payload):
    """Of HTTP/2."""
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def test_a_stream_that_is_not_read_holds_up_no_other_caller(sandbox, frozen):
    """As when its client is suspended. This one's flow-control window is shut from the start."""
    headers = {
        b":method": b"POST",
        b":scheme": b"http",
        b":path": b"/hlod.v1.Daemon/CompileWithProgress",
        b":authority": b"localhost",
        b"te": b"trailers",
        b"content-type": b"application/grpc",
    }
    block = b"".join(b"\0%c%s%c%s" % (len(k), k, len(v), v) for k, v in headers.items())
    request = field(1, scaling().encode())
    with (
        connect(sandbox.endpoint) as deaf,
        contextlib.closing(http_connection(sandbox.endpoint)) as other,
    ):
        deaf.sendall(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
            + frame(SETTINGS, 0, 0, INITIAL_WINDOW_SIZE.to_bytes(2) + bytes(4))
            + frame(HEADERS, END_HEADERS, 1, block)
            + frame(DATA, END_STREAM, 1, len(request).to_bytes(5) + request)
        )
        eventually(lambda: b"application/grpc" in deaf.recv(4096, socket.MSG_PEEK))
        other.request("POST", "/v1/Compile", compile_request(scaling(), verify=False))
        eventually(lambda: [job["callers"] for job in jobs(sandbox)] == [2])
        os.kill(frozen[1], signal.SIGCONT)
        assert json.load(other.getresponse())["cache"] == "joined"


def test_500_megabytes_pass_both_ways(sandbox, daemon):
    module, by_http, by_grpc = (sandbox.folder / name for name in ("large.pb", "http", "grpc"))
    try:
        write_constant(module, 500)
        sandbox.run("hloc", "compile", module, "-O", "eager", "-o", by_http)
        call = grpc_command(sandbox, "Compile")
        sandbox.run(*call, module, by_grpc, input='{"level": "eager", "verify": true}')
        assert by_http.stat().st_size > 500e6
        assert filecmp.cmp(by_http, by_grpc, shallow=False)
    finally:
        daemon.kill()
        for file in (module, by_http, by_grpc):
            file.unlink(missing_ok=True)
        shutil.rmtree(sandbox.cache_dir, ignore_errors=True)


def test_http_failures_have_a_status_a_kind_and_a_message(sandbox, daemon):
    for route, body, code, kind, words in [
        ("POST /v1/Compile", compile_request("HloModule"), 422, "REFUSED", ""),
        ("POST /v1/Compile", compile_request(scaling(), level="fast"), 400, "USAGE", "fast"),
        ("POST /v1/Compile", '{"deadline_seconds": -1}', 400, "USAGE", "deadline"),
        ("POST /v1/Compile", '{"levle": "2"}', 400, "USAGE", "levle"),
        ("POST /v1/Compile", b"\xff{", 400, "USAGE", "JSON"),
        ("POST /v1/Cancel", '{"id": 7}', 422, "REFUSED", "no job 7"),
        ("GET /v1/Stop", None, 405, "USAGE", "POST"),
        ("GET /%ff", None, 404, "USAGE", "/v1/Compile"),
    ]:
        got, answer = http_call(sandbox, *route.split(), body)
        failure = json.loads(answer)
        assert (got, failure["kind"]) == (code, kind), failure
        assert words in failure["message"]


@pytest.mark.parametrize("kind, size", [("json", 1 << 31), ("x-protobuf", 1100 << 20)])
def test_too_large_a_request_is_refused_before_its_body(sandbox, daemon, kind, size):
    headers = {"Content-Type": f"application/{kind}", "Content-Length": str(size)}
    code, body = http_call(sandbox, "POST", "/v1/Compile", None, headers)
    assert code == 413
    assert b"1024 MiB" in body


def test_one_connection_serves_health_a_chunked_compile_and_metrics(sandbox, daemon):
    with contextlib.closing(http_connection(sandbox.endpoint)) as connection:

        def call(*request):
            connection.request(*request)
            return connection.getresponse().read().decode()

        assert call("GET", "/healthz") == "ok\n"
        chunks = iter([b"\xef\xbb\xbf", compile_request(scaling()).encode(), b"\r\n"])
        assert json.loads(call("POST", "/v1/Compile", chunks))["cache"] == "miss"
        metrics = call("GET", "/metrics").splitlines()
    assert {"hlod_compiles_total 1", "hlod_hits_total 0", "hlod_workers 1"} <= set(metrics)
    assert {'hlod_compile_seconds_bucket{le="+Inf"} 1', "hlod_request_seconds_count 1"} <= set(
        metrics
    )


def test_prometheus_reads_the_metrics(sandbox, daemon):
    compile_text(sandbox, scaling())
    page = http_call(sandbox, "GET", "/metrics")[1]
    families = {family.name: family for family in text_string_to_metric_families(page.decode())}
    assert {family.type for family in families.values()} == {"counter", "gauge", "histogram"}
    assert all(family.documentation and family.samples for family in families.values())
    *buckets, total, count = (sample.value for sample in families["hlod_compile_seconds"].samples)
    assert buckets == sorted(buckets)
    assert buckets[-1] == count == 1
    assert total > 0


@pytest.mark.parametrize(
    "opening",
    [b"", b"POST /v1/Compile HT", b"PRI * HTTP/2.0\r\n", b"HLOD * FRAMES/2\r\n\r\n"],
    ids=["silent", "http", "grpc", "frames"],
)
def test_more_idle_connections_than_fit_keep_nobody_out(sandbox, opening):
    with (
        foreground_daemon(sandbox, "--workers=1", through=["prlimit", "--nofile=300"]) as daemon,
        contextlib.ExitStack() as idlers,
    ):
        for _ in range(120):
            idlers.enter_context(connect(sandbox.endpoint)).sendall(opening)
        assert compile_text(sandbox, scaling(), "-O", "eager")["cache"] == "miss"
        daemon.terminate()
        assert daemon.wait(PATIENCE) == 0


def test_broken_off_requests_harm_no_other(sandbox, daemon):
    half = b"POST /v1/Compile HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{"
    for opening in (b"", b"P", b"PRI * HTTP", b"\0\1\2\r\n\r\n", half) * 4:
        with connect(sandbox.endpoint) as connection:
            connection.sendall(opening)
    for factor in range(8):
        assert compile_text(sandbox, scaling(factor), "-O", "eager")["cache"] == "miss"
    sandbox.run("hloc", "stop")
    assert daemon.wait(PATIENCE) == 0
