"""What a live workspace adds for the adapters that are given blocks, and what they do without one."""

import subprocess
import sys
import zipfile

import pytest

import playpen
import rig
from playpen._session import Session


def sh(s, code):
    return s.execute([(code, "sh")])


def py(s, code):
    return s.execute([(code, "python")])


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    """One interpreter for many scripts, so that each meets what the others have left."""
    s = Session(stateful=True, work_dir=tmp_path_factory.mktemp("notebook"))
    yield s
    s.close()


def test_processes_and_tmp_last_but_variables_only_if_asked(session):
    s = session()
    assert sh(s, "sleep 300 >/dev/null & echo $! >/tmp/pid") == (0, "")
    assert sh(s, "kill $(cat /tmp/pid)") == (0, "")
    assert s.execute([("x = 21", "python"), ("print('x' in dir())", "python")]) == (0, "False\n")
    assert session(stateful=True).execute([("x = 21", "py"), ("print(1, end=''); x * 2", "py")]) == (0, "1\n42\n")


UNITTEST = (
    "import unittest\nclass {0}(unittest.TestCase):\n    def test(self): assert {1}\n"
    "try: unittest.main()\nexcept SystemExit as e: open('/tmp/status', 'w').write(str(int(e.code)))"
)
POOL = """import multiprocessing as mp
def square(n): return n * n
if __name__ == '__main__':
    mp.set_start_method({!r})
    with mp.Pool(1) as pool: print(pool.map(square, [3]))
"""
LATE = "import time\ndef late(): time.sleep(0.2); print('late')\n"


@pytest.mark.parametrize(
    ("before", "script", "answer"),
    [
        ("1", "import sys\nif __name__ == '__main__': sys.exit(print('main'))", (0, "main\n")),
        ("1", "exit(3)", (3, "")),
        (
            "import sys; sys.argv += ['--junk']",
            "import argparse\np = argparse.ArgumentParser(); p.add_argument('-n', default=2); print(p.parse_args().n)",
            (0, "2\n"),
        ),
        (
            "open('beside', 'w').write('found')",
            "from pathlib import Path\nprint(Path(__file__).with_name('beside').read_text(), open(__file__).read(4))",
            (0, "found from\n"),
        ),
        (UNITTEST.format("Old", 0) + "\n", "print(open('/tmp/status').read())", (0, "1\n")),
        ("# filename: helper.py\nN = 4\nif __name__ == '__main__': N = 5", "import helper; helper.N", (0, "4\n")),
        (
            "# filename: pkg/b.py\nB = 6",
            "# filename: pkg/a.py\nimport b; print(b.B, __file__)",
            (0, "6 /work/pkg/a.py\n"),
        ),
        ("f = open('unclosed', 'w'); f.write('all')", "print(open('unclosed').read())", (0, "all\n")),
        ("import os; os.chdir('/tmp')", "import os; print(os.getcwd())", (0, "/work\n")),
        ("import io, sys; sys.stdout = io.StringIO()", "print('seen')", (0, "seen\n")),
        ("1", LATE + "import threading; threading.Thread(target=late).start()", (0, "late\n")),
        ("1", LATE + "import multiprocessing; multiprocessing.Process(target=late).start()", (0, "late\n")),
        ("1", LATE + "import concurrent.futures as c; t = c.ThreadPoolExecutor(); t.submit(late);", (0, "late\n")),
        ("1", LATE + "import concurrent.futures as c; p = c.ProcessPoolExecutor(1); p.submit(late);", (0, "late\n")),
        ("1", "import multiprocessing; manager = multiprocessing.Manager(); print(manager.list([1]))", (0, "[1]\n")),
        (POOL.format("fork"), POOL.format("spawn"), (0, "[9]\n")),
        ("1", "import atexit; atexit.register(print, 'last'); print('first')", (0, "first\nlast\n")),
        (
            "import logging; logging.basicConfig(level='ERROR')",
            "import logging; logging.basicConfig(level='INFO', format='%(message)s'); logging.info('told')",
            (0, "told\n"),
        ),
        (
            "import asyncio; asyncio.run(asyncio.sleep(0))",
            "import asyncio; print(asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, 7)))",
            (0, "7\n"),
        ),
    ],
)
def test_a_correct_script_still_works_as_a_cell(notebook, before, script, answer):
    assert py(notebook, before).exit_code == 0
    assert py(notebook, script) == answer


def test_unittest_runs_only_the_blocks_own_tests_if_it_has_any(notebook):
    assert "FAILED" in py(notebook, UNITTEST.format("Failing", 0)).output
    assert "Ran 1 test" in py(notebook, UNITTEST.format("Passing", 1)).output
    assert "Failing" in py(notebook, "unittest.main()").output


@pytest.mark.parametrize("stateful", [False, True])
def test_git_and_pytest_see_no_block(session, science, stateful):
    s = session(wheels=science, stateful=stateful)
    sh(s, "git init -q")
    assert py(s, "import os; os.system('git status --short');") == (0, "")
    own_test = "import pytest, sys\ndef test_it(): pass\nif __name__ == '__main__': sys.exit(pytest.main([__file__]))"
    exit_code, output = py(s, own_test)
    assert (exit_code, "1 passed" in output) == (0, True), output
    assert sh(s, "git status --short | grep -v __pycache__; ls /tmp | grep -c playpen-") == (0, "1\n")


@pytest.mark.parametrize("live", [False, True])
def test_a_script_from_stdin_runs_beside_a_folder_called_script(live):
    with playpen.Workspace(live=live) as box:
        box.run(code="mkdir script; echo 'N = 8' >script/m.py", language="sh")
        command = ["playpen", "run", "--workspace", box.name, "-"]
        assert subprocess.check_output(command, input=b"import script.m; print(script.m.N)") == b"8\n"
        assert not live or box.exec("ls -A").stdout == "script\n"


@pytest.mark.parametrize("language", ["python", "sh"])
def test_a_workspace_that_the_user_stopped_is_started_again(session, language):
    s = session(stateful=True, env={"KEPT": "yes"})
    py(s, "x = 1; open('f', 'w').close()")
    rig.playpen_cli("stop", s.workspace.name)
    output = s.execute([("#", language), ("import os; 'x' in dir(), os.listdir() == ['f'], os.environ['KEPT']", "py")])[
        1
    ]
    assert output.startswith("(False, True, 'yes')\n[playpen] The workspace was started again, as the user had stop")


def test_a_python_that_is_killed_leaves_no_process_behind():
    program = """import os, playpen._session
s = playpen._session.Session()
print(s.execute([("sleep 300 &", "sh")]).exit_code, s.workspace.name, flush=True)
os.kill(os.getpid(), 9)"""
    exit_code, name = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True).stdout.split()
    assert exit_code == "0"
    rig.eventually(lambda: [w["live"] for w in rig.ask("workspaces") if w["name"] == name] == [False])
    rig.playpen_cli("workspaces", "remove", name)


def test_a_session_outlasts_a_change_of_the_child(session, monkeypatch):
    s = session(stateful=True)
    py(s, "x = 42")
    old = playpen._child._current.process
    monkeypatch.setenv("TMPDIR", "/tmp/")
    py(s, "pass")
    rig.eventually(lambda: old.poll() is not None)
    assert py(s, "x") == (0, "42\n")


def test_a_package_that_the_user_adds_meanwhile_arrives(session):
    def add(name):
        with zipfile.ZipFile(wheel := f"{name}-1-py3-none-any.whl", "w") as files:
            files.writestr(f"{name}.py", "")
            files.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
            files.writestr(
                f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            files.writestr(f"{name}-1.dist-info/RECORD", "")
        rig.playpen_cli("wheels", "add", "--name=growing", "--for=laptop", f"./{wheel}")

    add("first")
    s = session(wheels="growing", stateful=True)
    assert py(s, "import first, second").exit_code == 1
    add("second")
    exit_code, output = py(s, "import first, second")
    assert (exit_code, "the user has changed its packages" in output) == (0, True), output


def test_when_no_more_can_be_live_blocks_run_as_before_and_it_says_so_once(session):
    for _ in range(16 - sum(w["live"] for w in rig.ask("workspaces"))):
        assert sh(session(), "true") == (0, "")
    s = session(stateful=True)
    exit_code, output = py(s, "x = 1; open('/tmp/f', 'w'); open('/work/f', 'w')")
    assert exit_code == 0
    assert "cannot be live, as laptop has reached its limit of 16 live workspaces" in output
    assert py(s, "import os; print('x' in dir(), os.listdir('/tmp'), os.path.exists('f'))") == (0, "False [] True\n")
    s.close()
    assert s.workspace.name not in rig.workspaces()


def test_a_figure_comes_back_once(session, science):
    s = session(wheels=science, stateful=True)
    draw = "import matplotlib.pyplot as plt; plt.plot([1, 2]); "
    assert py(s, draw + "plt.savefig('a.png'); plt.show()").output.endswith("came back: a.png\n")
    assert py(s, draw + "plt.savefig('a.png'); plt.title('more');").output.endswith("came back: a.png, figure-1.png\n")
    assert py(s, draw + "plt.savefig('/tmp/a.png')").output.endswith("came back: figure-1.png\n")
