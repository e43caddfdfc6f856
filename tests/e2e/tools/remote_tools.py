"""Machines for the tests of remote caches and pools, which share nothing else."""

from conftest import Sandbox
from daemon_tools import compile_text, counter, eventually, scaling, status


class Machine(Sandbox):
    """A daemon with an empty cache, and none of the real machine's credentials or proxies."""

    def __init__(self, folder, remote, env):
        folder.mkdir()
        super().__init__(folder)
        for name in list(self.env):
            if name.lower().endswith("_proxy"):
                del self.env[name]
        self.env |= {"HOME": str(folder), "HLOD_REMOTE_CACHE": remote} | env
        self.log_file = folder / "log"

    def compile(self, factor=2):
        """Where the answer came from."""
        return compile_text(self, scaling(factor))["cache"]

    def count(self, name):
        return counter(self, name)

    def remote(self):
        return status(self)["remote"]

    def problem(self):
        return self.remote()["problem"]

    def await_problem(self, text):
        eventually(lambda: text in self.problem())

    def await_uploads(self):
        eventually(lambda: self.remote()["pending_uploads"] == 0)

    def log(self):
        return self.log_file.read_text()

    def all_that_it_shows(self):
        reports = [["status"], ["status", "--json"], ["doctor"]]
        shown = [self.run("hloc", *report, code=None) for report in reports]
        return self.log() + "".join(done.stdout + done.stderr for done in shown)

    def stop(self):
        super().stop()
        assert self.process.wait(timeout=60) == 0


def check_reported(box, problem):
    assert box.compile() == "miss"
    box.await_problem(problem)
    assert problem in box.run("hloc", "status").stdout
    doctor = box.run("hloc", "doctor", code=None)
    assert doctor.returncode != 0
    assert problem in doctor.stdout
    assert problem in box.log()
    assert "SECRET" not in box.all_that_it_shows()
    box.stop()
