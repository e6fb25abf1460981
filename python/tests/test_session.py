"""What the model is told, by the core that all adapters share."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import playpen
import rig
from playpen import Block


def sh(s, code):
    return s.execute([(code, "sh")])


def newest():
    return rig.ask("runs", "--limit=1")


@pytest.mark.parametrize(
    ("code", "language", "words"),
    [
        ("{}", "json", "unknown language 'json'"),
        ("hello", "", "unknown language ''"),
        ("1", "python3 -c", "unknown language"),
        (" \r\n", "python", "empty"),
        ("print('\ud800')", "python", "not valid UTF-8"),
        *((f"# filename: {n}\n1", "py", "not in the workspace") for n in ("../a", "a/../../a", "", "a/", "a\0")),
        ("# filename: /work/../a\n1", "py", "not in the workspace"),
        (f"# filename: {'a' * 300}\n1", "py", "choose another name"),
    ],
)
def test_a_bad_block_stops_the_batch_and_nothing_is_signed(session, code, language, words):
    before = newest()
    exit_code, output = session().execute([(code, language), ("true", "sh")])
    assert (exit_code, newest()) == (1, before)
    assert words in output


@pytest.mark.parametrize("name", ["--unconfined", "-", "a:b", ".env.py", "node_modules/é x.py", "/work/a.py"])
def test_a_filename_is_only_a_name(session, name):
    answer = session().execute([(f"# filename: {name}\r\nimport os\r\nprint(os.path.abspath(__file__))\r\n", "PY")])
    assert answer == (0, os.path.join("/work", name) + "\n")


def test_long_output_keeps_its_head_and_tail_and_then_names_files(session):
    code = "print('head' + 'é' * 2_000_000 + 'tail')\nfor i in range(60): open(f'{i:050}', 'w')"
    output = session().execute([(code, "python")]).output
    assert 16_000 < len(output.encode()) <= 16_384
    assert output.startswith("headé")
    assert "é\n[playpen: output cut here" in output
    assert f"étail\n[playpen] Files that came back: {0:050}, " in output
    assert output.endswith(" more\n")


def test_output_cannot_reach_the_terminal(session):
    assert sh(session(), r"printf '\033[31mred\033]0;t\007\377\r\n'").output == "red\ufffd]0;t\ufffd\ufffd\n"


def test_a_timeout_keeps_the_output(session):
    exit_code, output = sh(session(timeout=2), "echo before; sleep 300")
    assert exit_code == 124
    assert output.startswith("before\n[playpen] The code was stopped at its time limit")


def test_a_network_error_is_explained(session):
    s = session()
    assert "blocks network access on purpose" in sh(s, "echo 'Network is unreachable' >&2; exit 1").output
    assert sh(s, "echo 'Network is unreachable'") == (0, "Network is unreachable\n")


def test_a_host_that_is_down_is_a_result(host_down, session):
    exit_code, output = sh(session(), "true")
    assert exit_code == 125
    assert "playpen-serve is not running" in output
    assert "tell the user" in output


def test_a_destroyed_workspace_is_explained_once(session, wipe):
    s = session(work_dir="w")
    Path("w/data").write_text("given\n")
    sh(s, "touch ~/package")
    wipe()
    exit_code, output = sh(s, "true")
    assert exit_code == 125
    assert "workspace was destroyed" in output
    assert sh(s, "test ! -e ~/package && cat data") == (0, "given\n")


def test_work_dir_sends_changes_and_receives_outputs(session):
    s = session(work_dir="w")
    Path("w/in").mkdir()
    Path("w/in/a:b").write_text("1")
    assert sh(s, "cp in/a:b out; rm in/a:b") == (0, "[playpen] Files that came back: out\n")
    assert sh(s, "rm out; ls in") == (0, "")
    assert sh(s, "ls") == (0, "in\n")
    assert Path("w/out").read_text() == "1"
    Path("w/in/a:b").write_text("2")
    exit_code, output = sh(s, "cat in/a:b; echo 3 > in/a:b")
    assert (exit_code, output[0], Path("w/in/a:b").read_text()) == (0, "2", "2")
    assert "Not brought back: in/a:b" in output
    assert sh(s, "cat in/a:b") == (0, "3\n")


def test_work_dir_sends_no_link_pipe_or_hidden_file(session):
    s = session(work_dir="w")
    for name in ("outside/secret", "w/.env", "w/.ssh/key", "w/plain"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("x")
    Path("w/file").symlink_to("../outside/secret")
    Path("w/folder").symlink_to("../outside")
    os.mkfifo("w/pipe")
    assert sh(s, "ls -A") == (0, "plain\n")


def test_work_dir_never_reaches_the_hosts_folder(session, fleet, monkeypatch):
    Path("link").symlink_to(fleet / "host")
    with pytest.raises(ValueError, match="PLAYPEN_HOME"):
        session(work_dir="link/keys")
    monkeypatch.setenv("PLAYPEN_HOME", "w/state")
    rig.init()
    Path("w/plain").touch()
    assert sh(session(work_dir="w", local=True), "ls") == (0, "plain\n")


def test_work_dir_has_a_limit(session):
    s = session(work_dir="w")
    with open("w/big", "w") as big:
        big.truncate(17 << 30)
    assert "move some out" in sh(s, "true").output


@pytest.mark.parametrize("verdict", [False, None, "no"])
def test_only_true_approves(session, verdict):
    before, asked = newest(), []
    exit_code, output = sh(session(approve=lambda block: asked.append(block) or verdict), "true")
    assert (exit_code, asked, newest()) == (1, [Block("true", "sh", ".block.sh")], before)
    assert "did not approve" in output


@pytest.mark.anyio
async def test_approve_may_be_async(session):
    async def approve(block):
        return "rm" not in block.code

    s = session(approve=approve)
    exit_code, output = await s.aexecute([("echo fine", "sh"), ("rm f", "sh")])
    assert (exit_code, output[:5]) == (1, "fine\n")
    with pytest.raises(TypeError, match="synchronous"):
        sh(s, "true")


@pytest.mark.anyio
async def test_cancelling_ends_the_wait_for_approval(session):
    cancels = []

    async def approve(block):
        cancels[0]()
        await asyncio.Event().wait()

    assert (await session(approve=approve).aexecute([("true", "sh")], cancels.append)).exit_code == 130


def test_a_mock_needs_no_program(session, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert sh(session(mock=""), "exit 1") == (0, "")
    s = session(mock=lambda block: (2, block.code.upper()))
    assert s.execute([("a", "sh"), ("b", "sh")]) == (2, "A")
    assert s.execute([("a", "json")]).exit_code == 1
    assert os.listdir() == []


def test_closing_cancels_what_runs_and_what_waits(session):
    s = session()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sh, s, "echo session is up; sleep 300")
        rig.eventually(lambda: rig.has_printed("session is up"))
        cancel = threading.Event()
        cancel.set()
        assert s.execute([("true", "sh")], cancel).exit_code == 130
        s.close()
        assert running.result() == (130, "session is up\n[playpen] The run was cancelled.\n")
    assert s.workspace.name not in rig.workspaces()


def test_work_dir_sends_no_credentials(session):
    for name in ("data.csv", "id_ed25519", "keys/Credentials.json", "terraform.tfstate"):
        Path("coding", name).parent.mkdir(parents=True, exist_ok=True)
        Path("coding", name).write_text("x")
    s = session(work_dir="coding")
    sent, _, note = sh(s, "ls").output.partition("[playpen] ")
    assert sent == "data.csv\n"
    assert all(name in note for name in ("id_ed25519", "keys/Credentials.json", "terraform.tfstate"))
    assert sh(s, "ls").output == "data.csv\n"


def test_no_mark_that_reorders_or_breaks_a_line_reaches_a_terminal(session):
    marks = "\u061c\u200e\u200f\u2028\u2029\u202a\u202e\u2066\u2069\x85"
    assert session().execute([(f"print({marks!r})", "python")]).output == "\ufffd" * len(marks) + "\n"


def test_dropped_outputs_are_no_success(session):
    code = "truncate -s 5G big; echo >small"
    answer = sh(session(), code)
    assert answer.exit_code == 125
    assert "not all outputs came back" in answer.output
    result = playpen.run(code=code, language="sh")
    assert (result.ok, result.dropped, [o.path for o in result.outputs]) == (False, True, ["small"])


@pytest.mark.parametrize("code", ["1", " ", "# filename: /work/a/../b.py\r\n1", "# filename: ../a\n1"])
@pytest.mark.parametrize("language", ["PY", "python3", "shell", " sh ", "json"])
def test_a_mock_is_given_the_block_that_the_program_would_run(session, code, language):
    asked = {"mock": [], "real": []}
    mocked = session(approve=asked["mock"].append, mock="").execute([(code, language)])
    real = session(approve=asked["real"].append).execute([(code, language)])
    assert (asked["mock"], mocked.exit_code) == (asked["real"], real.exit_code)
    assert mocked == real or not asked["real"]
