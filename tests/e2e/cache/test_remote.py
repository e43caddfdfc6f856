"""Daemons that share a remote cache on real servers."""

import contextlib
import hashlib
import itertools
import json
import signal
from urllib.parse import quote

import numpy as np
import pytest

from daemon_tools import background, compile_text, eventually, result_of, scaling
from remote_servers import PASSWORD, TOKEN, Faulty, free_port, run
from remote_tools import check_reported


@pytest.fixture
def shared(tmp_path):
    folder = tmp_path / "shared"
    folder.mkdir()
    return folder


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def fill(box, *factors):
    assert {box.compile(factor) for factor in factors} == {"miss"}
    box.stop()


def scaled(box, factor):
    """What the executable for `scaling(factor)` makes of 1."""
    np.savez(box.folder / "in.npz", np.float32(1))
    module = box.write("m.hlo", scaling(factor))
    box.run("hloc", "run", module, "--inputs=in.npz", "--outputs=out.npz")
    return next(iter(np.load(box.folder / "out.npz").values()))


def noise(length):
    """Its executable holds 8 * `length` bytes that do not compress."""
    values = ",".join(map(str, np.random.default_rng(0).integers(2**63, size=length)))
    return f"HloModule noise\nENTRY main {{\n  ROOT c = s64[{length}] constant({{{values}}})\n}}\n"


@pytest.fixture(params=["file", "http", "https", "basic", "s3"])
def remote(request, tmp_path):
    """A URL, and the variables that go with it."""
    if request.param == "file":
        return f"file://{tmp_path}/new folder", {}
    if request.param == "s3":
        return "s3://cache/team%3Dml/a%20b+é", request.getfixturevalue("minio").env
    nginx = request.getfixturevalue("nginx")
    login = f"//me:{quote(PASSWORD, safe='')}@"
    return {
        "http": (f"{nginx.http}/token/plain/", {"HLOD_REMOTE_TOKEN": TOKEN}),
        "https": (f"{nginx.https}/token/tls?ca={nginx.ca}&token={TOKEN}", {}),
        "basic": (f"{nginx.http}/basic".replace("//", login), {}),
    }[request.param]


def test_a_second_daemon_compiles_nothing(machine, remote):
    url, env = remote
    modules = [scaling(2), scaling(3), noise(200_000)]

    def compile_all(box, source):
        for module in modules:
            assert compile_text(box, module, "-o", "out.hlox")["cache"] == source
            yield (box.folder / "out.hlox").read_bytes()

    first = machine(url, **env)
    compiled = list(compile_all(first, "miss"))
    first.stop()

    second = machine(url, **env)
    assert list(compile_all(second, "remote")) == compiled
    assert second.compile(2) == "hit"
    assert scaled(second, 3) == 3
    assert second.count("compiles") == second.count("remote_uploads") == 0
    assert second.problem() == ""
    assert "SECRET" not in first.log() + second.all_that_it_shows()


def test_an_external_targets_output_is_shared(machine, shared, tmp_path):
    target = {"command": ["cp", "{input}", "{output}"], "version_command": ["echo", "1"]}
    config = tmp_path / "hlod.json"
    config.write_text(json.dumps({"remote_cache": f"file://{shared}", "targets": {"trn1": target}}))
    for source in ["miss", "remote"]:
        box = machine("", HLOD_CONFIG=str(config))
        assert compile_text(box, "no HLO", "--target=trn1", "-o", "out")["cache"] == source
        assert (box.folder / "out").read_text() == "no HLO"
        box.stop()


def test_a_read_only_daemon_writes_nothing(machine, shared):
    fill(machine(f"file://{shared}"), 2)
    before = entries(shared)
    reader = machine(f"file://{shared}?mode=read-only")
    assert (reader.compile(2), reader.compile(3)) == ("remote", "miss")
    assert reader.remote()["read_only"]
    reader.stop()
    assert entries(shared) == before


def test_connections_are_reused_and_a_token_file_is_read_afresh(machine, nginx, tmp_path):
    token = tmp_path / "token"
    token.write_text("stale-SECRET")
    box = machine(f"{nginx.https}/token/reuse?ca={nginx.ca}&token-file={token}")
    box.await_problem("401")
    token.write_text(f"\ufeff{TOKEN}\r\n")
    eventually(lambda: box.problem() == "")
    for factor in range(6):
        box.compile(factor)
        box.await_uploads()
    assert box.count("remote_uploads") == 6
    assert len({connection for connection, _ in nginx.requests("/token/reuse")}) <= 2


def test_s3_takes_a_profile_with_a_session_token_and_follows_its_rotation(machine, minio, tmp_path):
    credentials, config = tmp_path / "credentials", tmp_path / "config"
    config.write_text(f"[profile ci]\nregion = {minio.region}\n")
    session = minio.session()
    credentials.write_text("\n".join(["[ci]", *session[:2], "aws_session_token = old-SECRET"]))
    box = machine(
        f"s3://cache/session?endpoint={minio.endpoint}",
        AWS_PROFILE="ci",
        AWS_SHARED_CREDENTIALS_FILE=str(credentials),
        AWS_CONFIG_FILE=str(config),
    )
    box.await_problem("InvalidTokenId")
    credentials.write_text("\n".join(["[ci]", *session]))
    assert box.compile() == "miss"
    eventually(lambda: box.count("remote_uploads") == 1 and box.problem() == "")
    shown = box.all_that_it_shows()
    assert "SECRET" not in shown
    assert not any(line.split()[-1] in shown for line in session)
    assert machine("s3://cache/session", **minio.env).compile() == "remote"


def test_a_token_does_not_follow_a_redirect_to_another_server(machine, faulty):
    fill(machine(faulty.url), 2)
    with Faulty().serving() as front:
        front.redirect = faulty.url
        assert machine(f"{front.url}?token={TOKEN}").compile(2) == "remote"
    assert [request[2] for request in front.requests] == [f"Bearer {TOKEN}"]
    assert {request[2] for request in faulty.requests} == {None}


# Entries that must not run.


def forged(entry, donor):
    """`donor`'s executable under `entry`'s key, with a checksum that matches."""
    described, rest = donor.read_bytes().split(b"checksum ", 1)
    described = described.replace(donor.stem.encode(), entry.stem.encode())
    return described + b"checksum " + hashlib.sha256(described).hexdigest().encode() + rest[64:]


def test_torn_swapped_and_poisoned_entries_are_recompiled_and_overwritten(machine, shared):
    factors = range(2, 7)
    fill(machine(f"file://{shared}"), *factors)
    sound = [path.read_bytes() for path in entries(shared)]
    header = sound[3].partition(b"\n\n")[0]
    damaged = [
        sound[0][:-100],
        sound[2],
        sound[1],
        header + b"\n\n" + sound[0].partition(b"\n\n")[2],
        b"",
    ]
    for path, contents in zip(entries(shared), damaged, strict=True):
        path.write_bytes(contents)

    second = machine(f"file://{shared}")
    assert [scaled(second, factor) for factor in factors] == list(factors)
    assert second.count("remote_rejected") == second.count("compiles") == 5
    assert "it belongs to another key" in second.log()
    second.stop()

    third = machine(f"file://{shared}")
    assert {third.compile(factor) for factor in factors} == {"remote"}


@pytest.fixture
def keys(tmp_path):
    for name in "abc":
        private, public = tmp_path / f"{name}.key", tmp_path / f"{name}.pub"
        run("openssl", "genpkey", "-algorithm", "ed25519", "-out", private)
        run("openssl", "pkey", "-in", private, "-pubout", "-out", public)
    return tmp_path


def test_only_trusted_writers_entries_run(machine, shared, keys):
    url = f"file://{shared}"
    for factor, name in enumerate("abc"):
        fill(machine(f"{url}?sign-key={keys}/{name}.key"), factor)
    unsigned = machine(url)
    assert unsigned.compile(0) == "remote"
    fill(unsigned, 3)

    both = "\ufeff" + (keys / "a.pub").read_text() + "\n# b\n" + (keys / "b.pub").read_text()
    (keys / "both").write_text(both, newline="\r\n")
    reader = machine(f"{url}?trust={keys}/both")
    assert [reader.compile(factor) for factor in range(4)] == ["remote", "remote", "miss", "miss"]
    assert "no trusted key signed it" in reader.log()
    assert "it is not signed" in reader.log()
    assert reader.remote()["read_only"]


def test_a_signature_does_not_carry_over_to_another_key(machine, shared, keys):
    url = f"file://{shared}?sign-key={keys}/a.key"
    fill(machine(url), 2, 3)
    entry, donor = entries(shared)
    entry.write_bytes(forged(entry, donor))
    writer = machine(url)
    assert [scaled(writer, 2), scaled(writer, 3)] == [2, 3]
    assert "no trusted key signed it" in writer.log()
    writer.stop()

    reader = machine(f"file://{shared}?trust={keys}/b.pub&trust={keys}/a.pub")
    assert [reader.compile(2), reader.compile(3)] == ["remote", "remote"]


def test_a_key_that_cannot_be_read_fails_closed(machine, shared, keys):
    fill(machine(f"file://{shared}?sign-key={keys}/a.key"), 2)
    before = {path: path.read_bytes() for path in entries(shared)}
    (keys / "empty").touch()
    (keys / "torn").write_text((keys / "a.pub").read_text() + (keys / "b.pub").read_text()[:60])
    for option, problem in {
        f"trust={keys}/absent": "the file that trust names: No such file",
        f"trust={keys}/empty": "is not an Ed25519 public key",
        f"trust={keys}/torn": "key 2 of",
        f"sign-key={keys}/a.pub": "is not an Ed25519 private key",
    }.items():
        box = machine(f"file://{shared}?{option}")
        assert box.compile(2) == "miss"
        assert problem in box.problem()
        box.stop()
    assert {path: path.read_bytes() for path in entries(shared)} == before


def test_a_withdrawn_keys_entries_stop_hitting_at_once(machine, shared, keys):
    for factor, name in enumerate("ab"):
        fill(machine(f"file://{shared}?sign-key={keys}/{name}.key"), factor)
    trusted = keys / "trusted"
    trusted.write_text((keys / "a.pub").read_text() + (keys / "b.pub").read_text())
    box = machine(f"file://{shared}?trust={trusted}")
    assert [box.compile(factor) for factor in (0, 1, 2)] == ["remote", "remote", "miss"]
    assert [box.compile(factor) for factor in (0, 1, 2)] == ["hit", "hit", "hit"]

    trusted.write_text((keys / "b.pub").read_text())
    assert [box.compile(factor) for factor in (0, 1, 2)] == ["miss", "hit", "hit"]
    trusted.unlink()
    assert [box.compile(factor) for factor in (0, 1, 2)] == ["hit", "miss", "hit"]


@pytest.mark.parametrize(
    ("first", "later", "source"),
    [
        ("{url}?trust={keys}/a.pub", "{url}?sign-key={keys}/a.key", "hit"),
        ("{url}?trust={keys}/a.pub", "{url}?trust={keys}/b.pub", "miss"),
        ("{url}?trust={keys}/a.pub", "", "miss"),
        ("{url}", "{url}?trust={keys}/b.pub", "miss"),
        ("{url}", "", "hit"),
    ],
)
def test_a_later_daemon_judges_what_an_earlier_one_fetched(
    machine, shared, keys, first, later, source
):
    url = f"file://{shared}"
    fill(machine(f"{url}?sign-key={keys}/a.key"), 2)
    box = machine(first.format(url=url, keys=keys))
    assert box.compile(2) == "remote"
    box.stop()
    cache = box.env["HLOD_CACHE_DIR"]
    assert machine(later.format(url=url, keys=keys), HLOD_CACHE_DIR=cache).compile(2) == source


# Plain HTTP. The host cache.invalid exists only for the proxy, which is the test's own server.

FAR = "http://cache.invalid"
WAYS_OUT = "use https://, or sign the entries"


@pytest.mark.parametrize(
    ("url", "env"),
    [
        (FAR, {}),
        ("http://127.0.0.1.cache.invalid", {}),
        (f"s3://cache?endpoint={FAR}", {}),
        ("s3://cache", {"AWS_ENDPOINT_URL": FAR}),
    ],
)
def test_plain_http_beyond_loopback_needs_signatures(machine, faulty, keys, url, env):
    env = env | {"http_proxy": faulty.url}
    check_reported(machine(url, **env), WAYS_OUT)
    assert faulty.requests == []

    url += "&" if "?" in url else "?"
    fill(machine(f"{url}sign-key={keys}/a.key", **env), 2)
    assert machine(f"{url}trust={keys}/a.pub", **env).compile(2) == "remote"


def test_neither_a_redirect_nor_a_proxy_takes_plain_http_beyond_loopback(machine, faulty, keys):
    fill(machine(f"{FAR}?sign-key={keys}/a.key", http_proxy=faulty.url), 2)
    faulty.requests.clear()
    with Faulty().serving() as front:
        front.redirect = FAR
        check_reported(machine(f"{front.url}?mode=read-only", http_proxy=faulty.url), WAYS_OUT)
        assert faulty.requests == []
        signed = machine(
            f"{front.url}?trust={keys}/a.pub", http_proxy=faulty.url, no_proxy="127.0.0.1"
        )
        assert signed.compile(2) == "remote"


def test_a_redirect_may_not_loop_or_leave_http(machine, faulty):
    for target, problem in {faulty.url: "more than 3 times", "file://": "weaker scheme"}.items():
        faulty.redirect = target
        check_reported(machine(f"{faulty.url}?mode=read-only"), problem)


# Remotes that are slow or down.


def test_a_silent_remote_delays_neither_the_start_nor_later_compiles(machine, faulty):
    faulty.gates["GET"].clear()
    patient = machine(f"{faulty.url}?timeout=3600")
    patient.await_problem("no answer yet")
    patient.stop()

    box = machine(f"{faulty.url}?timeout=0.3")
    assert box.compile(3) == "miss"
    box.await_problem("no answer for 0.3 s; lookups are paused")
    lookups = faulty.count("GET")
    assert [box.compile(factor) for factor in (4, 5, 6)] == ["miss"] * 3
    assert faulty.count("GET") == lookups
    assert box.count("remote_skipped") >= 3

    faulty.open_gates()
    factors = itertools.count(7)
    eventually(lambda: box.compile(next(factors)) and faulty.count("GET") > lookups)


def test_uploads_wait_out_an_outage(machine, faulty):
    faulty.status = 503
    box = machine(faulty.url)
    assert [box.compile(factor) for factor in range(3)] == ["miss"] * 3
    box.await_problem("503; lookups are paused")
    faulty.status = None
    eventually(lambda: len(faulty.objects) == 3 and box.problem() == "")


def test_requests_join_a_download(machine, faulty):
    fill(machine(faulty.url), 2)
    box = machine(f"{faulty.url}?timeout=60")
    faulty.requests.clear()
    faulty.gates["GET"].clear()
    with contextlib.ExitStack() as stack:
        command = ["compile", box.write("m.hlo", scaling(2)), "--json"]
        clients = [stack.enter_context(background(box, "hloc", *command)) for _ in range(4)]

        def jobs():
            return [(job["phase"], job["callers"]) for job in box.json("hloc", "jobs")["jobs"]]

        eventually(lambda: jobs() == [("download", 4)])
        faulty.open_gates()
        sources = sorted(result_of(client)["cache"] for client in clients)
    assert sources == ["joined", "joined", "joined", "remote"]
    assert (faulty.count("GET"), box.count("compiles")) == (1, 0)


def test_a_deadline_ends_the_wait_for_a_download(machine, faulty):
    faulty.gates["GET"].clear()
    box = machine(f"{faulty.url}?timeout=3600")
    box.run("hloc", "compile", box.write("m.hlo", scaling()), "--deadline=0.3", code=4)
    box.stop()


def test_a_clean_stop_flushes_uploads(machine, faulty):
    faulty.gates["PUT"].clear()
    box = machine(f"{faulty.url}?timeout=60&flush-timeout=60")
    assert [box.compile(factor) for factor in range(6)] == ["miss"] * 6
    assert box.remote()["pending_uploads"] == 6
    box.process.send_signal(signal.SIGTERM)
    eventually(lambda: "stopping" in box.log())
    faulty.open_gates()
    assert box.process.wait(timeout=60) == 0
    assert len(faulty.objects) == 6


def test_a_stop_gives_up_on_a_silent_remote(machine, faulty):
    faulty.gates["PUT"].clear()
    box = machine(f"{faulty.url}?timeout=3600&flush-timeout=0.2")
    fill(box, 2)
    assert "stopping with 1 upload unsent" in box.log()


# Remotes that are mistyped.


def test_a_mistyped_url_shows_in_status_doctor_and_the_log(machine, tmp_path):
    closed = f"127.0.0.1:{free_port()}"
    for url, problem in {
        f"htp://me:SECRET@{closed}": "must start with s3://",
        f"http://me:SECRET@{closed}": "Connection refused",
        f"file://{tmp_path}/mnt/cahce": "the folder does not exist",
    }.items():
        check_reported(machine(url), problem)


def test_a_mistyped_http_remote_shows(machine, nginx):
    for url, problem in {
        f"{nginx.http}/token/a?token=wrong-SECRET": "401: check the token",
        f"{nginx.http}/tokne?token={TOKEN}": "405: check the path",
        f"{nginx.http}/site": "is it a cache?",
        f"{nginx.https}/token/a?token={TOKEN}": "unknown authority",
    }.items():
        check_reported(machine(url), problem)


def test_a_mistyped_s3_remote_shows(machine, minio):
    no_keys = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    for url, env, problem in [
        ("s3://cahce", {}, "NoSuchBucket"),
        ("s3://cache", {"AWS_SECRET_ACCESS_KEY": "wrong-SECRET"}, "SignatureDoesNotMatch"),
        ("s3://cache", no_keys, "no AWS credentials were found"),
    ]:
        check_reported(machine(url, **minio.env | env), problem)
