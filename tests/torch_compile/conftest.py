"""Each test compiles through the session's daemon, and starts with nothing traced."""

import os

import pytest
import torch

pytest_plugins = ["e2e.conftest"]
pytest.register_assert_rewrite("against_eager")


@pytest.fixture(autouse=True)
def fresh_start(shared_sandbox, monkeypatch):
    for name in [name for name in os.environ if name.startswith("HLOD_")]:
        monkeypatch.delenv(name)
    for name, value in shared_sandbox.settings.items():
        monkeypatch.setenv(name, value)
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def compiles(monkeypatch):
    """The text of each module that this process has asked the daemon for."""
    import hlod

    modules, compile_ = [], hlod.compile

    def record(module, *args, **kwargs):
        modules.append(module)
        return compile_(module, *args, **kwargs)

    monkeypatch.setattr(hlod, "compile", record)
    return modules
