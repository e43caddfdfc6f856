"""The daemon's settings: flags, the environment and the config file."""

import json

import pytest

from daemon_tools import NOBODY, compile_text, scaling, status

TRN1 = {"command": ["cc", "{input}"], "version_command": ["cc", "-V"], "allowed_flags": ["--x"]}
EVERYTHING = {
    "version": 1,
    "endpoint": "@unused",
    "cache_dir": "here",
    "cache_size": "1.5 GiB",
    "remote_cache": "http://me:secret@127.0.0.1:1/",
    "workers": 3,
    "worker_memory": 1 << 33,
    "queue_limit": "7",
    "group": "root",
    "users": ["root", NOBODY],
    "drain_seconds": 0.5,
    "idle_exit": 0,
    "log_level": "WARNING",
    "targets": {"trn1": TRN1},
}


def check(sandbox, contents, *flags, code=0, **variables):
    text = json.dumps(contents) if isinstance(contents, dict) else contents
    file = sandbox.write("hlod.json", text)
    done = sandbox.run("hlod", "--check", "--config", file, *flags, code=code, env=variables)
    assert "secret" not in done.stdout + done.stderr
    return done.stdout + done.stderr


def test_every_key_is_read_from_a_file_as_windows_saves_it(sandbox):
    text = "\ufeff// Ours\r\n" + json.dumps(EVERYTHING, indent=2).replace("\n", "\r\n\r\n")
    assert f"3 workers at @unused, with the cache in {sandbox.folder}/here" in check(sandbox, text)
    assert not (sandbox.folder / "here").exists()


def test_flags_beat_the_environment_which_beats_the_file(sandbox):
    assert "@variable" in check(sandbox, EVERYTHING, HLOD_ENDPOINT="@variable")
    assert "@flag" in check(sandbox, EVERYTHING, "--endpoint=@flag", HLOD_ENDPOINT="@variable")
    assert "HLOD_CACHE_SIZE: 'big'" in check(sandbox, {}, code=2, HLOD_CACHE_SIZE="big")
    assert '"workers"' in check(sandbox, {"workers": 0}, "--workers=2", code=2)


@pytest.mark.parametrize(
    "contents, words",
    [
        ({"wokers": 2}, '"wokers": there is no such key; did you mean "workers"?'),
        ({"cacheDir": "x"}, 'did you mean "cache_dir"?'),
        ({"colour": 1}, "the keys are version, targets, endpoint"),
        ({"workers": 2.5}, "\"workers\": '2.5' is not a whole number"),
        ({"workers": True}, '"workers": expected a string or a number, found boolean'),
        ({"cache_dir": 3}, '"cache_dir": expected a string'),
        ({"cache_size": "10Q"}, "\"cache_size\": '10Q' is not a size"),
        ({"cache_size": -1}, "is not a size"),
        ({"worker_memory": 8}, "give a unit"),
        ({"drain_seconds": "nan"}, '"drain_seconds"'),
        ({"group": "no-such-group"}, '"group": there is no group'),
        ({"users": ["root", None]}, '"users[1]": expected'),
        ({"version": 2, "novelty": 1}, '"version": this hlod reads only version 1'),
        ({"targets": {"trn1": TRN1 | {"comand": []}}}, '"targets.trn1.comand": there is no'),
        ({"targets": {"trn1": TRN1 | {"command": "cc"}}}, '"targets.trn1.command": expected an'),
        ({"targets": {"trn1": {"command": ["cc"]}}}, '"version_command" is missing'),
        ({"targets": {"cpu": TRN1}}, '"targets.cpu"'),
        ('{"targets": {"a": {"command": 1, "command": 2}}}', '"targets.a.command": it is given'),
        ('{\n"remote_cache": "http://me:secret@host\n}', "line 3"),
        ("[]", "must hold a JSON object"),
        ("", "not valid JSON"),
        ("{}".encode("utf-16"), "UTF-8"),
        pytest.param(" " * (2 << 20), "1 MiB", id="large"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(sandbox, contents, words):
    message = check(sandbox, contents, code=2)
    assert message.startswith(f"hlod: {sandbox.folder}/hlod.json: ")
    assert words in message


def test_a_daemon_started_on_demand_reads_hlod_config(sandbox):
    sandbox.env["HLOD_CONFIG"] = str(sandbox.write("hlod.json", '{"workers": 0}'))
    module = sandbox.write("m.hlo", scaling())
    assert 'hlod.json: "workers"' in sandbox.run("hloc", "compile", module, code=3).stderr
    sandbox.write("hlod.json", '{"workers": 1}')
    compile_text(sandbox, scaling())
    assert len(status(sandbox)["workers"]) == 1
