"""playpen.openai_agents, under the real SDK."""

import io
import json
import re
import socket
import subprocess
import sys
import tarfile
import urllib.request
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from agents import RunConfig, Runner, set_tracing_disabled
from agents.sandbox import Manifest, SandboxAgent, SandboxPathGrant, SandboxRunConfig, errors
from agents.sandbox.entries import Dir, File, LocalDir
from agents.sandbox.manifest import Environment
from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClientOptions
from agents.sandbox.snapshot import LocalSnapshot, LocalSnapshotSpec
from agents.testing import ScriptedModel, assistant_message, function_call
from PIL import Image

import playpen
import rig
from playpen import _openai_snapshots
from playpen.openai_agents import Client, Options

pytestmark = pytest.mark.anyio
set_tracing_disabled(True)

FIRST_PROCESS = 1000
CREATE_F = {"type": "create_file", "path": "f", "diff": "+new\n"}


@pytest.fixture(autouse=True)
def _snapshots_stay_here(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def sh(cmd, **more):
    return "exec_command", {"cmd": cmd, **more}


def keys(chars, **more):
    return "write_stdin", {"session_id": FIRST_PROCESS, "chars": chars, "yield_time_ms": 30_000, **more}


async def converse(*calls, run_as=None, **sandbox):
    """Returns what each of the model's calls gave it."""
    steps = [[function_call(tool, arguments, call_id=str(i))] for i, (tool, arguments) in enumerate(calls)]
    agent = SandboxAgent(name="a", model=ScriptedModel([*steps, [assistant_message("done")]]), run_as=run_as)
    result = await Runner.run(agent, "go", run_config=RunConfig(sandbox=SandboxRunConfig(**sandbox)))
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


def output(said):
    return said.partition("Output:\n")[2]


@asynccontextmanager
async def opened(client=None, state=None, **create):
    client = client or Client()
    session = await (client.resume(state) if state else client.create(**create))
    try:
        async with session:
            yield session
    finally:
        await client.delete(session)


def saved(session):
    client = Client()
    return client.deserialize_session_state(json.loads(json.dumps(client.serialize_session_state(session.state))))


async def stdout(session, command):
    result = await session.exec(command)
    assert result.ok(), result.stderr
    return result.stdout.decode()


def test_a_conversation_loads_a_csv_corrects_itself_and_plots_it(science):
    before = rig.workspaces()
    chat = subprocess.check_output([sys.executable, rig.REPO / "examples/agents/openai_agents_chat.py", "laptop"])
    assert re.search(r"(?s)Jan,3.*KeyError: 'sale'.*drew 3 bars.*\(an image\)\nFebruary", chat.decode())
    with Image.open("playpen-out/chat/plot.png") as plot:
        assert (31, 119, 180) in [color for _, color in plot.convert("RGB").getcolors(1 << 16)]
    assert rig.workspaces() == before


async def test_a_run_with_no_settings_saves_a_snapshot_and_removes_its_workspace():
    before = rig.workspaces()
    [said] = await converse(sh("echo 'X=1' > e; source e; [[ $X == 1 ]] && pwd"), client=Client())
    assert output(said) == "/workspace\n"
    [snapshot] = Path("state").rglob("*.tar")
    with tarfile.open(snapshot) as tar:
        assert tar.getnames() == [".", "./e"]
    assert rig.workspaces() == before


@pytest.mark.parametrize("root", ["/workspace", "/srv/my app", "/work", "/work/sub"])
async def test_the_manifest_has_its_root_files_and_environment(root):
    Path("tools").mkdir()
    Path("tools/hi").write_text('#!/bin/sh\necho "$A $B"\n')
    Path("tools/hi").chmod(0o755)
    entries = {"d": Dir(children={"f": File(content=b"text\n")}), "bin": LocalDir(src=Path("tools"))}
    manifest = Manifest(root=root, entries=entries, environment=Environment(value={"A": "a b"}))
    async with opened(Client(env={"B": "c"}), manifest=manifest) as session:
        assert await stdout(session, f"pwd; bin/hi; cat '{root}/d/f'") == f"{root}\na b c\ntext\n"
        assert [entry.path for entry in await session.ls(".")] == [f"{root}/bin", f"{root}/d"]
        assert [entry.path for entry in await session.ls("d")] == [f"{root}/d/f"]


async def test_a_root_that_cannot_be_made_is_named_and_leaves_nothing():
    before = rig.workspaces()
    session = await Client().create(manifest=Manifest(root="/usr"))
    with pytest.raises(errors.WorkspaceStartError, match="root, /usr; give Manifest"):
        await session.start()
    assert rig.workspaces() == before


async def test_the_root_counts_against_the_disk_and_the_model_is_told():
    calls = sh("head -c 32M /dev/zero > /workspace/big; sleep 20", yield_time_ms=30_000), sh("rm big")
    said, _ = await converse(*calls, client=Client(disk="16M"))
    assert re.search(r"(?s)code 137.*disk limit", said)


async def test_edits_under_the_root_outlast_the_run_and_can_be_applied():
    Path("shop").mkdir()
    Path("shop/price").write_text("1\n")
    async with Client(source="shop") as client:
        await converse(sh("echo 2 > /workspace/price"), client=client)
        assert output((await converse(sh("cat price"), client=client))[0]) == "2\n"
        async with opened(client) as session:
            await session.apply_patch(CREATE_F)
        assert "-1\n+2\n" in rig.playpen_cli("diff", client.name)
        assert await playpen.Workspace(client.name).aapply() == ["f", "price"]
    assert (Path("shop/price").read_text(), Path("shop/f").read_text().strip()) == ("2\n", "new")
    assert client.name not in rig.workspaces()


async def test_commands_give_bytes_and_time_out():
    async with opened() as session:
        result = await session.exec(r"head -c 2000000 /dev/zero; printf '\377' >&2; exit 3")
        assert (result.stdout, result.stderr, result.exit_code) == (bytes(2_000_000), b"\xff", 3)
        with pytest.raises(errors.ExecTimeoutError):
            await session.exec("sleep 100", timeout=0.3)
        rig.playpen_cli("workspaces", "remove", session.state.workspace)
        assert not await session.running()
        with pytest.raises(errors.ExecTransportError):
            await session.exec("true")


async def test_files_fail_as_the_sdk_expects():
    async with opened() as session:
        await session.write(Path("a/b"), io.BytesIO(b"\xff"))
        assert (await session.read(Path("/workspace/a/b"))).read() == b"\xff"
        with pytest.raises(errors.WorkspaceReadNotFoundError):
            await session.read(Path("missing"))
        with pytest.raises(errors.WorkspaceArchiveReadError):
            await session.read(Path("a"))
        with pytest.raises(errors.WorkspaceArchiveWriteError):
            await session.write(Path("a"), io.BytesIO())
        with pytest.raises(errors.InvalidManifestPathError):
            await session.read(Path("../etc/passwd"))
        with pytest.raises(errors.InvalidManifestPathError):
            await session.write(Path("/tmp/x"), io.BytesIO())


async def test_a_long_command_goes_on_and_can_be_polled():
    waiting = sh("until [ -e go ]; do sleep .05; done; echo went", yield_time_ms=0)
    started, typed, _, ended = await converse(waiting, keys("x"), sh("touch go"), keys(""), client=Client())
    assert f"running with session ID {FIRST_PROCESS}" in started
    assert "Start the command with `tty=true`" in typed
    assert re.search(r"exited with code 0\nOutput:\nwent\n$", ended)


async def test_a_terminal_takes_input():
    asking = sh('[ -t 0 ] && read name && echo "hi $name"; exit 4', tty=True, yield_time_ms=0)
    _, said = await converse(asking, keys("Ann\n"), client=Client())
    assert re.search(r"(?s)code 4.*hi Ann", said)


@pytest.mark.parametrize("tty", [False, True])
async def test_ctrl_c_ends_a_command(tty):
    calls = sh("touch up; sleep 100", tty=tty, yield_time_ms=0), sh("until [ -e up ]; do sleep .05; done"), keys("\x03")
    assert "exited with code 130" in (await converse(*calls, client=Client()))[2]


async def test_the_timeout_setting_ends_a_command_and_the_model_is_told():
    [said] = await converse(sh("echo so far; sleep 100"), client=Client(timeout=1))
    assert re.search(r"(?s)code 124.*so far\n\[playpen\].*time limit", said)


async def test_a_command_that_cannot_be_run_does_not_end_the_conversation():
    said = await converse(sh("echo \0"), sh(": " + "x" * 200_000), sh(": " + "x" * 99_000), client=Client())
    assert ["did not run" in text for text in said] == [True, True, False]
    assert "code 0" in said[2]


async def test_a_flood_of_output_is_cut():
    [said] = await converse(sh("seq 1000000", yield_time_ms=30_000), client=Client())
    assert (output(said).endswith("\n1000000\n"), len(said) < 50_000) == (True, True)
    assert int(re.search(r"Original token count: (\d+)", said)[1]) < 300_000


async def test_a_loss_that_another_command_hears_of_reaches_the_model():
    async with opened(Client(memory="64M")) as session:
        await session.exec("sleep 100 &")
        await session.exec("tail /dev/zero")
        await session.mkdir("d")
        assert "[playpen] Note that since" in (await converse(sh("true"), session=session))[0]


async def test_an_exposed_port_leads_to_the_sandbox_until_the_session_ends():
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    manifest = Manifest(entries={"f": File(content=b"served")})
    # A named workspace stays live, so it is the session that must close the port.
    client = Client(name="server", on="laptop")
    async with opened(client, manifest=manifest, options=Options(exposed_ports=(8000,))) as session:
        await stdout(
            session, "python3 -m http.server -b 127.0.0.1 & until : </dev/tcp/127.0.0.1/8000; do sleep .1; done"
        )
        endpoint = await session.resolve_exposed_port(8000)
        assert endpoint == await session.resolve_exposed_port(8000)
        assert direct.open(endpoint.url_for("http") + "f", timeout=30).read() == b"served"
        with pytest.raises(errors.ExposedPortUnavailableError):
            await session.resolve_exposed_port(8001)
    with socket.create_server((endpoint.host, endpoint.port)) as free_again:
        assert free_again.getsockname()[1] == endpoint.port
    await client.aclose()


async def test_resume_reattaches_and_keeps_what_is_newer_than_the_snapshot():
    manifest = Manifest(entries={"f": File(content=b"first\n")})
    async with await Client().create(manifest=manifest, snapshot=LocalSnapshotSpec(base_path=Path("s"))) as first:
        await first.stop()
        state = saved(first)
        await stdout(first, "echo second > f; touch ~/home")
        snapshot = next(Path("s").iterdir())
        older = snapshot.read_bytes()
    snapshot.write_bytes(older)
    assert [w["live"] for w in rig.ask("workspaces") if w["name"] == state.workspace] == [False]
    [said] = await converse(sh("cat /workspace/f ~/home"), client=Client(), session_state=state)
    assert output(said) == "second\n"
    assert state.workspace not in rig.workspaces()


async def test_resume_restores_the_snapshot_once_the_workspace_is_gone():
    entries = {"f": File(content=b"first\n"), "key": File(content=b"secret\n", ephemeral=True)}
    async with opened(manifest=Manifest(entries=entries), snapshot=LocalSnapshotSpec(base_path=Path("s"))) as first:
        await stdout(first, "echo 'echo second' > f; ln -s /bin/sh .link")
    assert b"secret" not in next(Path("s").iterdir()).read_bytes()
    async with opened(state=saved(first)) as second:
        assert await stdout(second, "./.link f; test -x f; cat key; ls /tmp") == "second\nsecret\n"


async def test_work_dir_is_sent_and_gets_outputs_before_and_after_a_snapshot():
    Path("data").mkdir()
    Path("data/a").write_text("1\n")
    async with opened(Client(work_dir="data"), snapshot=LocalSnapshotSpec(base_path=Path("s"))) as first:
        await converse(sh("cat a a > /workspace/b"), session=first)
    assert Path("data/b").read_text() == "1\n1\n"
    Path("data/newer").write_text("2\n")
    [said] = await converse(sh("cat b newer"), client=Client(work_dir="data"), session_state=saved(first))
    assert output(said) == "1\n1\n2\n"
    assert sorted(path.name for path in Path("data").glob("[!.]*")) == ["a", "b", "newer"]


async def test_written_files_land_but_not_the_manifests_and_resuming_undoes_no_edit():
    Path("data").mkdir()
    Path("data/a").write_text("given\n")
    manifest = Manifest(entries={"listed": File(content=b"")})
    async with opened(Client(work_dir="data"), manifest=manifest) as first:
        for name in ("a", "b"):
            await first.write(Path(name), io.BytesIO(b"model\n"))
        assert {path.name: path.read_text() for path in Path("data").iterdir()} == {"a": "given\n", "b": "model\n"}
        second = await Client(work_dir="data").resume(saved(first))
        await second.start()
        assert await stdout(second, "cat a") == "model\n"


async def test_the_shell_tools_output_cannot_drive_a_terminal():
    hostile = r"printf '\33[1;31mred\33[0m \33]0;title\7 \342\200\256 1\r2'"
    said = await converse(sh(hostile), sh(hostile, tty=True), client=Client())
    assert [output(each) for each in said] == ["red \ufffd]0;title\ufffd \ufffd 1\n2"] * 2


async def test_a_snapshot_is_never_opened_on_the_host(tmp_path, monkeypatch):
    with tarfile.open("bad.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../escaped"))
        tar.addfile(tarfile.TarInfo(str(tmp_path / "escaped")))
    monkeypatch.setattr(tarfile.TarFile, "__init__", lambda *_, **__: pytest.fail("the host has opened a tar"))
    before = rig.workspaces()
    session = await Client().create(snapshot=LocalSnapshot(id="bad", base_path=tmp_path))
    with pytest.raises(errors.WorkspaceArchiveWriteError, match="not restored"):
        await session.start()
    assert not any(Path(folder, "escaped").exists() for folder in (tmp_path, tmp_path.parent))
    assert rig.workspaces() == before
    await converse(client=Client())


async def test_a_snapshot_has_a_cap_and_its_files_are_not_lost(monkeypatch, caplog):
    monkeypatch.setattr(_openai_snapshots, "MAX_SIZE", 1 << 20)
    await converse(sh("echo kept > f; head -c 2000000 /dev/zero > big"), client=Client())
    box = playpen.Workspace(re.search(r"(agents-\w+).*may have 1 MiB", caplog.text)[1])
    assert box.read("f") == b"kept\n"
    box.remove()
    assert not list(Path("state").rglob("*.tar"))
    async with opened() as session:
        with pytest.raises(errors.WorkspaceArchiveWriteError, match="may have 1 MiB"):
            await session.hydrate_workspace(io.BytesIO(bytes(2 << 20)))


async def test_a_state_reaches_no_other_workspace_and_replaces_no_source():
    async with opened(snapshot=LocalSnapshotSpec(base_path=Path("s"))) as first:
        pass
    Path("shop").mkdir()
    Path("shop/mine").touch()
    async with Client(source="shop") as client:
        with pytest.raises(playpen.Error, match="a snapshot may not replace"):
            await converse(client=client, session_state=saved(first))
        state = saved(first).model_copy(update={"workspace": client.name})
        assert output((await converse(sh("ls"), client=Client(), session_state=state))[0]) == ""
        assert "mine" in playpen.Workspace(client.name).list()


async def test_a_named_workspace_is_reattached_to_by_another_client():
    async with Client(name="kept", on="laptop") as client:
        async with opened(client, snapshot=LocalSnapshotSpec(base_path=Path("s"))) as first:
            await stdout(first, "echo here > /tmp/f")
        [said] = await converse(sh("cat /tmp/f"), client=Client(name="kept"), session_state=saved(first))
        assert output(said) == "here\n"
    with pytest.raises(playpen.WorkspaceGone):
        await converse(client=Client(name="kept"))


async def test_what_is_not_supported_is_refused():
    with pytest.raises(ValueError, match="one user"):
        await converse(client=Client(), run_as="ann")
    with pytest.raises(ValueError, match="one user"):
        await (await Client().create()).exec("true", user="ann")
    with pytest.raises(ValueError, match="mounts nothing"):
        await Client().create(
            manifest=Manifest(extra_path_grants=[SandboxPathGrant(path="/d", host_path=f"{Path.cwd()}")])
        )
    with pytest.raises(TypeError, match="for another client"):
        await Client().create(options=UnixLocalSandboxClientOptions())
    with pytest.raises(TypeError, match="unknown option 'image'"):
        Client(image="python")


async def test_approve_sees_commands_and_keys_but_not_the_set_up():
    asked = []

    async def approve(block):
        asked.append(block.code)
        return "touch" not in block.code

    calls = sh("touch no"), sh("sh", tty=True, yield_time_ms=0), keys("touch no\n", yield_time_ms=0), keys("exit\n")
    async with opened(Client(approve=approve), manifest=Manifest(entries={"f": File(content=b"")})) as session:
        said = await converse(*calls, session=session)
        assert ["did not approve" in text for text in said] == [True, False, True, False]
        assert asked == ["bash -lc 'touch no'", "bash -lc sh", "touch no\n", "exit\n"]
        assert not (await session.exec("touch", "no", shell=False)).ok()
        assert await stdout(session, "ls") == "f\n"


async def test_a_mock_needs_no_host(host_down):
    assert output((await converse(sh("anything"), client=Client(mock="mocked")))[0]) == "mocked"
