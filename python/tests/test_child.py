"""The one `playpen` child, under threads, forks and its own death."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import playpen
import rig
from playpen import _child


def test_threads_share_one_child_and_get_their_own_answers():
    playpen.run(code="1")
    child = _child._current
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda n: playpen.run(code=f"echo {n}", language="sh").stdout, range(16)))
    assert outputs == [f"{n}\n" for n in range(16)]
    assert _child._current is child


def test_outputs_land_where_python_now_is(monkeypatch):
    playpen.run(code="1")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    playpen.run(code="echo here > f", language="sh")
    assert Path("playpen-out/last/f").read_text() == "here\n"


def test_a_child_that_dies_has_its_job_stopped_and_is_replaced():
    with ThreadPoolExecutor() as pool:
        running = pool.submit(playpen.run, code="echo doomed is up; sleep 300", language="sh")
        rig.eventually(lambda: rig.has_printed("doomed is up"))
        _child._current.process.kill()
        with pytest.raises(playpen.Error, match="status -9"):
            running.result()
    rig.eventually(lambda: rig.ask("show", "last")["state"] == "cancelled")
    assert playpen.run(code="print(1)").stdout == "1\n"


def test_a_session_outlives_the_child(session):
    s = session(work_dir="w")
    Path("w/data").write_text("given\n")
    s.execute([("echo edited > data", "sh")])
    child = _child._current
    child.process.kill()
    rig.eventually(lambda: not child.alive)
    assert s.execute([("cat data", "sh")]) == (0, "edited\n")


def test_a_child_is_replaced_for_another_host_and_then_ends(monkeypatch):
    playpen.run(code="1")
    child = _child._current
    monkeypatch.setenv("PLAYPEN_HOME", "other")
    with pytest.raises(playpen.Refused, match=r"/other is not set up"):
        playpen.run(code="1")
    rig.eventually(lambda: not child.alive)
    assert child.process.returncode is not None


def test_a_killed_python_has_its_job_stopped_though_a_fork_lives_on():
    program = """
import os, sys, playpen
playpen.run(code="1")
if os.fork() == 0:
    print(playpen.run(code="print('from the fork')").stdout, end="", flush=True)
    sys.stdin.read()
    os._exit(0)
open("go").read()
playpen.run(code="echo parent is up; sleep 300", language="sh")
"""
    os.mkfifo("go")
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"from the fork\n"
        Path("go").write_text("")
        rig.eventually(lambda: rig.has_printed("parent is up"))
        parent.send_signal(signal.SIGKILL)
        rig.eventually(lambda: rig.ask("show", "last")["state"] == "cancelled")
