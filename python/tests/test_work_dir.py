"""A work_dir over several blocks and several conversations."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import dotenv
import pytest

import playpen
from playpen._remote import Remote

BUILD = """mkdir .github; echo ci >.github/ci.yml; echo mine >conftest.py; echo A >A; echo a >a
echo 'echo ran' >tool; echo >scratch; echo >.hidden-scratch"""
LISTING = "find . -type f | LC_ALL=C sort | xargs; ./tool"


def sh(s, code):
    exit_code, output = s.execute([(code, "sh")])
    assert exit_code == 0, output
    return output


@pytest.mark.parametrize("stateful", [False, True])
def test_a_file_is_sent_again_only_when_its_content_has_changed(session, stateful):
    s, table = session(work_dir="w", stateful=stateful), Path("w/table")
    read = [("print(open('table').read(), end='')", "python")]
    table.write_text("6 rows")
    sh(s, "echo cleaned >table")
    table.chmod(0o600)
    table.write_text("6 rows")
    assert s.execute(read) == (0, "cleaned\n")
    table.write_text("7 rows")
    assert s.execute(read) == (0, "7 rows")


def test_a_second_conversation_finds_what_the_first_left(session):
    first = session(work_dir="w")
    sh(first, BUILD)
    sh(first, "chmod +x tool; rm scratch .hidden-scratch")
    first.close()
    on_host = [path for path in Path("w").rglob("*") if path.is_file()]
    assert {"%63onftest.py", "scratch", "tool"} < {path.name for path in on_host}
    assert not any(path.stat().st_mode & 0o111 or "/." in str(path) for path in on_host)
    for _ in range(2):
        assert sh(session(work_dir="w"), LISTING) == "./.github/ci.yml ./A ./a ./conftest.py ./tool\nran\n"
    Path("w/scratch").write_text("now the user's\n")
    Path("w/%63onftest.py").write_text("edited\n")
    assert sh(session(work_dir="w"), "cat scratch conftest.py") == "now the user's\nedited\n"


def test_a_file_of_the_users_that_was_deleted_stays_on_the_host(session):
    first = session(work_dir="w")
    for name in ("deleted", "made-again"):
        Path("w", name).write_text("the user's\n")
    sh(first, "rm deleted made-again")
    sh(first, "echo other >made-again")
    output = sh(session(work_dir="w"), "ls")
    assert output.startswith(
        "made-again\n[playpen] Not sent: 1 file of the user's that an earlier conversation deleted"
    )
    os.utime("w/deleted", (1, 1))
    assert sh(session(work_dir="w"), "cat *") == "the user's\n" * 2


def test_of_the_users_file_and_the_models_escaped_one_the_newer_is_sent(session):
    first, own = session(work_dir="w"), Path("w/conftest.py")
    own.write_text("user\n")
    os.utime(own, (1, 1))
    sh(first, "echo model >conftest.py")
    assert (own.read_text(), sh(session(work_dir="w"), "cat *")) == ("user\n", "model\n")
    os.utime(own, (2e9, 2e9))
    assert sh(session(work_dir="w"), "cat *") == "user\n"


@pytest.mark.parametrize("stateful", [False, True])
def test_a_block_with_a_filename_comes_back(session, stateful):
    s = session(work_dir="w", stateful=stateful)
    Path("w/own.py").write_text("the user's")
    for code in ("# filename: pkg/conftest.py\nN = 1", "# filename: pkg/conftest.py\nN = 2"):
        assert s.execute([(code, "python")]) == (0, "")
        assert Path("w/pkg/%63onftest.py").read_text() == code
    assert "Not brought back: own.py" in s.execute([("# filename: own.py\npass", "python")]).output
    assert Path("w/own.py").read_text() == "the user's"
    sh(s, "# filename: self.sh\necho changed >$0")
    assert Path("w/self.sh").read_text() == "changed\n"
    assert sh(session(work_dir="w"), "tail -1 pkg/conftest.py") == "N = 2"


def test_commands_and_cells_share_a_work_dir_too():
    with closing(Remote("test", work_dir="w")) as first:
        Path("w/given").write_text("1")
        assert first.open().read("given") == b"1"
        assert first.exec("echo edited >given;" + BUILD).exit_code == 0
        assert (Path("w/given").read_text(), Path("w/%63onftest.py").read_text()) == ("1", "mine\n")
        Path("w/new").write_text("2")
        assert first.cell("open('from-cell', 'w').write(open('given').read() + open('new').read())").exit_code == 0
        assert Path("w/from-cell").read_text() == "edited\n2"
        first.exec("chmod +x tool; rm scratch .hidden-scratch given new from-cell")
        assert first.exec(LISTING).stdout == (left := "./.github/ci.yml ./A ./a ./conftest.py ./tool\nran\n")
    with closing(Remote("test", work_dir="w")) as second:
        assert second.exec(LISTING).stdout == left


def test_commands_side_by_side_send_a_file_once():
    with closing(Remote("test", work_dir="w")) as remote, ThreadPoolExecutor(4) as pool:
        Path("w/count").write_text("\n")
        list(pool.map(remote.exec, ["echo >>count"] * 4))
        assert remote.exec("wc -l <count").stdout == "5\n"


def test_attaching_again_undoes_no_edit_but_a_new_workspace_gets_all():
    with closing(Remote("test", name="again", on="laptop", work_dir="w")) as first:
        for name in ("edited", "deleted", "newer"):
            Path("w", name).write_text("given\n")
        first.exec("echo model >edited; rm deleted; echo 1 >made")
        playpen.Workspace("again").write("made", "2\n")
        Path("w/newer").write_text("user\n")
        assert Remote("test", name="again", work_dir="w").exec("cat *").stdout == "model\n2\nuser\n"
    with closing(Remote("test", name="again", on="laptop", work_dir="w")) as new:
        assert new.exec("cat edited made").stdout == "given\n1\n"


def test_what_is_written_or_deleted_without_a_command_lands_too(caplog):
    with closing(Remote("test", work_dir="w", writable_root=True)) as first:
        Path("w/own").write_text("user")
        first.exec("echo v1 >r.md; touch scratch; ln -s /work /link")
        files = first.open()
        for path in ("/work/r.md", "/link/linked", "/tmp/outside", "own"):
            files.write(path, "v2")
        files.delete("scratch")
        on_host = {path.name: path.read_text() for path in Path("w").iterdir()}
        assert on_host == {"r.md": "v2", "linked": "v2", "own": "user", "scratch": ""}
        assert (files.read("own"), "1 output not written" in caplog.text) == (b"v2", True)
    with closing(Remote("test", work_dir="w")) as second:
        assert second.open().list() == ["linked", "own", "r.md"]


def test_files_that_are_written_side_by_side_land_with_their_last_content():
    names = [f"f{i}" for i in range(8)]
    with closing(Remote("test", work_dir="w")) as remote, ThreadPoolExecutor(8) as pool:
        for content in "0123456789":
            list(pool.map(remote.open().write, names, [content] * 8))
            assert [Path("w", name).read_text() for name in names] == [content] * 8


def test_a_blocked_output_is_told_once_and_without_the_hosts_path(session):
    with closing(Remote("test", work_dir="w")) as remote:
        Path("w/own").write_text("user")
        for told in (remote.exec("echo model >own").advice, sh(session(work_dir="w"), "echo model >own")):
            [line] = told.splitlines()
            assert line.startswith("[playpen] Not brought back: own (")


@pytest.mark.parametrize("stateful", [False, True])
def test_a_library_finds_the_files_beside_a_block(session, stateful):
    shutil.copytree(Path(dotenv.__file__).parent, "w/dotenv")
    s = session(work_dir="w", stateful=stateful)
    sh(s, "echo KEY=found >.env")
    code = "import os\nfrom dotenv import load_dotenv\nload_dotenv()\nprint(os.environ['KEY'])"
    assert s.execute([(code, "python")]) == (0, "found\n")
    named = "# filename: a.py\nimport dotenv\nprint(dotenv.find_dotenv())"
    assert s.execute([(named, "python")]) == (0, "/work/.env\n")


def test_a_traceback_shows_a_named_cell_as_it_is_now(session):
    s = session(stateful=True)
    assert s.execute([("# filename: a.py\ndef f(): pass", "python"), ("echo 1/0 >a.py", "sh")]).exit_code == 0
    assert "    1/0\n" in s.execute([("import a", "python")]).output


def test_a_tilde_is_the_users_home(session, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    Path("home/shop").mkdir(parents=True)
    Path("home/shop/a").write_text("sent")
    sh(session(work_dir="~/blocks"), "touch b")
    with closing(Remote("test", work_dir="~/commands", source="~/shop")) as remote:
        remote.exec("cp a b")
        remote.open().download("a", "~/copy")
    playpen.run(code="touch b", language="sh", out="~/out")
    assert sorted(path.parent.name for path in Path("home").glob("*/b")) == ["blocks", "commands", "out"]
    assert (os.listdir(), Path("home/copy").read_text()) == (["home"], "sent")


@pytest.mark.parametrize("stateful", [False, True])
def test_what_a_background_process_writes_between_blocks_lands_with_the_next(session, stateful):
    s = session(work_dir="w", stateful=stateful)
    sh(s, "(while [ ! -e /tmp/go ]; do sleep 0.05; done; sleep 0.5; echo late >late; rm early) >/dev/null 2>&1 &")
    sh(s, "echo early >early; touch /tmp/go")
    time.sleep(1.5)
    assert s.execute([("pass", "python")]) == (0, "[playpen] Files that came back: late\n")
    assert Path("w/late").read_text() == "late\n"
