"""What the adapters of Pydantic AI and Deep Agents promise alike: a workspace's life, and the settings."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image
from pydantic_ai.workspaces import WorkspaceUnavailableError

import playpen
import rig
from playpen.deepagents import Sandbox
from playpen.pydantic_ai import Backend


class ThroughBackend:
    gone = WorkspaceUnavailableError

    def __init__(self, **settings):
        self.adapter = Backend(**settings)
        self.name = self.adapter.name

    def sh(self, command):
        result = asyncio.run(self.adapter.run(command, shell=True))
        return result.exit_code, result.stdout + result.stderr

    def __enter__(self):
        assert asyncio.run(self.adapter.__aenter__()) is self.adapter
        return self

    def __exit__(self, *raised):
        asyncio.run(self.adapter.__aexit__(*raised))


class ThroughSandbox:
    gone = playpen.WorkspaceGone

    def __init__(self, **settings):
        self.adapter = Sandbox(**settings)
        self.name = self.adapter.name

    def sh(self, command):
        response = self.adapter.execute(command)
        return response.exit_code, response.output

    def __enter__(self):
        assert self.adapter.__enter__() is self.adapter
        return self

    def __exit__(self, *raised):
        self.adapter.__exit__(*raised)


@pytest.fixture(params=[ThroughBackend, ThroughSandbox])
def adapter(request):
    before = rig.workspaces()
    yield request.param
    assert rig.workspaces() == before


def leave(box):
    box.__exit__(None, None, None)


@pytest.mark.parametrize("framework", ["pydantic_ai", "deepagents"])
def test_a_conversation_loads_a_table_corrects_itself_and_plots_it(framework, science):
    before = rig.workspaces()
    example = rig.REPO / f"examples/agents/{framework}_chat.py"
    chat = subprocess.check_output([sys.executable, example, "laptop"], text=True)
    steps = [chat.index(step) for step in ("(3, 2)", "KeyError: 'sold'", "drew 3 bars", "The plot is in sales.png.")]
    assert steps == sorted(steps)
    with Image.open("playpen-out/sales.png") as plot:
        assert (31, 119, 180) in {colour for _, colour in plot.convert("RGB").getcolors(1 << 24)}
    assert rig.workspaces() == before


def test_the_first_use_starts_one_workspace_however_many_come_at_once(adapter):
    with adapter(on="laptop") as box:
        assert box.name not in rig.workspaces()
        with ThreadPoolExecutor(5) as threads:
            assert list(threads.map(box.sh, ["echo x >>/tmp/calls"] * 5)) == [(0, "")] * 5
        assert box.sh("wc -l </tmp/calls") == (0, "5\n")
    runs = [run for run in rig.ask("runs", "--limit=20") if run.get("workspace") == box.name]
    assert [run["action"] for run in runs].count("start") == 1
    with pytest.raises(box.gone):
        box.sh("true")


def test_runs_are_labelled_with_their_framework(adapter):
    with adapter(on="laptop", labels={"task": "é, b"}) as box:
        box.sh("true")
    framework = {ThroughBackend: "pydantic-ai", ThroughSandbox: "deepagents"}[adapter]
    runs = rig.ask("runs", "--workspace", box.name, "--label", f"framework={framework}", "--label", "task=é, b")
    assert "exec" in [run["action"] for run in runs]


def test_a_name_alone_attaches_and_never_makes_the_workspace(adapter):
    with pytest.raises(adapter.gone, match="no workspace named"), adapter(name="shared") as early:
        early.sh("true")
    with adapter(name="shared", on="laptop", env={"A": "kept"}) as maker:
        assert maker.name == "shared"
        maker.sh("echo $A >/tmp/f")
        for settings in ({}, {"on": "laptop"}, {"env": {"A": "kept"}}):
            with adapter(name="shared", **settings) as visitor:
                assert visitor.sh("cat /tmp/f; echo $A") == (0, "kept\nkept\n")
        with pytest.raises(playpen.Refused, match="env"), adapter(name="shared", env={"A": "other"}) as other:
            other.sh("true")
        assert "shared" in rig.workspaces()
        rig.playpen_cli("workspaces", "remove", "shared")
        for box in (maker, visitor, early):
            with pytest.raises(box.gone):
                box.sh("true")


def test_a_stopped_workspace_gets_no_policy_that_nobody_chose(adapter):
    with adapter(name="paused", on="laptop") as maker:
        maker.sh("echo kept >f")
        rig.playpen_cli("stop", "paused")
        with pytest.raises(playpen.Refused, match="playpen start"):
            adapter(name="paused").sh("true")
        assert adapter(name="paused", on="laptop").sh("cat f") == (0, "kept\n")


def test_leaving_is_harmless_without_entering_and_a_second_time(adapter):
    leave(adapter(on="laptop"))
    box = adapter(on="laptop")
    box.sh("true")
    leave(box)
    assert box.name not in rig.workspaces()
    leave(box)


def test_a_start_that_failed_gives_no_claim_to_the_name(adapter):
    failed = adapter(name="later", on="laptop", source="missing")
    with pytest.raises(playpen.Error, match="no folder"):
        failed.sh("true")
    with adapter(name="later", on="laptop") as maker:
        maker.sh("true")
        leave(failed)
        assert "later" in rig.workspaces()


def test_only_a_named_workspace_outlasts_python():
    program = """
import asyncio, gc
from playpen.pydantic_ai import Backend
backend = Backend(on="laptop")
asyncio.run(backend.write_bytes("/tmp/f", b"kept"))
name = backend.ref.id
del backend
gc.collect()
print(asyncio.run(Backend(name=name).read_bytes("/tmp/f")).decode())
asyncio.run(Backend(name="lasting", on="laptop").working_dir())
"""
    before = set(rig.workspaces())
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "kept\n"
    assert set(rig.workspaces()) == before | {"lasting"}
    rig.playpen_cli("workspaces", "remove", "lasting")


def test_a_command_runs_only_if_it_is_approved(adapter):
    asked = []

    def approve(block):
        asked.append((block.code, block.language))
        return "touch" not in block.code

    with adapter(on="laptop", approve=approve) as box:
        exit_code, output = box.sh("touch f")
        assert (exit_code, "did not approve" in output, box.name in rig.workspaces()) == (1, True, False)
        assert box.sh("ls") == (0, "")
    assert asked == [("touch f", "bash"), ("ls", "bash")]


def test_a_mock_needs_no_program(adapter, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PLAYPEN_BIN", "/no/such/program")
        with adapter(mock=lambda block: (3, block.code.upper())) as box:
            assert box.sh("make") == (3, "MAKE")
        with pytest.raises(playpen.NotInstalled):
            adapter()


def test_mistakes_are_named(adapter):
    with pytest.raises(TypeError, match=r"'machine'.*wheels.*work_dir.*source"):
        adapter(machine="laptop")
    with pytest.raises(ValueError, match="NUL"):
        adapter(on="laptop").sh("echo \0")


def test_leaving_warns_of_changes_that_were_not_applied(adapter, caplog):
    Path("shop").mkdir()
    Path("shop/a").touch()
    with playpen.Workspace(source="shop") as applied:
        applied.write("b", "")
        applied.apply()
    assert not caplog.text
    with playpen.Workspace(source="shop") as workspace, adapter(on="laptop", source="shop") as box:
        workspace.write("c", "")
        box.sh("rm a b")
    for name, count in ((workspace.name, 1), (box.name, 2)):
        assert f"{name}, and with it the changes to {count} file" in caplog.text


def test_a_python_that_is_killed_leaves_only_lasting_workspaces_live():
    program = """
import asyncio, os, playpen, playpen._remote, playpen.openai_agents
async def main():
    session = await playpen.openai_agents.Client().create()
    await session.start()
    named, unnamed = playpen.Workspace("lasting", live=True), playpen.Workspace(live=True)
    adapters, kept = playpen._remote.Remote("test"), playpen._remote.Remote("test")
    kept.keep()
    named.start(), unnamed.start(), adapters.open(), kept.open()
    print(named.name, kept.name, unnamed.name, adapters.name, session.state.workspace, flush=True)
    os.kill(os.getpid(), 9)
asyncio.run(main())
"""
    names = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True).stdout.split()
    assert len(names) == 5
    rig.eventually(lambda: {w["name"] for w in rig.ask("workspaces") if w["live"]} & set(names) == set(names[:2]))
    for name in names:
        rig.playpen_cli("workspaces", "remove", name)


def test_a_forked_process_that_ends_leaves_its_parents_workspace_live():
    program = """
import os, select, signal, playpen
with playpen.Workspace(live=True) as box:
    box.cell("x = 42")
    read, write = os.pipe()
    if (forked := os.fork()) == 0:
        box.exec("true")
        os.write(write, b"%d" % playpen._child._current.process.pid)
        signal.pause()
    program_ended = os.pidfd_open(int(os.read(read, 20)))
    os.kill(forked, 9)
    select.select([program_ended], [], [], 60)
    print(box.cell("x").value)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "42\n"


def test_folders_at_the_root_count_against_the_disk(adapter):
    with adapter(on="laptop", disk="8M") as box:
        assert box.sh("mkdir /workspace /large_tool_results && echo 1 >/workspace/f && cat /workspace/f") == (0, "1\n")
        exit_code, output = box.sh("head -c 30M /dev/urandom >/large_tool_results/big; sleep 100")
        assert (exit_code, "disk limit" in output) == (137, True)


def test_what_a_model_reads(adapter):
    Path("shop").mkdir()
    Path("shop/a").write_text("sent\n")
    with adapter(on="laptop", source="shop", allow=["allowed.test"]) as box:
        assert box.sh("cat a") == (0, "sent\n")
        assert box.sh(r"printf 'a\0b\r\n\t'") == (0, "a\0b\r\n\t")
        hostile = r"printf '\33]0;title\7 \302\233 \342\200\256 \b 1%%\r2%%' >&2"
        assert box.sh(hostile) == (0, "\ufffd]0;title\ufffd \ufffd \ufffd \ufffd 1%\n2%")
        assert box.sh(f"wc -c <<'END'\n{'é' * 100_000}\nEND\ncat; exit 4") == (4, "200001\n")
        _, output = box.sh("python3 -c \"import urllib.request as u; u.urlopen('http://blocked.test')\"")
        assert "\n[playpen] The sandbox blocks network access to blocked.test:80" in output
        assert "or at allowed.test" in output


@pytest.mark.parametrize(("module", "package"), [("pydantic_ai", "pydantic-ai-slim"), ("deepagents", "deepagents")])
def test_a_missing_framework_is_named(module, package):
    result = subprocess.run([sys.executable, "-S", "-c", f"import playpen.{module}"], capture_output=True, text=True)
    assert f"pip install '{package}>=" in result.stderr
