"""Runs the commands of docs/daemon.md, as they stand there."""

import json
import os
import re
from pathlib import Path

import pytest

from daemon_tools import foreground_daemon
from service_tools import ROOT, tool

MANUAL = (ROOT / "docs" / "daemon.md").read_text()


def block_under(heading, language):
    return re.search(rf"## {heading}\n.*?```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.mark.parametrize(
    "client, words",
    [("curl", ["ok\n", "hlod_compiles_total 1"]), ("grpcurl", ["hlod.v1.Daemon", '"SERVING"'])],
)
def test_a_recipe_compiles_a_module(sandbox, client, words):
    folders = [str(Path(tool(name)).parent) for name in (client, "jq")]
    sandbox.env["PATH"] = os.pathsep.join([*folders, os.environ["PATH"]])
    del sandbox.env["HLOD_VERIFY"]  # The recipes do not ask for that.
    (sandbox.folder / "examples").symlink_to(ROOT / "examples")
    with foreground_daemon(sandbox):
        script = block_under(f"With {client}", "sh")
        output = sandbox.run("/bin/bash", "-euo", "pipefail", "-c", script).stdout
        again = sandbox.json("hloc", "compile", "examples/predict.hlo", "-o", "again.hlox")
    assert all(word in output for word in words), output
    assert again["cache"] == "hit"
    assert (
        len({(sandbox.folder / name).read_bytes() for name in ("predict.hlox", "again.hlox")}) == 1
    )


def test_the_sample_config_is_valid_and_every_flag_is_described(sandbox):
    config = json.loads(block_under("The config file", "json"))
    sandbox.run("hlod", "--check", "--config", sandbox.write("hlod.json", json.dumps(config)))
    settings = sandbox.run("hlod", "--help").stdout.partition("Settings:")[2]
    keys = {flag.replace("-", "_") for flag in re.findall(r"--([a-z-]+)", settings)}
    assert keys | {"targets", "version"} <= set(re.findall(r"`(\w+)`(?:,| \|)", MANUAL))
