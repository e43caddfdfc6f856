"""Servers on loopback for the tests of remote caches: nginx, MinIO, and one that misbehaves."""

import contextlib
import http.server
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from daemon_tools import PATIENCE, eventually
from no_cloud import NO_CLOUD

TOKEN = "token-SECRET"
PASSWORD = "pass/SECRET"


def program(name):
    folders = [os.environ["PATH"], "/usr/sbin", str(Path(sys.executable).parent)]
    return shutil.which(name, path=":".join(folders)) or pytest.skip(f"{name} is not installed")


def run(name, *args):
    """Runs a tool with none of the machine's proxies or credentials."""
    command = [program(name), *map(str, args)]
    return subprocess.run(command, env={}, capture_output=True, check=True, timeout=PATIENCE).stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def serving(folder, command, env, is_ready):
    def answers():
        assert process.poll() is None, (folder / "output").read_text()
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            is_ready()
            return True

    with (
        open(folder / "output", "w") as output,
        subprocess.Popen(
            command, cwd=folder, env=NO_CLOUD | env, stdout=output, stderr=output
        ) as process,
    ):
        try:
            eventually(answers)
            yield process
        finally:
            process.kill()


NGINX_CONFIG = """
daemon off; master_process off; pid pid; {user}
events {{}}
http {{
  log_format brief "$connection $request_method $uri $status";
  access_log access.log brief;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {{
    listen 127.0.0.1:{port}; listen 127.0.0.1:{tls_port} ssl;
    ssl_certificate ca.pem; ssl_certificate_key tls.pem;
    root data; client_max_body_size 0; create_full_put_path on;
    location /token/ {{
      if ($http_authorization != "Bearer {token}") {{ return 401; }}
      dav_methods PUT;
    }}
    location /basic/ {{ auth_basic cache; auth_basic_user_file users; dav_methods PUT; }}
    location /site/ {{ return 200 "<html>"; }}
  }}
}}
"""


class Nginx:
    """WebDAV, with a token under /token/ and a password under /basic/."""

    def __init__(self, folder):
        self.folder = folder
        self.ca = folder / "ca.pem"
        self.port, self.tls_port = free_port(), free_port()
        self.http = f"http://127.0.0.1:{self.port}"
        self.https = f"https://127.0.0.1:{self.tls_port}"

    def serving(self):
        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", self.folder / "tls.pem", "-out", self.ca]
        run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *subject, *files)
        (self.folder / "data").mkdir()
        (self.folder / "users").write_text(f"me:{{PLAIN}}{PASSWORD}\n")
        user = "user root;" if os.geteuid() == 0 else ""
        (self.folder / "conf").write_text(NGINX_CONFIG.format(user=user, token=TOKEN, **vars(self)))
        command = [program("nginx"), "-p", self.folder, "-c", "conf", "-e", "stderr"]
        address = ("127.0.0.1", self.tls_port)
        return serving(self.folder, command, {}, lambda: socket.create_connection(address).close())

    def requests(self, path):
        """(connection, method) for each request under `path`."""
        lines = map(str.split, (self.folder / "access.log").read_text().splitlines())
        return [(line[0], line[1]) for line in lines if line[2].startswith(path)]


class Minio:
    """S3, with one bucket named "cache" that only signed requests may use."""

    key_id = "tester"
    secret = "s3/SECRET+key"
    region = "eu-test-1"

    def __init__(self, folder):
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.endpoint = f"http://{self.address}"
        self.env = {
            "AWS_ACCESS_KEY_ID": self.key_id,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": self.region,
            "AWS_ENDPOINT_URL": self.endpoint,
        }

    def serving(self):
        env = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.key_id,
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_SITE_REGION": self.region,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
        }
        command = [program("minio"), "server", "--quiet", "--address", self.address, "data"]
        return serving(self.folder, command, env, lambda: self.call("s3", "/cache", "-XPUT"))

    def call(self, service, path, *args):
        signing = ["--aws-sigv4", f"aws:amz:{self.region}:{service}"]
        user = ["--user", f"{self.key_id}:{self.secret}"]
        return run("curl", "-q", "--fail", *signing, *user, *args, self.endpoint + path)

    def session(self):
        """Temporary credentials, as the lines of a profile."""
        answer = self.call("sts", "/", "-d", "Action=AssumeRole&Version=2011-06-15").decode()
        tags = {
            "aws_access_key_id": "AccessKeyId",
            "aws_secret_access_key": "SecretAccessKey",
            "aws_session_token": "SessionToken",
        }
        return [f"{name} = {re.search(f'<{tag}>(.*?)<', answer)[1]}" for name, tag in tags.items()]


class Faulty(http.server.ThreadingHTTPServer):
    """Keeps objects in memory. It holds a method's requests while that method's gate is shut."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), FaultyHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects = {}
        self.requests = []  # (method, path, Authorization), without the daemons' probes.
        self.gates = {"GET": threading.Event(), "PUT": threading.Event()}
        self.status = None  # Of every answer, if set.
        self.redirect = None
        self.open_gates()

    def open_gates(self):
        for gate in self.gates.values():
            gate.set()

    def count(self, method):
        return sum(request[0] == method for request in self.requests)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)

    @contextlib.contextmanager
    def serving(self):
        with self:
            threading.Thread(target=self.serve_forever, args=[0.01]).start()
            try:
                yield self
            finally:
                self.open_gates()
                self.shutdown()


class FaultyHandler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        server, body = self.server, b""
        upload = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "0" * 64 not in self.path:
            server.requests.append((self.command, self.path, self.headers["Authorization"]))
        server.gates[self.command].wait(PATIENCE)
        if server.redirect:
            self.send_response(307)
            self.send_header("Location", server.redirect + self.path)
        elif server.status:
            self.send_response(server.status)
        elif self.command == "PUT":
            server.objects[self.path] = upload
            self.send_response(201)
        else:
            body = server.objects.get(self.path, b"")
            self.send_response(200 if body else 404)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = answer

    def log_message(self, *_):
        pass
