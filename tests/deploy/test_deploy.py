"""The files of deploy/, each before the real program that would read it."""

import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
sys.path[:0] = [str(ROOT / "tests" / "e2e"), str(ROOT / "tests" / "e2e" / "tools")]

from fleet_tools import LOOPBACK, Fleet, fetch, make_certificates  # noqa: E402
from remote_servers import free_port, program, serving  # noqa: E402
from remote_tools import Machine  # noqa: E402


def run(name, *args, **options):
    command = [program(name), *map(str, args)]
    defaults = {"env": {}, "text": True, "capture_output": True, "timeout": 120}
    done = subprocess.run(command, check=False, **defaults | options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_haproxy_takes_its_config_without_a_warning(tmp_path):
    env = {"HLOD_TLS": str(make_certificates(tmp_path) / "pool")}
    config = (DEPLOY / "pool" / "haproxy.cfg").read_text()
    # Even a check would greet the machine's name servers.
    config = config.replace("parse-resolv-conf", f"nameserver none {LOOPBACK}:{free_port()}")
    (tmp_path / "haproxy.cfg").write_text(config)
    run("haproxy", "-c", "-dW", "-f", tmp_path / "haproxy.cfg", env=env)


def test_the_alerts_fire_and_read_metrics_that_exist(tmp_path):
    alerts = DEPLOY / "prometheus" / "alerts.yaml"
    run("promtool", "check", "rules", "--lint-fatal", alerts)
    run("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yaml"))

    monitor = free_port()
    with Fleet(tmp_path) as fleet:
        remote = f"file://{tmp_path}/remote"
        fleet.host(fleet.member().port, monitor=f"{LOOPBACK}:{monitor}", remote_cache=remote)
        metrics = fetch(monitor, "/metrics")
    run("promtool", "check", "metrics", input=metrics)
    assert set(re.findall(r"hlod_\w+", alerts.read_text())) <= set(metrics.split())


def test_the_scripts_pass_shellcheck():
    debian = [DEPLOY / "debian" / name for name in ("postinst", "prerm", "postrm")]
    run("shellcheck", *DEPLOY.glob("slurm/*"), DEPLOY / "pool" / "make-certificates", *debian)


def test_a_job_after_the_slurm_precompile_compiles_nothing(tmp_path):
    """There is no Slurm: bash runs the scripts, and env stands in for srun."""
    nodes = [Machine(tmp_path / name, f"file://{tmp_path}/shared", {}) for name in "ab"]
    (tmp_path / "srun").symlink_to(program("env"))
    for node in nodes:
        node.env["PATH"] = f"{tmp_path}:{node.bin}:{node.env['PATH']}"
    job = ["/bin/bash", DEPLOY / "slurm" / "train.sbatch", "hloc", "compile", "--json"]
    try:
        nodes[0].run("/bin/bash", DEPLOY / "slurm" / "precompile.sbatch", ROOT / "examples")
        assert '"remote"' in nodes[1].run(*job, ROOT / "examples" / "predict.hlo").stdout
        nodes[1].run(*job, ROOT / "examples" / "predict.hlo", "-O1", code=1)
    finally:
        nodes[1].run("hloc", "stop", code=None)


@pytest.fixture
def kubectl(tmp_path):
    """Talks to a real API server, which has no nodes and so runs nothing."""
    store, peers, api = (f"{LOOPBACK}:{free_port()}" for _ in range(3))
    tls = make_certificates(tmp_path / "tls") / "pool"
    (tmp_path / "tokens").write_text("token,tester,1,system:masters\n")
    etcd = [
        program("etcd"),
        f"--listen-client-urls=http://{store}",
        f"--advertise-client-urls=http://{store}",
        f"--listen-peer-urls=http://{peers}",
    ]
    server = [
        program("kube-apiserver"),
        f"--etcd-servers=http://{store}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        f"--secure-port={api.partition(':')[2]}",
        "--endpoint-reconciler-type=none",
        f"--tls-cert-file={tls}/tls.crt",
        f"--tls-private-key-file={tls}/tls.key",
        f"--token-auth-file={tmp_path}/tokens",
        f"--service-account-key-file={tls}/tls.crt",
        f"--service-account-signing-key-file={tls}/tls.key",
        "--service-account-issuer=tester",
    ]
    login = [f"--server=https://{api}", "--token=token", f"--certificate-authority={tls}/ca.crt"]
    options = {"env": {"HOME": str(tmp_path)}, "cwd": tmp_path}

    def is_ready():
        time.sleep(0.5)
        command = [program("kubectl"), *login, "get", "--raw=/readyz"]
        subprocess.run(command, check=True, capture_output=True, **options)

    with contextlib.ExitStack() as stack:
        for name, command, check in [("etcd", etcd, lambda: None), ("api", server, is_ready)]:
            (tmp_path / name).mkdir()
            stack.enter_context(serving(tmp_path / name, command, {}, check))
        yield lambda *args: run("kubectl", *login, *args, **options)


def test_a_kubernetes_api_server_takes_the_manifests(kubectl):
    kubectl("create", "namespace", "hlod")
    kubectl("label", "namespace", "hlod", "pod-security.kubernetes.io/warn=restricted")
    applied = kubectl("apply", "--validate=strict", "--kustomize", DEPLOY)
    for kind in ("statefulset", "deployment", "daemonset", "horizontalpodautoscaler"):
        assert re.search(rf"^{kind}\S* created", applied.stdout, re.MULTILINE)
    # Only the daemon on each node needs more than the strictest standard allows.
    [warning] = applied.stderr.splitlines()
    assert "hostNetwork" in warning
