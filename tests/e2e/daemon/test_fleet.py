"""Daemons that forward their misses to a pool: through HAProxy, with MinIO, over mutual TLS."""

import base64
import contextlib
import hashlib
import json
import os
import shutil
import signal
import socket
import urllib.error
from pathlib import Path

import numpy as np
import pytest

from daemon_tools import (
    background,
    compile_request,
    compile_text,
    eventually,
    freeze,
    jobs,
    lookup_table,
    result_of,
    scaling,
    status,
    workers,
)
from fleet_tools import (
    LOOPBACK,
    Fleet,
    await_problem,
    fetch,
    is_closed,
    make_certificates,
    pool_problem,
    total,
)
from remote_servers import free_port, program

E2E = Path(__file__).resolve().parents[1]


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as parts:
        yield parts


def start(fleet, host, module, *flags):
    """Starts a compile, without waiting for it."""
    path = host.write(f"{next(fleet.numbers)}.hlo", module)
    return fleet.enter_context(background(host, "hloc", "compile", path, "--json", *flags))


def stall(members):
    """From here on, a request stays with the member that gets it."""
    for member in members:
        freeze(workers(member))


def resume(members):
    for member in members:
        for pid in workers(member):
            os.kill(pid, signal.SIGCONT)


def member_with(members, callers):
    def has_them(member):
        return sum(job["callers"] for job in jobs(member)) == callers

    return eventually(lambda: next(filter(has_them, members), None))


def own_names(factor, host):
    return scaling(factor, (f"m{host}", f"x{host}", "c", "y"))


def test_a_fleet_compiles_each_module_once_and_outlives_a_member(fleet, minio):
    fleet.storage = minio
    members = [fleet.member() for _ in range(3)]
    port = fleet.balancer(members).port
    hosts = [fleet.host(port) for _ in range(8)]

    # Each host has its own names, so only the key can bring the requests together.
    factors = range(2, 26)
    batches = []
    for number, host in enumerate(hosts):
        files = [host.write(f"x{factor}.hlo", own_names(factor, number)) for factor in factors]
        command = background(host, "hloc", "precompile", *files, "-j4", "--json")
        batches.append(fleet.enter_context(command))
    answers = [answer for batch in batches for answer in result_of(batch)["modules"]]
    assert len({answer["key"] for answer in answers}) == len(factors)
    assert [answer["cache"] for answer in answers].count("miss") == len(factors)
    assert total(members, "compiles") == len(factors)
    assert total(hosts, "forwarded") == len(answers) == len(hosts) * len(factors)
    assert sum(member.count("compiles") > 0 for member in members) > 1
    for member in members:
        member.await_uploads()

    stall(members)
    waiting = [start(fleet, host, scaling(100)) for host in hosts]
    victim = member_with(members, len(hosts))
    assert [job["phase"] for job in jobs(hosts[0])] == ["pool"]
    survivors = [member for member in members if member is not victim]
    compiled, lost = total(survivors, "compiles"), victim.count("compiles")
    resume(survivors)
    victim.process.kill()
    assert [result_of(call)["cache"] for call in waiting].count("miss") == 1
    assert total(survivors, "compiles") == compiled + 1
    assert total(hosts, "compiles") == total(hosts, "pool_fallbacks") == 0

    # The dead member's keys have moved, and their executables come from S3.
    newcomer = fleet.host(port)
    assert {newcomer.compile(factor) for factor in factors} == {"remote"}
    assert total(survivors, "remote_hits") == lost
    assert total(survivors, "compiles") == compiled + 1
    assert newcomer.compile(2) == "hit"
    np.savez(newcomer.folder / "in.npz", np.float32(3))
    module = newcomer.write("run.hlo", scaling(100))
    newcomer.run("hloc", "run", module, "--inputs", "in.npz", "--outputs", "out.npz")
    assert np.load(newcomer.folder / "out.npz")["arr_0"] == 300


def test_an_external_compile_moves_on_when_its_member_is_killed(fleet):
    script = str(E2E / "tools" / "fake_compiler.sh")
    command = ["sh", script, str(fleet.folder), "{input}", "{output}", "{level}"]
    targets = {"chip": {"command": command, "version_command": ["echo", "1"]}}
    members = [fleet.member(targets=targets, env={"TMPDIR": str(fleet.folder)}) for _ in range(2)]
    # Above the 2 s for which the balancer may hold a request for a dead member.
    host = fleet.host(fleet.balancer(members).port, targets=targets, pool_timeout=5)
    call = start(fleet, host, "gated", "--target", "chip", "-o", "out")
    eventually((fleet.folder / "started").exists)
    victim = member_with(members, 1)
    victim.process.kill()
    members.remove(victim)

    # Its progress shows that a member is alive, however long it takes.
    eventually(lambda: any(job["elapsed_seconds"] > 5.5 for job in jobs(members[0])))
    (fleet.folder / "gate").touch()
    assert result_of(call)["cache"] == "miss"
    assert (host.folder / "out").read_text() == "2\ngated"
    assert (host.count("compiles"), members[0].count("requests")) == (0, 1)


def test_a_large_module_goes_to_the_pool_once(fleet):
    member, module = fleet.member(), lookup_table(20_000)
    sources = [compile_text(fleet.host(member.port), module)["cache"] for _ in range(3)]
    assert sources == ["miss", "remote", "remote"]
    assert member.count("requests") == 4  # Only the first host had to ask twice.


def test_the_pool_compiles_for_the_callers_cpu(fleet, sandbox):
    module = lookup_table(700_000)  # Past gRPC's default limit, both ways.
    native = compile_text(sandbox, module, "-o", "native")["target"]
    if native == "cpu:portable":
        pytest.skip("this machine has only one instruction set")
    old = {"HLOD_MAX_ISA": "portable"}
    host = fleet.host(fleet.balancer([fleet.member(env=old)]).port)
    assert compile_text(host, module, "-o", "forwarded")["target"] == native
    assert (host.folder / "forwarded").read_bytes() == (sandbox.folder / "native").read_bytes()

    old_host = fleet.host(fleet.member().port, env=old)
    assert compile_text(old_host, scaling())["target"] == "cpu:portable"
    assert total([host, old_host], "forwarded") == 2


def test_what_stays_on_the_host(fleet):
    member = fleet.member()
    host, other = fleet.host(member.port), fleet.host(member.port)
    compile_text(host, scaling(), "-O0")
    compile_text(host, scaling(), "--no-cache")
    host.run("hloc", "compile", host.write("new.hlo", scaling(9)), "--strict", code=1)
    host.run("hloc", "compile", host.write("bad.hlo", "HloModule bad\nENTRY {"), code=1)
    assert member.count("requests") == 0

    # A host explains a recompile by its own modules, and never by another host's.
    assert compile_text(host, scaling(3))["cache"] == "miss"
    assert "constant" in compile_text(host, scaling(4))["recompile"]["reason"]
    assert not compile_text(other, scaling(5)).get("recompile")
    assert member.count("compiles") == 3


def test_a_host_compiles_while_the_pool_is_gone_and_goes_back_to_it(fleet):
    member = fleet.member()
    host = fleet.host(member.port)
    stall([member])
    call = start(fleet, host, scaling())
    member_with([member], 1)
    member.process.kill()
    assert result_of(call)["cache"] == "miss"
    await_problem(host)
    assert host.compile(3) == "miss"
    assert host.count("compiles") == host.count("pool_fallbacks") == 2
    assert "compiles stay local" in host.run("hloc", "doctor", code=None).stdout

    member = fleet.member(port=member.port)
    eventually(lambda: not pool_problem(host))
    assert host.compile(4) == "miss"
    assert member.count("compiles") == 1


def test_a_host_compiles_when_no_member_is_left_or_the_pool_is_silent(fleet):
    dead, frozen = fleet.member(), fleet.member()
    hosts = [fleet.host(fleet.balancer([dead]).port), fleet.host(frozen.port, pool_timeout=1)]
    assert [pool_problem(host) for host in hosts] == ["", ""]
    dead.process.kill()
    freeze([frozen.process.pid])
    assert [host.compile() for host in hosts] == ["miss", "miss"]
    assert total(hosts, "compiles") == 2
    assert "silent" in hosts[1].log()


def test_a_member_with_another_compiler_compiles_nothing(fleet):
    def targets(version):
        command = ["cp", "{input}", "{output}"]
        return {"chip": {"command": command, "version_command": ["echo", version]}}

    member = fleet.member(targets=targets("1"))
    host = fleet.host(member.port, targets=targets("2"))
    assert compile_text(host, "module", "--target", "chip")["cache"] == "miss"
    assert (member.count("compiles"), host.count("compiles")) == (0, 1)
    assert "the compilers differ" in host.log()


def test_the_last_caller_to_leave_frees_the_members_worker(fleet):
    member = fleet.member()
    host = fleet.host(fleet.balancer([member]).port)
    stall([member])
    first = start(fleet, host, scaling())
    member_with([member], 1)
    second = start(fleet, host, scaling())
    member_with([host], 2)
    first.kill()
    member_with([host], 1)
    assert (member.count("requests"), len(jobs(member))) == (1, 1)
    second.kill()
    eventually(lambda: not jobs(member))


def test_a_stopping_member_finishes_its_compiles(fleet):
    member = fleet.member()
    host = fleet.host(fleet.balancer([member]).port)
    stall([member])
    call = start(fleet, host, scaling())
    member_with([member], 1)
    assert fetch(member.monitor, "/healthz") == "ok\n"
    member.process.terminate()
    eventually(lambda: is_closed(member.port))
    with pytest.raises(urllib.error.HTTPError, match="503"):
        fetch(member.monitor, "/healthz")
    resume([member])
    assert result_of(call)["cache"] == "miss"
    assert host.count("forwarded") == 1
    assert member.process.wait(timeout=60) == 0


def grpcurl(box, port, method, *flags, request="{}"):
    schema = ["-import-path", E2E.parents[1], "-proto", "proto/service.proto"]
    call = [
        "-connect-timeout",
        "1.5",
        "-d",
        request,
        f"{LOOPBACK}:{port}",
        f"hlod.v1.Daemon/{method}",
    ]
    done = box.run(program("grpcurl"), *schema, *flags, *call, code=None)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("balanced", [False, True])
def test_a_peer_without_a_valid_certificate_is_refused(fleet, balanced):
    member = fleet.member()
    port = fleet.balancer([member]).port if balanced else member.port
    authority = fleet.certificates / "ca.crt"

    foreign = make_certificates(fleet.folder / "foreign") / "host"
    shutil.copy(authority, foreign)
    expired = shutil.copytree(fleet.certificates / "host", fleet.folder / "expired")
    signer = ["-CA", authority, "-CAkey", authority.with_suffix(".key"), "-days", "-1"]
    subject = ["-subj", "/CN=late", "-key", expired / "tls.key", "-out", "late.csr"]
    member.run(program("openssl"), "req", "-new", *subject)
    files = ["-in", "late.csr", "-out", expired / "tls.crt"]
    member.run(program("openssl"), "x509", "-req", *signer, *files)
    hosts = [fleet.host(port, tls=tls) for tls in (foreign, expired)]
    for host, text in zip(hosts, ["", "certificate has expired"], strict=True):
        await_problem(host, text)
        assert host.compile() == "miss"

    request = compile_request(scaling())
    for flags in (["-cacert", authority], ["-plaintext"]):
        assert grpcurl(member, port, "Compile", *flags, request=request)[0] != 0
    assert member.count("requests") == 0

    # A renewed certificate needs no restart.
    shutil.copy(fleet.certificates / "host" / "tls.crt", expired)
    eventually(lambda: not pool_problem(hosts[1]))
    assert (hosts[1].compile(3), member.count("compiles")) == ("miss", 1)


def test_a_host_trusts_only_the_pools_certificate(fleet):
    foreign = make_certificates(fleet.folder / "foreign") / "pool"
    shutil.copy(fleet.certificates / "ca.crt", foreign)
    renamed = shutil.copytree(fleet.certificates, fleet.folder / "renamed")
    make_certificates(renamed, "other.invalid")
    for tls in (foreign, renamed / "pool", fleet.certificates / "host"):
        member = fleet.member(tls=tls)
        host = fleet.host(member.port)
        assert host.compile() == "miss"
        await_problem(host)
        assert member.count("requests") == 0


def test_a_peer_may_only_compile_what_it_sends(fleet):
    member = fleet.member()
    tls = fleet.certificates / "host"
    flags = ["-cacert", tls / "ca.crt", "-cert", tls / "tls.crt", "-key", tls / "tls.key"]

    def call(method, request="{}"):
        return grpcurl(member, member.port, method, *flags, request=request)[1]

    key = json.loads(call("Compile", compile_request(scaling())))["key"]
    assert "PermissionDenied" in call("Compile", json.dumps({"stored_key": key}))
    digest = hashlib.sha256(scaling().encode()).hexdigest()
    claim = {"module_digest": base64.b64encode(digest.encode()).decode(), "verify": True}
    assert json.loads(call("Compile", json.dumps(claim)))["cache"] == "absent"
    assert "PermissionDenied" in call("Compile", compile_request(scaling(3), **claim))
    assert "compilers differ" in call("Compile", compile_request(scaling(3), expected_key=key))
    assert json.loads(call("Compile", json.dumps(claim)))["cache"] == "absent"
    for sent in compile_request(scaling(), **claim), json.dumps(claim):
        assert json.loads(call("Compile", sent))["cache"] == "hit"
    for method in ("Jobs", "Cancel", "Entries", "Stop"):
        assert "Unimplemented" in call(method)
    assert set(json.loads(call("Status"))) == {"version", "revision", "compiler", "targets"}
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(member.monitor, "/v1/Status")


def test_metrics_and_status_show_the_pool(fleet):
    monitor, nobody = free_port(), free_port()
    host = fleet.host(nobody, monitor=f"{LOOPBACK}:{monitor}")
    await_problem(host, "refused")
    metrics = dict(line.rsplit(" ", 1) for line in fetch(monitor, "/metrics").splitlines())
    assert metrics["hlod_pool_up"] == "0"
    assert float(metrics["hlod_certificate_seconds_left"]) / 86400 == pytest.approx(90, abs=0.1)
    assert host.json("hloc", "status")["fleet"]["pool"] == status(host)["fleet"]["pool"]
    assert "pool problem" in host.run("hloc", "status").stdout


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--pool=grpc://pool.invalid:7400", "is not HOST:PORT"),
        ("--pool=pool.invalid", "is not HOST:PORT"),
        ("--pool=::1:7400", "is not HOST:PORT"),
        ("--listen=127.0.0.1:65536", "is not HOST:PORT"),
        ("--listen=127.0.0.1:1", "not both"),
        ("--tls-ca=absent", "tls_ca: cannot"),
        ("--tls-certificate=host/tls.key", "holds no certificate in PEM"),
        ("--tls-key=pool/tls.key", "is not the key of"),
    ],
)
def test_wrong_settings_are_named(sandbox, flags, words):
    make_certificates(sandbox.folder)
    files = ["--tls-certificate=host/tls.crt", "--tls-key=host/tls.key", "--tls-ca=ca.crt"]
    check = ["hlod", "--check", "--pool=[::1]:7400", *files]
    sandbox.run(*check)
    assert "tls_ca: it is missing" in sandbox.run(*check[:-1], code=2).stderr
    assert words in sandbox.run(*check, flags, code=2).stderr


@pytest.mark.parametrize("flag", ["--listen", "--monitor"])
def test_a_port_in_use_stops_the_daemon(sandbox, flag):
    make_certificates(sandbox.folder)
    files = ["--tls-certificate=pool/tls.crt", "--tls-key=pool/tls.key", "--tls-ca=ca.crt"]
    with contextlib.closing(socket.create_server((LOOPBACK, 0), reuse_port=True)) as taken:
        address = f"{LOOPBACK}:{taken.getsockname()[1]}"
        assert "in use" in sandbox.run("hlod", flag, address, *files, code=3).stderr
