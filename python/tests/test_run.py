"""playpen.run and playpen.Workspace."""

import asyncio
import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import playpen
import rig
from playpen import _child


def test_a_script_gets_its_input_and_returns_its_files():
    Path("-in.txt").write_text("file")
    Path("-a.py").write_text(
        "import os, sys\n"
        "print(sys.argv[1:], input(), os.environ['K'], open('d/x').read())\n"
        "open('out.bin', 'wb').write(b'\\xff')\n"
        "sys.stderr.buffer.write(b'\\xff')\n"
        "sys.exit(3)"
    )
    r = playpen.run("-a.py", "--unconfined", files=["-in.txt:d/x"], stdin="typed", env={"K": "a=b"}, on="laptop")
    assert (r.state, r.exit_code, r.ok, r.machine) == ("failed", 3, False, "laptop")
    assert (r.stdout, r.stderr) == ("['--unconfined'] typed a=b file\n", "\ufffd")
    assert r.outputs == (playpen.Output("out.bin", 1, hashlib.sha256(b"\xff").hexdigest()),)
    assert (r.out_dir / "out.bin").read_bytes() == b"\xff"


def test_an_output_that_cannot_land_is_not_ok():
    Path("f").write_text("mine")
    r = playpen.run(code="echo theirs > f", language="sh", out=".")
    assert (r.exit_code, r.ok, r.outputs, r.skipped[0].path, Path("f").read_text()) == (0, False, (), "f", "mine")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ({}, TypeError, "either the path"),
        ({"script": "a.py", "code": "1"}, TypeError, "not both"),
        ({"script": "nope.py"}, playpen.Refused, "does not exist"),
        ({"code": "1", "unconfined": True}, TypeError, "unknown option 'unconfined'"),
        ({"code": "1", "on": "--local"}, playpen.Refused, 'no machine named "--local"'),
        ({"code": "1", "on": "laptop", "local": True}, ValueError, "do not go together"),
        ({"code": "1", "timeout": 0}, ValueError, "more than 0"),
        ({"code": "1", "timeout": "2m"}, ValueError, "number of seconds"),
        ({"code": "1", "timeout": float("nan")}, ValueError, "number of seconds"),
        ({"code": "1", "allow": "a.test"}, TypeError, "takes a list"),
        ({"code": "1", "files": "a.csv"}, TypeError, "takes a list"),
        ({"code": "1", "memory": "lots"}, playpen.Refused, "^memory=: .* is not a size"),
        ({"code": "1", "on": ""}, playpen.Refused, "on= is empty"),
        ({"code": "1", "env": {"K": "\udcff"}}, playpen.Refused, "not UTF-8"),
        ({"code": "1", "language": "json"}, ValueError, "unknown language"),
    ],
)
def test_mistakes(call, error, words):
    with pytest.raises(error, match=words):
        playpen.run(**call)


def test_a_host_that_is_down_refuses(host_down):
    with pytest.raises(playpen.Refused, match=r"playpen-serve is not running.*pass local=True"):
        playpen.run(code="1")


def test_a_missing_program_says_how_to_get_it(monkeypatch, session):
    monkeypatch.setenv("PATH", "")
    for use in (lambda: playpen.run(code="1"), session):
        with pytest.raises(playpen.NotInstalled, match="make build"):
            use()


@pytest.mark.parametrize(
    ("program", "words"),
    [("echo hello", "not a report"), ("exec cat /dev/zero", "too long"), ("trap '' TERM; exec sleep 300", "gave up")],
)
def test_a_program_that_misbehaves_is_stopped(monkeypatch, program, words):
    Path("other").write_text(f"#!/bin/sh\n{program}\n")
    Path("other").chmod(0o755)
    monkeypatch.setenv("PLAYPEN_BIN", "./other")
    monkeypatch.setattr(_child, "MAX_REPLY", 1000)
    monkeypatch.setattr(_child, "STOP_TIMEOUT", 0.1)
    with pytest.raises(playpen.Error, match=words):
        playpen.run(code="1", timeout=0.5, patience=0 if words == "gave up" else 60)


@pytest.mark.anyio
async def test_cancelling_the_task_kills_the_job():
    task = asyncio.create_task(playpen.arun(code="echo task is up; sleep 300", language="sh"))
    await asyncio.to_thread(rig.eventually, lambda: rig.has_printed("task is up"))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert rig.ask("show", "last")["state"] == "cancelled"


def test_ctrl_c_kills_the_job():
    # A shell starts background jobs with SIGINT ignored, and Python would keep it so.
    program = (
        "import playpen, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "playpen.run(code='echo child is up; sleep 300', language='sh')"
    )
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, start_new_session=True) as child:
        rig.eventually(lambda: rig.has_printed("child is up"))
        os.killpg(child.pid, signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=rig.PATIENCE)[1]
    assert rig.ask("show", "last")["state"] == "cancelled"


@pytest.mark.anyio
async def test_a_temporary_workspace_lasts_until_it_is_closed():
    async with playpen.Workspace(env={"K": "default"}) as w:
        assert (await w.arun(code="echo $K > f", language="sh")).ok
        r = w.run(code="cat f; echo $K", language="sh", env={"K": "own"})
        assert (r.stdout, r.outputs) == ("default\nown\n", ())
        assert w.name in rig.workspaces()
    assert w.name not in rig.workspaces()


def test_a_workspace_that_the_operator_removed_is_gone():
    with playpen.Workspace() as w:
        w.run(code="1", out=None, stdin=None, files=None)
        rig.ask("workspaces", "remove", w.name)
        with pytest.raises(playpen.WorkspaceGone, match="removed"):
            w.run(code="1")
        with pytest.raises(playpen.Error):
            w.run(code="")


def test_a_named_workspace_lasts_and_is_never_silently_empty(wipe):
    with playpen.Workspace("named") as w:
        w.run(code="touch f", language="sh")
    assert playpen.Workspace("named").run(code="test -e f", language="sh").ok
    wipe()
    for _ in range(2):
        with pytest.raises(playpen.WorkspaceGone, match="wiped"):
            w.run(code="1")
    w.remove()
    assert w.run(code="test ! -e f", language="sh").ok
    w.remove()
    w.remove()


def test_exit_removes_a_workspace_but_a_forked_child_does_not():
    program = """
import os, sys, playpen
w = playpen.Workspace()
w.run(code="touch f", language="sh")
if os.fork() == 0:
    sys.exit()
os.wait()
print(w.name, w.run(code="test -e f", language="sh").ok)
"""
    name, kept = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert kept == "True"
    assert name not in rig.workspaces()
