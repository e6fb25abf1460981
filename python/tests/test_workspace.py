"""The methods of a live Workspace."""

import asyncio
import errno
import math
import threading
import urllib.request
from pathlib import Path

import pytest

import playpen
import rig


@pytest.fixture(scope="module")
def box(fleet):
    with playpen.Workspace(on="laptop", live=True, env={"FROM_START": "1"}) as workspace:
        yield workspace


def test_a_string_goes_to_bash_and_a_list_is_the_commands_own_words(box):
    assert box.exec("[[ -n $FROM_START ]] && echo $((6 * 7)); exit 3").stdout == "42\n"
    assert box.exec("exit 3").exit_code == 3
    assert box.exec(["echo", "$HOME *"]).stdout == "$HOME *\n"
    assert box.exec(["no-such-program"]).exit_code == 127
    result = box.exec("pwd; echo $A; cat", cwd="/tmp", env={"A": "é"}, stdin=b"in")
    assert result.stdout == "/tmp\né\nin"
    assert box.exec("echo 1; echo 2 >&2; echo 3", merge=True).stdout == "1\n2\n3\n"
    timed_out = box.exec("echo so far; sleep 600", timeout=0.5)
    assert (timed_out.exit_code, timed_out.stdout) == (124, "so far\n")
    assert box.exec("true", timeout=math.inf).ok
    assert not Path("playpen-out").exists()


def test_mistakes_are_named(box):
    with pytest.raises(TypeError, match="'workdir'"):
        box.exec("true", workdir="/tmp")
    with pytest.raises(ValueError, match="empty"):
        box.exec([])
    with pytest.raises(ValueError, match="timeout"):
        box.exec("true", timeout=-1)
    with pytest.raises(playpen.Error, match="source="):
        box.diff()
    with playpen.Workspace(on="laptop") as plain:
        plain.run(code="open('f', 'w').write('kept')")
        assert plain.read("f") == b"kept"
        with pytest.raises(playpen.Refused, match="live=True"):
            plain.exec("true")


def test_output_streams_while_the_command_runs(box):
    chunks = []

    def hear(chunk):
        chunks.append(chunk)
        if chunk == "first\n":
            box.write("/tmp/go", "")

    script = (
        r"echo first; until [ -e /tmp/go ]; do sleep 0.02; done; printf '\303'; sleep 0.1; printf '\251'; echo e >&2"
    )
    assert box.exec(script, on_output=hear, timeout=60).ok
    assert "".join(c for c in chunks if c.stream == "stdout") == "first\né"
    assert b"".join(c.data for c in chunks if c.stream == "stderr") == b"e\n"


def test_a_callback_that_raises_kills_the_command(box):
    with pytest.raises(ZeroDivisionError):
        box.exec("echo x; exec sleep 777", on_output=lambda _: 1 / 0)
    assert "777" not in box.exec("cat /proc/[0-9]*/cmdline").stdout


def test_cells_keep_their_variables(box):
    assert box.cell("x = 21").value is None
    assert box.cell("x * 2").value == "42"
    made = box.cell("open('made.txt', 'w').write('!');")
    assert (made.out_dir / "made.txt").read_text() == "!"
    assert "NameError" in box.cell("x", fresh=True).stderr


def test_files(box):
    box.write("d é/notes.txt", "text")
    box.write("d é/empty", b"")
    box.write("/tmp/raw", bytes(range(256)))
    assert (box.read("d é/notes.txt"), box.read("d é/empty")) == (b"text", b"")
    assert box.read("/tmp/raw") == bytes(range(256))
    box.exec("cd 'd é'; chmod +x notes.txt; ln -s notes.txt link; mkdir sub; mkfifo pipe; echo >closed; chmod 0 closed")
    box.write("d é/link", "new")
    assert box.list("d é") == ["closed", "empty", "link", "notes.txt", "pipe", "sub"]
    link = box.stat("d é/link")
    assert (link.is_link, link.is_dir, link.size, link.mode) == (True, False, 3, 0o755)
    assert [entry.name for entry in box.list("d é") if entry.is_dir] == ["sub"]
    for error, use in [
        (FileNotFoundError, lambda: box.read("missing")),
        (FileNotFoundError, lambda: box.list("missing")),
        (FileNotFoundError, lambda: box.delete("missing")),
        (FileNotFoundError, lambda: box.download("missing", "here")),
        (FileNotFoundError, lambda: box.upload("missing")),
        (IsADirectoryError, lambda: box.read("d é")),
        (IsADirectoryError, lambda: box.write("d é", "")),
        (NotADirectoryError, lambda: box.list("d é/empty")),
        (PermissionError, lambda: box.read("d é/closed")),
        (PermissionError, lambda: box.write("d é/closed", "")),
        (OSError, lambda: box.read("d é/pipe")),
        (OSError, lambda: box.write("d é/pipe", "")),
        (OSError, lambda: box.write("/usr/x", "")),
        (OSError, lambda: box.delete("/work")),
    ]:
        with pytest.raises(error):
            use()
    with pytest.raises(OSError, match="busy"):
        box.delete("/tmp")
    assert box.stat("/tmp/raw").size == 256
    box.exec("truncate -s 65M large")
    with pytest.raises(OSError, match="large") as too_large:
        box.read("large")
    assert too_large.value.errno == errno.EFBIG
    box.download("d é/notes.txt", "copy")
    box.upload("copy", "d é/sub")
    box.delete("d é/link")
    assert box.read("d é/sub/copy") == box.read("d é/notes.txt") == b"new"
    box.delete("d é")
    box.mkdir("a/b")
    assert "d é" not in box.list()
    assert box.stat("a/b").is_dir


def test_a_detached_server_is_reached_through_a_port(box):
    box.write("site/page", "hello")
    server = box.exec("python3 -u -m http.server -b 127.0.0.1 8000", cwd="site", detach=True)
    rig.eventually(lambda: "Serving" in server.poll().stdout)
    with box.forward(8000) as address:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(f"http://{address}/page", timeout=rig.PATIENCE).read() == b"hello"
    assert server.poll().exit_code is None
    server.cancel()
    assert server.poll().exit_code == 130


def test_changes_come_back():
    Path("shop").mkdir()
    Path("shop/a.py").write_text("1\n")
    with playpen.Workspace(on="laptop", source="shop") as box:
        box.exec("echo 2 >a.py; echo new >b.py")
        assert "-1\n+2\n" in box.diff()
        box.exec("echo unseen >c.py")
        assert box.apply("b.py") == ["b.py"]
        Path("shop/a.py").write_text("mine\n")
        with pytest.raises(playpen.Conflict, match=r"a\.py"):
            box.apply()
        with pytest.raises(playpen.Conflict, match=r"a\.py"):
            box.start()
        box.stop()
        assert "+2" in playpen.Workspace(box.name, on="laptop", source="shop").diff()
        assert box.read("a.py") == b"2\n"
        Path("shop/a.py").write_text("1\n")
        assert box.apply("a.py") == ["a.py"]
    assert {p.name: p.read_text() for p in Path("shop").iterdir()} == {"a.py": "2\n", "b.py": "new\n"}


def test_a_workspace_that_is_removed_is_never_made_again():
    with playpen.Workspace(on="laptop", live=True) as box:
        attached = playpen.Workspace(box.name)
        remove = threading.Thread(target=rig.playpen_cli, args=("workspaces", "remove", box.name))
        with pytest.raises(playpen.WorkspaceGone):
            attached.exec("echo up; sleep 600", on_output=lambda _: remove.start())
        remove.join()
        for use in (lambda: box.exec("true"), lambda: box.write("f", ""), box.start, box.stop, attached.list):
            with pytest.raises(playpen.WorkspaceGone):
                use()
        assert box.name not in rig.workspaces()


def test_a_start_that_fails_leaves_nothing():
    before = rig.workspaces()
    Path("file").touch()
    with pytest.raises(playpen.Error, match="no folder"), playpen.Workspace(on="laptop", source="file"):
        pass
    assert rig.workspaces() == before


@pytest.mark.anyio
async def test_each_method_has_an_async_form():
    names = {name for name in dir(playpen.Workspace) if not name.startswith("_")}
    assert all("a" + name in names or name[1:] in names for name in names)
    Path("shop").mkdir()
    heard, started = [], asyncio.Event()

    async def hear(chunk):
        heard.append(chunk)
        started.set()

    async with playpen.Workspace(on="laptop", source="shop") as box:
        await asyncio.gather(*(box.awrite(f"f{i}", "x\n") for i in range(4)))
        assert await box.alist() == ["f0", "f1", "f2", "f3"]
        assert (await box.acell("6 * 7")).value == "42"
        waiting = asyncio.create_task(box.aexec("echo up; exec sleep 778", on_output=hear))
        await started.wait()
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting
        assert heard == ["up\n"]
        assert "778" not in (await box.aexec("cat /proc/[0-9]*/cmdline")).stdout
        async with box.aforward(8000) as address:
            assert address.startswith("127.0.0.1:")
        assert "+++ b/f3" in await box.adiff()
        await box.aapply()
        await box.astop()
        assert await box.aread("f3") == Path("shop/f3").read_bytes()
