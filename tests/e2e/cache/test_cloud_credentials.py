"""S3 as clouds run it. Every service here is a mock on loopback, apart from MinIO."""

import contextlib
import datetime
import http.server
import json
import re
import shlex
import sys
import threading
import urllib.parse

import pytest

from daemon_tools import eventually
from remote_tools import check_reported

ROLES = "/latest/meta-data/iam/security-credentials/"
IDENTITY = "header.claims+/=.SECRET"


@pytest.fixture
def mock():
    """Starts a server, given a function from a request to its status, body and more headers."""

    def start(answer):
        class Handler(http.server.BaseHTTPRequestHandler):
            def serve(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, body, *headers = answer(self)
                body = body.encode() if isinstance(body, str) else body
                self.send_response_only(status)
                for header in [*headers, ("Content-Length", len(body))]:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_PUT = do_POST = serve

        server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    with contextlib.ExitStack() as stack:
        yield start


def in_seconds(seconds):
    india = datetime.timezone(datetime.timedelta(hours=5, minutes=30))
    return (datetime.datetime.now(india) + datetime.timedelta(seconds=seconds)).isoformat()


def instance(mock, issue):
    """A metadata service that insists on version 2."""

    def answer(request):
        if (request.command, request.path) == ("PUT", "/latest/api/token"):
            has_lifetime = request.headers["X-aws-ec2-metadata-token-ttl-seconds"]
            return (200, "session") if has_lifetime else (400, "")
        if request.headers["X-aws-ec2-metadata-token"] != "session":
            return 401, ""
        if request.path == ROLES + "builder":
            keys = issue()
            return (200, json.dumps(keys | {"Token": keys["SessionToken"]})) if keys else (500, "")
        return (200, "builder\n") if request.path == ROLES else (404, "")

    url = mock(answer)
    return {"AWS_EC2_METADATA_SERVICE_ENDPOINT": url + "/", "AWS_EC2_METADATA_DISABLED": "false"}


def container(mock, issue, folder):
    def answer(request):
        if (request.path, request.headers["Authorization"]) != ("/v1/credentials", IDENTITY):
            return 403, ""
        keys = issue()
        return 200, json.dumps(keys | {"Token": keys.pop("SessionToken")})

    (folder / "token").write_text(IDENTITY + "\n")
    return {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": mock(answer) + "/v1/credentials",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(folder / "token"),
    }


def web_identity(mock, issue, folder):
    role = "arn:aws:iam::1:role/a+b"

    def answer(request):
        form = dict(urllib.parse.parse_qsl(request.body.decode()))
        asked = [form.get(name) for name in ("Action", "RoleArn", "WebIdentityToken")]
        if request.command != "POST" or asked != ["AssumeRoleWithWebIdentity", role, IDENTITY]:
            return 400, f"<Error><Code>InvalidIdentityToken</Code><Message>{form}</Message></Error>"
        return 200, "".join(f"<{name}>{value}</{name}>" for name, value in issue().items())

    (folder / "token").write_text(IDENTITY + "\n")
    return {
        "AWS_ENDPOINT_URL_STS": mock(answer),
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(folder / "token"),
        "AWS_ROLE_ARN": role,
    }


def process(_, issue, folder):
    script = "import sys; print('Logging in', file=sys.stderr); print(open(sys.argv[1]).read())"
    (folder / "my keys").write_text(json.dumps(issue() | {"Version": 1}))
    (folder / "issue.py").write_text(script)
    line = shlex.join([sys.executable, str(folder / "issue.py"), str(folder / "my keys")])
    (folder / "config").write_text(f"[default]\ncredential_process = {line}\n")
    return {"AWS_CONFIG_FILE": str(folder / "config")}


SOURCES = {
    "instance": lambda mock, issue, _: instance(mock, issue),
    "container": container,
    "web_identity": web_identity,
    "process": process,
}


def numbered_keys(number, lifetime=3600):
    keys = {"AccessKeyId": f"key{number}", "SecretAccessKey": "SECRET", "SessionToken": "SECRET"}
    return keys | {"Expiration": in_seconds(lifetime)}


def signature_of(request):
    """The key and the region that a request is signed with."""
    found = re.search(r"Credential=(\w+)/\d+/([\w-]+)/s3", request.headers["Authorization"] or "")
    return found.groups() if found else (None, None)


def bucket(mock, refuse=lambda _: None):
    """An empty bucket that takes any signature. Gives its URL, and the signatures that it saw."""
    seen = []

    def answer(request):
        seen.append(signature_of(request))
        return refuse(request) or ((200, "") if request.command == "PUT" else (404, ""))

    return f"://cache?endpoint={mock(answer)}", seen


@pytest.mark.parametrize("source", SOURCES)
def test_issued_credentials_open_a_real_bucket(machine, minio, mock, tmp_path, source):
    values = [line.partition(" = ")[2] for line in minio.session()]
    keys = dict(zip(["AccessKeyId", "SecretAccessKey", "SessionToken"], values, strict=True))
    env = SOURCES[source](mock, lambda: keys | {"Expiration": "2199-01-01T00:00:00Z"}, tmp_path)
    url = f"s3://cache/{source}?endpoint={minio.endpoint}&region={minio.region}"
    first = machine(url, **env)
    assert first.compile() == "miss"
    first.stop()
    assert machine(url, **env).compile() == "remote"


def test_keys_are_kept_renewed_early_and_used_while_renewal_fails(machine, mock):
    answers, asked = [numbered_keys(1, lifetime=8), None, numbered_keys(2)], []

    def issue():
        asked.append(len(seen))
        return answers[len(asked) - 1]

    url, seen = bucket(mock)
    box = machine("s3" + url + "&mode=read-only", **instance(mock, issue))
    factors = iter(range(2, 100_000))
    eventually(lambda: box.compile(next(factors)) and seen[-1][0] == "key2")
    assert asked[0] + 1 < asked[1] < asked[2]
    assert {key for key, _ in seen[: asked[2]]} == {"key1"}
    assert box.count("remote_errors") == 0


def test_old_keys_are_used_while_their_source_is_silent(machine, mock, tmp_path):
    asked, ended = [], threading.Event()

    def issue():
        asked.append(1)
        if len(asked) > 1:
            ended.wait(30)
        return numbered_keys(1, lifetime=16)

    url, seen = bucket(mock)
    box = machine("s3" + url + "&mode=read-only", **container(mock, issue, tmp_path))
    factors = iter(range(2, 100_000))
    eventually(lambda: box.compile(next(factors)) and len(asked) > 1)
    ended.set()
    assert (seen[-1][0], box.count("remote_errors")) == ("key1", 0)


def test_keys_that_the_bucket_calls_expired_are_replaced_at_once(machine, mock):
    def refuse(request):
        return signature_of(request)[0] == "key1" and (400, "<Code>ExpiredToken</Code>")

    numbers = iter(range(1, 10))
    url, seen = bucket(mock, refuse)
    box = machine("s3" + url, **instance(mock, lambda: numbered_keys(next(numbers))))
    box.compile()
    box.await_uploads()
    assert (seen[-1][0], box.count("remote_errors"), box.count("remote_uploads")) == ("key2", 0, 1)


def test_written_keys_come_first_and_google_is_shown_no_role(machine, mock):
    asked = []
    role = instance(mock, lambda: asked.append(1))
    keys = {"AWS_ACCESS_KEY_ID": "own", "AWS_SECRET_ACCESS_KEY": "SECRET"}
    for scheme, env, signature in [
        ("s3", keys, ("own", "us-east-1")),
        ("gs", keys | {"AWS_REGION": "eu-west-1"}, ("own", "auto")),
        ("gs", {}, (None, None)),
        ("s3", {"AWS_EC2_METADATA_DISABLED": "True"}, (None, None)),
    ]:
        url, seen = bucket(mock)
        machine(scheme + url, **role | env).compile()
        assert seen[0] == signature
    assert not asked


def test_a_machine_with_no_role_goes_anonymously(machine, mock):
    for metadata in "http://127.0.0.1:1", mock(lambda _: (405, "")):
        url, seen = bucket(mock)
        env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata, "AWS_EC2_METADATA_DISABLED": "false"}
        machine("s3" + url, **env).compile()
        assert seen[0] == (None, None)


def test_a_source_that_fails_is_named_and_its_secrets_are_not(machine, mock, tmp_path):
    url, seen = bucket(mock)
    env = web_identity(mock, dict, tmp_path) | {"AWS_ROLE_ARN": "another"}
    check_reported(machine("s3" + url, **env), "web identity: the server answered 400 (InvalidId")
    env = process(mock, lambda: {"SecretAccessKey": "SECRET"}, tmp_path)
    check_reported(machine("s3" + url, **env), "credential_process: the AWS credentials lack")
    (tmp_path / "my keys").write_text('{"SecretAccessKey": SECRET')
    check_reported(machine("s3" + url, **env), "credential_process: its answer is not a JSON")
    assert not seen


@pytest.mark.parametrize("status", [301, 307])
def test_a_redirect_changes_the_region_and_never_the_server(machine, mock, status):
    elsewhere = []
    headers = ("x-amz-bucket-region", "eu-north-1"), ("Location", mock(elsewhere.append))
    url, seen = bucket(
        mock, lambda r: signature_of(r)[1] != "eu-north-1" and (status, "", *headers)
    )
    box = machine("s3" + url, AWS_ACCESS_KEY_ID="own", AWS_SECRET_ACCESS_KEY="SECRET")
    box.compile()
    box.await_uploads()
    assert (seen[-1][1], box.count("remote_errors"), elsewhere) == ("eu-north-1", 0, [])


def test_a_real_bucket_is_found_from_the_wrong_region(machine, minio):
    first = machine("s3://cache/region?region=us-east-2", **minio.env)
    assert first.compile() == "miss"
    first.stop()
    assert machine("s3://cache/region", **minio.env).compile() == "remote"


def test_an_upload_that_timed_out_is_tried_again(machine, mock):
    timeouts = [(400, "<Error><Code>RequestTimeout</Code></Error>")] * 2
    url, _ = bucket(mock, lambda request: request.command == "PUT" and timeouts and timeouts.pop())
    box = machine("s3" + url)
    box.compile()
    box.await_uploads()
    assert (timeouts, box.count("remote_uploads")) == ([], 1)
