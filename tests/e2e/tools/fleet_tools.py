"""A fleet on loopback: members behind HAProxy as deploy/ configures it, and hosts that use them."""

import contextlib
import itertools
import json
import re
import socket
import subprocess
import urllib.request
from pathlib import Path
from types import SimpleNamespace

from daemon_tools import PATIENCE, eventually, foreground_daemon, status
from remote_servers import free_port, program, serving
from remote_tools import Machine

POOL = Path(__file__).resolve().parents[3] / "deploy" / "pool"
LOOPBACK = "127.0.0.1"


def make_certificates(folder, name=LOOPBACK, days=90):
    subprocess.run([POOL / "make-certificates", folder, name, str(days)], check=True)
    return folder


def fetch(port, path):
    no_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with no_proxy.open(f"http://{LOOPBACK}:{port}{path}", timeout=PATIENCE) as answer:
        return answer.read().decode()


def pool_problem(host):
    return status(host)["fleet"]["pool_problem"]


def total(daemons, counter):
    return sum(daemon.count(counter) for daemon in daemons)


class Fleet(contextlib.ExitStack):
    """Starts the parts, and ends them all."""

    def __init__(self, folder, storage=None):
        super().__init__()
        self.folder = folder
        self.storage = storage
        self.certificates = make_certificates(folder / "certificates")
        self.numbers = itertools.count()

    def member(self, tls=None, env=None, port=None, **settings):
        port, monitor = port or free_port(), free_port()
        settings |= {"listen": f"{LOOPBACK}:{port}", "monitor": f"{LOOPBACK}:{monitor}"}
        remote = f"s3://cache/{self.folder.name}" if self.storage else ""
        env = (self.storage.env if self.storage else {}) | (env or {})
        member = self.daemon("member", tls or self.certificates / "pool", remote, env, settings)
        member.port, member.monitor = port, monitor
        return member

    def host(self, port, tls=None, env=None, **settings):
        settings |= {"pool": f"{LOOPBACK}:{port}"}
        return self.daemon("host", tls or self.certificates / "host", "", env or {}, settings)

    def daemon(self, role, tls, remote, env, settings):
        box = Machine(self.folder / f"{role}-{next(self.numbers)}", remote, env)
        (box.folder / "tls").symlink_to(tls)
        config = json.loads((POOL / f"{role}.json").read_text()) | {"workers": 1, "group": ""}
        flags = ["--config", box.write("config.json", json.dumps(config | settings))]
        log = self.enter_context(box.log_file.open("w"))
        box.process = self.enter_context(foreground_daemon(box, *flags, stderr=log))
        return box

    def balancer(self, members):
        """Of the config, only the list of members is replaced, and its DNS."""
        folder = self.folder / f"balancer-{next(self.numbers)}"
        folder.mkdir()
        config = (POOL / "haproxy.cfg").read_text()
        config = re.sub(r"(?m)^ *(server |.*resolvers|parse-resolv-conf).*\n", "", config)
        for number, member in enumerate(members, 1):
            config += f"  server m{number} {LOOPBACK}:{member.port} port {member.monitor}\n"
        (folder / "haproxy.cfg").write_text(config)
        port, monitor = free_port(), free_port()
        env = {
            "HLOD_POOL_NAME": LOOPBACK,
            "HLOD_TLS": str(self.certificates / "pool"),
            "HLOD_BIND": f"{LOOPBACK}:{port}",
            "HLOD_MONITOR": f"{LOOPBACK}:{monitor}",
        }
        command = [program("haproxy"), "-db", "-f", "haproxy.cfg"]
        running = serving(folder, command, env, lambda: fetch(monitor, "/healthz"))
        return SimpleNamespace(port=port, pid=self.enter_context(running).pid)


def is_closed(port):
    with contextlib.suppress(ConnectionRefusedError), socket.create_connection((LOOPBACK, port)):
        return False
    return True


def await_problem(host, text=""):
    return eventually(lambda: text in (problem := pool_problem(host)) and problem)
