"""Files hold users' modules, so all that hlod makes follows the umask."""

import ctypes
import errno
import os
import stat

import numpy as np
import pytest

from cache_tools import IN_A_FILE, noise, request
from daemon_tools import eventually, foreground_daemon, scaling


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_nothing_is_open_to_others_under_a_private_umask(sandbox):
    sandbox.env["HLOD_REMOTE_CACHE"] = f"file://{sandbox.folder}/remote"
    sandbox.write("m.hlo", noise(IN_A_FILE))
    np.savez(sandbox.folder / "in.npz", np.zeros(IN_A_FILE, np.uint64))
    given = set(sandbox.folder.iterdir())

    key = sandbox.json("hloc", "compile", "m.hlo", "-o", "m.hlox", umask=0o077)["key"]
    sandbox.python("import hlod; hlod.load('m.hlox').save('saved.hlox')", umask=0o077)
    for command in (
        "hloc compile m.hlo --dump dump",
        "hloc run m.hlox --inputs in.npz --outputs out.npz",
        "hloc stop",
        "hlocache export bundle",
        "hlocache import bundle --cache-dir new/cache",
        f"hlocache extract {key} -o extracted.hlox --module extracted.pb",
    ):
        sandbox.run(*command.split(), umask=0o077)
    made = set(sandbox.folder.rglob("*")) - given
    assert sandbox.folder / "remote" / key[:2] / f"{key}.v1" in made
    assert [path for path in made if mode_of(path) & 0o077] == []


@pytest.mark.parametrize("command", ["hlocache export", "hloc compile m.hlo -o"])
def test_a_private_file_stays_private_when_it_is_replaced(sandbox, command):
    sandbox.write("m.hlo", scaling())
    output = sandbox.write("output", "")
    output.chmod(0o600)
    sandbox.run(*command.split(), output, umask=0o022)
    assert output.read_bytes()
    assert mode_of(output) == 0o600


def restrict_suid_sgid():
    """What systemd's RestrictSUIDSGID= does to the calls that make a folder or change a mode."""
    allow, fail_with, masked_equal = 0x7FFF0000, 0x00050000, 7

    class Comparison(ctypes.Structure):
        _fields_ = (
            ("argument", ctypes.c_uint),
            ("op", ctypes.c_int),
            ("mask", ctypes.c_uint64),
            ("value", ctypes.c_uint64),
        )

    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(allow))
    places = {b"chmod": 1, b"fchmod": 1, b"fchmodat": 2, b"mkdir": 1, b"mkdirat": 2}
    for name, place in places.items():
        call = seccomp.seccomp_syscall_resolve_name(name)
        test = ctypes.byref(Comparison(place, masked_equal, stat.S_ISGID, stat.S_ISGID))
        assert seccomp.seccomp_rule_add_array(rules, fail_with | errno.EPERM, call, 1, test) == 0
    assert seccomp.seccomp_load(rules) == 0


def test_a_groups_folder_is_shared_under_the_restrictions_of_the_systemd_units(sandbox):
    shared = sandbox.folder / "shared"
    shared.mkdir()
    group = 12345 if os.geteuid() == 0 else os.getegid()
    os.chown(shared, -1, group)
    shared.chmod(0o2775)
    sandbox.env["HLOD_REMOTE_CACHE"] = f"file://{shared}"
    with foreground_daemon(sandbox, "--workers=1", umask=0o077, preexec_fn=restrict_suid_sgid):
        key = request(sandbox, scaling())["key"]
        entry = shared / key[:2] / f"{key}.v1"
        eventually(entry.exists)
    assert (mode_of(entry.parent), mode_of(entry)) == (0o2770, 0o640)
    assert entry.parent.stat().st_gid == entry.stat().st_gid == group
