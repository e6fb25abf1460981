"""The tools of `playpen mcp` that work in a live workspace, and whole conversations with them."""

import base64
import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import playpen
import rig
import table
from mcp_client import call, connect, refusal, sh

pytestmark = pytest.mark.anyio


async def start(c, command):
    return re.match(r"Run (\w+): started", await call(c, "start_command", command=command))[1]


@pytest.fixture
def shop():
    """A git repository whose one test fails."""
    Path("shop").mkdir()
    Path("shop/.gitignore").write_text("__pycache__\n.pytest_cache\n")
    Path("shop/price.py").write_text("def total(prices):\n    return max(prices)\n")
    Path("shop/test_price.py").write_text("from price import total\ndef test_total(): assert total([1, 2]) == 3\n")
    git = "git init -q && git add . && git -c user.name=u -c user.email=u@localhost commit -qm first"
    subprocess.run(git, shell=True, cwd="shop", check=True)
    before = set(rig.workspaces())
    yield Path("shop")
    for name in set(rig.workspaces()) - before:
        rig.playpen_cli("workspaces", "remove", name)


async def test_an_agent_loads_a_csv_and_plots_it(science):
    Path("data").mkdir()
    Path("data/sales.csv").write_text(table.CSV)
    load, clean, mistake, plot = table.STEPS
    async with connect("--files-from=data", f"--wheels={science}") as c:
        assert "loaded 6 rows" in await call(c, "run_code", code=load, files=["sales.csv"])
        assert "kept 3 rows" in await call(c, "run_code", code=clean)
        assert re.search(r"(?s)exit code 1\n.*KeyError", await call(c, "run_code", code=mistake))
        words, image = (await c.call_tool("run_code", {"code": plot, "files": ["sales.csv"]})).content
        assert "plotted 15 in all; the file has 3 rows" in words.text
        assert table.count_bars(Image.open(io.BytesIO(base64.b64decode(image.data)))) == 3
        _, shown = (await c.call_tool("run_code", {"code": "sales.plot(); plt.show()"})).content
        assert shown.mime_type == "image/png"
        assert (await c.call_tool("read_file", {"path": "sales.png"})).content == [image]


async def test_an_agent_fixes_a_test_and_the_user_applies_that_later(science, shop):
    def passes_on_the_host():
        return subprocess.run([sys.executable, "-Bm", "pytest", "-qp", "no:cacheprovider"], cwd=shop).returncode == 0

    async with connect("--from=shop", f"--wheels={science}") as c:
        assert not [tool.name for tool in (await c.list_tools()).tools if "apply" in tool.name]
        assert await call(c, "show_diff") == "Nothing has changed."
        assert "1 failed" in await sh(c, "python -m pytest -q", exit_code=1)
        assert "return max(prices)" in await call(c, "read_file", path="price.py")
        await call(c, "edit_file", path="price.py", old_text="max(", new_text="sum(")
        assert "1 passed" in await sh(c, "python -m pytest -q")
        patch, note = (await c.call_tool("show_diff", {})).content
        assert "-    return max(prices)\n+    return sum(prices)\n" in patch.text
        await call(c, "write_file", path="conftest.py", content="# Made after the model's diff.\n")
        assert await sh(c, "git status --short") == " M price.py\n?? conftest.py\n"
    name = re.search(r"`playpen apply (\S+)`", note.text)[1]
    assert [w["live"] for w in rig.ask("workspaces") if w["name"] == name] == [False]
    assert not passes_on_the_host()
    rig.playpen_cli("apply", "--yes", name)
    assert passes_on_the_host()
    assert (shop / "conftest.py").exists()


async def test_a_named_workspace_carries_on_and_a_reset_sends_the_folder_again(shop):
    async with connect("--from=shop", "--workspace=fix") as c:
        await sh(c, "echo model >price.py; touch made")
    (shop / "newer").touch()
    async with connect("--from=shop", "--workspace=fix") as c:
        assert await sh(c, "ls made newer") == "made\nnewer\n"
    (shop / "price.py").write_text("user\n")
    async with connect("--from=shop", "--workspace=fix") as c:
        assert (await sh(c, "cat price.py")).startswith("model\n[playpen] The user's newer edits are missing here")
        await call(c, "reset_workspace")
        assert await sh(c, "cat price.py; test ! -e made") == "user\n"


async def test_a_workspace_that_the_user_started_stays_live():
    with playpen.Workspace(live=True) as box:
        box.cell("x = 21")
        async with connect(f"--workspace={box.name}") as c:
            await call(c, "run_code", code="x *= 2")
        assert box.cell("x").value == "42"


async def test_a_file_that_is_named_again_is_sent_only_if_it_changed_or_was_deleted():
    Path("data").mkdir()
    Path("data/f").write_text("given\n")
    async with connect("--files-from=data") as c:
        await sh(c, "echo edited >f", files=["f"])
        Path("data/f").chmod(0o700)
        assert await sh(c, "cat f; rm f", files=["f"]) == "edited\n"
        assert await sh(c, "ls", files=["."]) == ""
        assert await sh(c, "cat f", files=["f"]) == "given\n"
        Path("data/f").write_text("newer\n")
        assert await sh(c, "cat f", files=["."]) == "newer\n"


async def test_a_second_server_undoes_no_edit(shop, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    async with connect("--files-from=~/shop", "--workspace=fix") as c:
        await call(c, "run_code", code="open('price.py', 'w').write('model')", files=["price.py"])
    async with connect("--files-from=shop", "--workspace=fix") as c:
        assert await sh(c, "cat price.py", files=["."]) == "model\n"


async def test_files_are_read_written_and_edited():
    async with connect() as c:
        await call(c, "write_file", path="a/é $(b).sh", content="echo a a\n" + "#" * 20_000)
        await sh(c, "chmod +x a/*; mkfifo pipe; head -c 9 /dev/zero >zeros; truncate -s 65M /tmp/big")
        assert "2 places" in await refusal(c, "edit_file", path="a/é $(b).sh", old_text="a", new_text="b")
        await call(c, "edit_file", path="/work/a/é $(b).sh", old_text="a", new_text="b", replace_all=True)
        assert await sh(c, "a/*") == "b b\n"
        offset = int(re.search(r"go on at offset (\d+)", await call(c, "read_file", path="a/é $(b).sh"))[1])
        assert await call(c, "read_file", path="a/é $(b).sh", offset=offset) == "#" * (20_009 - offset)
        await call(c, "write_file", path="/tmp/empty", content="")
        assert "nothing to read" in await call(c, "read_file", path="/tmp/empty")
        mistakes = {"": "empty", "no": "no such file", "a": "directory", "pipe": "pipe", "zeros": "neither text"}
        for path, words in {**mistakes, "/tmp/big": "64 MiB"}.items():
            assert words in await refusal(c, "read_file", path=path)
        assert "read-only" in await refusal(c, "write_file", path="/usr/f", content="x")


async def test_an_edit_of_the_same_size_is_not_hidden_by_pythons_cache():
    async with connect() as c:
        for n in "1234":
            await call(c, "write_file", path="m.py", content=f"print({n})")
            assert await sh(c, "python -c 'import m'") == n + "\n"


async def test_a_background_command_is_started_read_and_stopped():
    async with connect() as c:
        await sh(c, "mkfifo /tmp/step /tmp/done")
        run = await start(c, "echo $$ >/tmp/pid; echo one; echo >/tmp/done; cat /tmp/step >&2; sleep 300")
        await sh(c, "cat /tmp/done")
        output = ""
        while not output.endswith("one\n"):
            output = await call(c, "read_command", run=run, wait=0.05)
        assert output == f"Run {run}: running\none\n"
        assert await call(c, "read_command", run=run) == f"Run {run}: running\n"
        assert "cancelled, exit code 130" in await call(c, "stop_command", run=run)
        assert "cancelled" in await call(c, "stop_command", run=run)
        assert await sh(c, "test -e /proc/$(cat /tmp/pid) || echo dead") == "dead\n"

        run = await start(c, "echo {a,b} >&2; exit 3")
        assert await call(c, "read_command", run=run, wait=60) == f"Run {run}: failed, exit code 3\na b\n"
        assert await call(c, "read_output", run=run, stream="stdout") == "a b\n"
        assert "exit code 3" in await call(c, "list_runs")
        for tool in ("read_command", "stop_command"):
            assert "has no background command" in await refusal(c, tool, run=playpen.run(code="1").id)
        for _ in range(16):
            await start(c, "sleep 300")
        assert "stop one first" in await refusal(c, "start_command", command="true")


async def test_when_no_more_can_be_live_files_still_work(session, shop):
    for _ in range(16 - sum(w["live"] for w in rig.ask("workspaces"))):
        session().execute([("true", "sh")])
    async with connect() as c:
        _, note = (await c.call_tool("write_file", {"path": "f", "content": "kept\n"})).content
        assert "cannot be live" in note.text
        assert await sh(c, "cat f") == "kept\n"
        assert "use run_code" in await refusal(c, "start_command", command="true")
    async with connect("--from=shop") as c:
        assert "limit of 16 live workspaces" in await refusal(c, "run_code", code="1")
