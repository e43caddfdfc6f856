"""Hits per second and their latency: from one daemon, and from one member of a pool.

Each client is a process that keeps its connection. The peer is nginx, which serves the same
executable as a file and is sent no module: on a Unix socket beside the daemon, and over mutual TLS
beside the pool. Then come hits beside a flood of misses, a crowd that asks for one large module
that is not cached, and the daemon's growth over a million requests.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests" / "e2e"), str(ROOT / "tests" / "e2e" / "tools")]

from conftest import BUILD, Sandbox  # noqa: E402
from daemon_tools import (  # noqa: E402
    background,
    chain,
    compile_text,
    counter,
    foreground_daemon,
    scaling,
    write_constant,
)
from fleet_tools import LOOPBACK, Fleet  # noqa: E402
from remote_servers import free_port, program, serving  # noqa: E402

HITS = BUILD / "bin" / "hits"
NGINX_CONFIG = """
daemon off; master_process off; pid pid;
events {{ worker_connections 8192; }}
http {{
  access_log off; client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  sendfile on; keepalive_requests 1000000000; root .;
  server {{ listen unix:{socket} backlog=4096; }}
  server {{
    listen {address} ssl backlog=4096; ssl_protocols TLSv1.3; ssl_verify_client on;
    ssl_certificate {tls}/tls.crt; ssl_certificate_key {tls}/tls.key;
    ssl_client_certificate {tls}/ca.crt;
  }}
}}
"""


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def megabytes(pid, field="VmHWM"):
    """By default, the most that it has had."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def report(box, name, seconds, clients, load, servers=None, peer=None):
    """Prints a row, and gives its rate and p99. `servers` are the pids whose cost it shows."""
    before = {role: cpu_seconds(pid) for role, pid in (servers or {}).items()}
    answers, took, median, p99 = map(float, box.run(HITS, seconds, clients, *load).stdout.split())
    rate = answers / took
    peer_rate, peer_p99 = peer or (rate, p99)
    costs = [
        f"{role} {(cpu_seconds(pid) - before[role]) / answers * 1e6:.0f} µs"
        f" and {megabytes(pid):.0f} MB"
        for role, pid in (servers or {}).items()
    ]
    print(
        f"{name:15}{clients:7}{rate:9.0f}{rate / peer_rate:9.2f}{median * 1e3:9.2f}"
        f"{p99 * 1e3:9.2f}{p99 / peer_p99:9.2f}  {'; '.join(costs)}",
        flush=True,
    )
    return rate, p99


def measure(fleet, module, options):
    member = fleet.member()
    balancer = fleet.balancer([member])
    host = fleet.host(balancer.port)
    key = compile_text(host, module, "-o", "executable")["key"]
    size = (host.folder / "executable").stat().st_size
    print(f"\nA module of {len(module)} bytes, with an executable of {size}")

    socket, address = host.folder / "nginx", f"{LOOPBACK}:{free_port()}"
    tls = fleet.certificates
    host.write("conf", NGINX_CONFIG.format(socket=socket, address=address, tls=tls / "pool"))
    nginx = [program("nginx"), "-p", host.folder, "-c", "conf", "-e", "stderr"]
    fleet.enter_context(serving(host.folder, nginx, {}, socket.stat))

    def row(name, clients, load, servers=None, peer=None):
        return report(host, name, options.seconds, clients, load, servers, peer)

    print(
        "server         clients   hits/s of nginx   p50 ms   p99 ms of nginx  CPU a hit, and peak"
    )
    for clients in options.clients:
        peer = row("nginx", clients, ["web", "http://localhost/executable", socket])
        row("daemon", clients, ["daemon", "module"], {"daemon": host.process.pid}, peer)
    for clients in options.hosts:
        peer = row(
            "nginx, TLS", clients, ["secure-web", f"https://{address}/executable", tls / "host"]
        )
        pool = ["pool", "module", f"{LOOPBACK}:{balancer.port}", tls / "host", key]
        row("pool", clients, pool, {"member": member.process.pid, "balancer": balancer.pid}, peer)


def measure_beside_misses(box, options):
    """Each miss is compiled at level 2, so the workers are always busy."""
    compile_text(box, (ROOT / "examples" / "train_step.hlo").read_bytes())
    print("\nOne client's hits, alone and beside 256 clients that only miss")
    alone = report(box, "alone", options.seconds, 1, ["daemon", "module"])
    flood = [str(options.seconds + 6), "256", "misses", box.write("other", chain(1000))]
    with background(box, HITS, *flood) as misses:
        time.sleep(3)
        before = counter(box, "compiles")
        report(box, "beside misses", options.seconds, 1, ["daemon", "module"], peer=alone)
        print(counter(box, "compiles") - before, "modules were compiled meanwhile")
        assert misses.wait() == 0


def measure_cold(box, daemon, clients):
    write_constant(box.folder / "large", 50)
    start, compiles = time.perf_counter(), counter(box, "compiles")
    box.run(HITS, 0, clients, "daemon", "large")
    print(
        f"\n{clients} cold clients on a module of 50 MB took {time.perf_counter() - start:.1f} s",
        f"and {counter(box, 'compiles') - compiles} compile.",
        f"The daemon's peak was {megabytes(daemon.pid):.0f} MB, besides the sealed executable.",
    )


def measure_growth(box, daemon, requests):
    print("\nrequests  daemon's MB  descriptors")
    for module in [box.write("small", scaling()), box.write("chain", chain(25_000))]:
        box.run("hloc", "compile", module)
    first = counter(box, "requests")
    while (done := counter(box, "requests") - first) < requests:
        for module in ("small", "chain"):
            box.run(HITS, 2, 64, "daemon", module)
        descriptors = len(os.listdir(f"/proc/{daemon.pid}/fd"))
        done = counter(box, "requests") - first
        print(f"{done:8}{megabytes(daemon.pid, 'VmRSS'):13.1f}{descriptors:13}", flush=True)


def main():
    parts = ["load", "misses", "cold", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", type=Path, help="by default a small and a large one")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--clients", nargs="*", type=int, default=[1, 16, 256, 1024])
    parser.add_argument("--hosts", nargs="*", type=int, default=[16, 256], help="of the pool")
    parser.add_argument("--seconds", type=float, default=3, help="for each row")
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    examples = [(ROOT / "examples" / "train_step.hlo").read_bytes(), chain(25_000)]
    modules = [path.read_bytes() for path in options.modules] or examples
    for module in modules if "load" in options.only else []:
        with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder)) as fleet:
            measure(fleet, module, options)
    others = {
        "misses": lambda box, _: measure_beside_misses(box, options),
        "cold": lambda box, daemon: measure_cold(box, daemon, 1024),
        "growth": lambda box, daemon: measure_growth(box, daemon, 1_000_000),
    }
    for part in filter(others.get, options.only):
        with (
            tempfile.TemporaryDirectory() as folder,
            foreground_daemon(box := Sandbox(Path(folder))) as daemon,
        ):
            others[part](box, daemon)


if __name__ == "__main__":
    main()
