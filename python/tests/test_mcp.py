"""`playpen mcp`, driven by the official Python client."""

import asyncio
import base64
import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest

import playpen
import rig
from mcp_client import call, connect, refusal, sh

pytestmark = pytest.mark.anyio
SCRIPT = runpy.run_path(rig.REPO / "examples/agents/script.py")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_session_gets_its_plot_and_leaves_no_workspace(mode):
    before = rig.workspaces()
    async with connect("--on=laptop", "--out=kept", mode=mode) as c:
        tools = {t.name for t in (await c.list_tools()).tools}
        assert tools == {
            *("run_code", "read_output", "list_runs", "reset_workspace"),
            *("read_file", "write_file", "edit_file", "start_command", "read_command", "stop_command"),
        }
        await call(c, "run_code", code=SCRIPT["MODULE"])
        assert "no attribute 'bar'" in await call(c, "run_code", code=SCRIPT["MISTAKE"])
        words, image = (await c.call_tool("run_code", {"code": SCRIPT["CORRECTION"]})).content
        assert words.text.endswith("exit code 0\ndrew 3 bars\n[playpen] Files that came back: plot.png\n")
        assert (await c.call_tool("read_output", {"path": "plot.png"})).content == [image]
        assert re.findall(r"exit code (\d)", await call(c, "list_runs")) == ["0", "1", "0"]
        assert await sh(c, "ls") == "chart.py\nplot.png\n"
        await call(c, "reset_workspace")
        assert await sh(c, "ls") == ""
    [kept] = Path("kept").glob("*/*")
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", kept.read_bytes())
    assert rig.workspaces() == before


async def test_long_output_is_cut_and_can_be_read_in_pages():
    whole = "head" + "✓" * 20_000 + "tail\n"
    async with connect() as c:
        code = f"s = {whole!r}; print(s, end=''); open('t', 'w').write(s); open('b', 'wb').write(b'\\xff' * 20_000);"
        words = await call(c, "run_code", code=code)
        assert len(words.encode()) <= 16_384
        assert re.search(r"\nhead✓+\n\[playpen: output cut.*\n✓+tail\n.*came back: b, t\n", words)
        for source, want in (({"stream": "stdout"}, whole), ({"path": "t"}, whole), ({"path": "b"}, "\ufffd" * 20_000)):
            read, offset = "", "0"
            while offset:
                page = await call(c, "read_output", **source, offset=int(offset))
                assert len(page.encode()) <= 16_384
                text, offset = re.fullmatch(r"(?s)(.*?)(?:\n\[playpen\] .* offset (\d+)\.)?", page).groups()
                read += text
            assert read == want
        assert await call(c, "read_output") == "b (20 KiB)\nt (59 KiB)\n"
        assert await sh(c, r"printf '\033[31mred\033]0;t\007\377'") == "red\ufffd]0;t\ufffd\ufffd\n"


async def test_only_a_few_true_images_are_returned():
    async with connect() as c:
        await call(c, "run_code", code=SCRIPT["MODULE"])
        code = """import chart
open('a.png', 'wb').write(b'\\0')
chart.bars([1] * 401, 'b.png')
chart.bars([1], 'c.png'); open('c.png', 'ab').write(bytes(3 << 20))
for i in range(6): chart.bars([1], f'p{i}.png')
"""
        words, *images = (await c.call_tool("run_code", {"code": code})).content
        assert (len(images), re.findall(r"(\S+) is not shown", words.text)) == (4, ["a.png", "b.png", "c.png"])
        assert "neither text nor" in await refusal(c, "read_output", path="a.png")


async def test_a_long_run_reports_progress_and_can_be_cancelled():
    seen = []

    async def progress(done, total, message):
        seen.append(done)

    async with connect() as c:
        arguments = {"code": "echo mcp is up; sleep 300", "language": "sh"}
        task = asyncio.create_task(c.call_tool("run_code", arguments, progress_callback=progress))
        await asyncio.to_thread(rig.eventually, lambda: len(seen) > 1 and rig.has_printed("mcp is up"))
        task.cancel()
        await asyncio.to_thread(rig.eventually, lambda: rig.ask("show", "last")["state"] == "cancelled")
        assert seen[0] < seen[1]
        assert await sh(c, "echo next") == "next\n"
        assert "cancelled, exit code 130" in await call(c, "list_runs")


async def test_what_stops_a_run_is_explained(wipe):
    async with connect("--timeout=2") as c:
        words = await call(c, "run_code", code="echo before; sleep 300", language="sh")
        assert "exit code 124\nbefore\n[playpen] The code was stopped at its time limit" in words
        assert "on purpose" in await call(c, "run_code", code="raise OSError('Network is unreachable')")
        wipe()
        assert "workspace was destroyed" in await refusal(c, "run_code", code="1")
        assert await sh(c, "echo again") == "again\n"


async def test_a_host_that_is_down_is_a_result(host_down):
    async with connect() as c:
        assert "playpen-serve is not running" in await refusal(c, "run_code", code="1")


async def test_no_argument_widens_the_policy():
    other = playpen.run(code="print('private')").id
    Path("file").write_text("x")
    async with connect() as c:
        for arguments, words in [
            ({"code": "1", "unconfined": True}, "unconfined"),
            ({"code": "1", "language": "--unconfined"}, "unknown language"),
            ({"code": " "}, "empty"),
            ({"code": "# filename: ../a.py\n1"}, "not in the workspace"),
            ({"code": "# filename: /a.py\n1"}, "not in the workspace"),
            ({"code": "1", "files": [os.path.abspath("file")]}, "--files-from"),
        ]:
            assert words in await refusal(c, "run_code", **arguments)
        for run in (other, "last", "--help"):
            assert "has no run" in await refusal(c, "read_output", run=run, stream="stdout")
        assert rig.ask("show", "last")["id"] == other

        for name in ("--unconfined", "a:b", ".env"):
            assert await sh(c, f'# filename: {name}\ntest -f "/work/{name}" && echo ok') == "ok\n"
        await sh(c, "touch out")
        assert "has no run" in await refusal(c, "read_output", run=other, stream="stdout")
        for path in (os.path.abspath("file"), "../" * 20 + os.path.abspath("file"), "."):
            assert "brought back no file" in await refusal(c, "read_output", path=path)
        assert "between 0 and 0" in await refusal(c, "read_output", path="out", offset=-1)
        assert "unknown stream" in await refusal(c, "read_output", stream="stdin")


async def test_files_come_only_from_the_permitted_folders(fleet):
    for name in ("data/sub/a:b", "data/-x", "data/.env", "data/.ssh/key", "data2/secret", "more/m"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    Path("data/link").symlink_to("../data2/secret")
    Path("data/host").symlink_to(fleet / "host")
    Path("data/shown").symlink_to(".ssh")
    os.mkfifo("data/pipe")
    async with connect("--files-from=data", "--files-from=more") as c:
        for name in ("../data2/secret", os.path.abspath("data2/secret"), "link", "host", "host/config.toml", "", "-"):
            assert "not in a folder that files may come from" in await refusal(c, "run_code", code="1", files=[name])
        assert "hidden" in await refusal(c, "run_code", code="1", files=[".ssh/key"])
        assert "links are not followed" in await refusal(c, "run_code", code="1", files=["shown/key"])
        assert "not a regular file" in await refusal(c, "run_code", code="1", files=["pipe"])
        assert await sh(c, "cat sub/a:b m", files=["sub/a:b", os.path.abspath("more/m")]) == "data/sub/a:bmore/m\n"
        assert (await sh(c, "ls -A", files=["."])).startswith("-x\nm\nsub\n[playpen] Not sent: .env, .ssh")


async def test_a_workspace_that_the_operator_removed_is_not_silently_empty():
    before = set(rig.workspaces())
    async with connect() as c:
        await sh(c, "touch f")
        (name,) = set(rig.workspaces()) - before
        rig.ask("workspaces", "remove", name)
        assert "workspace was destroyed" in await refusal(c, "run_code", code="1")
        assert await sh(c, "test -e f || echo new") == "new\n"


async def test_credentials_and_what_git_ignores_stay_at_home():
    files = {".gitignore": "*.log\nraw/\n", ".env.example": "", ".npmrc": "", "id_rsa": "", "a.log": "", "raw/d": ""}
    for name, content in {**files, "sub/b.log": "", "sub/kept": ""}.items():
        Path("repo", name).parent.mkdir(parents=True, exist_ok=True)
        Path("repo", name).write_text(content)
    subprocess.run("git init -q && git add .env.example", shell=True, cwd="repo", check=True)
    listing = "find . -type f | sort"
    async with connect("--files-from=repo") as c:
        assert (await sh(c, listing, files=["sub"])).startswith("./sub/kept\n[playpen] Not sent: sub/b.log (listed")
        sent, _, note = (await sh(c, listing, files=["."])).partition("[playpen] ")
        assert sent.split() == ["./.env.example", "./sub/kept"]
        assert ".npmrc, id_rsa (credentials) and a.log, raw, sub/b.log (listed in .gitignore)" in note
        assert "only the user can allow it" in await refusal(c, "run_code", code="1", files=["id_rsa"])
        assert await sh(c, "ls a.log raw/d", files=["a.log", "raw"]) == "a.log\nraw/d\n"
        Path("repo/.playpenignore").write_text("!id_rsa\n!.npmrc\n")
        assert (await sh(c, "ls .npmrc id_rsa", files=["."])).startswith(".npmrc\nid_rsa\n")
