"""What is particular to the adapter of Pydantic AI. test_remote.py has the rest."""

import asyncio
import subprocess
import sys

import pytest
from pydantic_ai import Agent, RunContext
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart, UserPromptPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import (
    Workspace,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

import playpen
import rig
from playpen.pydantic_ai import Backend, Workspaces

pytestmark = pytest.mark.anyio


@pytest.fixture
async def backend():
    async with Backend(on="laptop") as backend:
        yield backend


async def test_the_ref_holds_the_name(backend):
    assert backend.ref is None
    await backend.working_dir()
    assert backend.ref == WorkspaceRef(provider="playpen", id=backend.name) == Backend(name=backend.name).ref


async def test_a_start_that_fails_has_a_ref_only_if_it_left_a_workspace():
    async with Backend(on="laptop", source="missing") as backend:
        with pytest.raises(playpen.Error):
            await backend.working_dir()
        assert backend.ref is None


async def test_a_first_call_that_is_cancelled_keeps_the_ref(backend):
    first = asyncio.create_task(backend.run(["sleep", "600"]))
    await asyncio.to_thread(rig.eventually, lambda: backend.name in rig.workspaces())
    first.cancel()
    with pytest.raises(asyncio.CancelledError):
        await first
    assert backend.ref.id == backend.name
    assert (await backend.run(["true"])).exit_code == 0


async def test_timeouts():
    async with Backend(on="laptop", timeout=1) as backend:
        with pytest.raises(WorkspaceTimeoutError) as raised:
            await backend.run("echo so far; sleep 600", shell=True)
        assert raised.value.stdout == "so far\n"
        assert (await backend.run("sleep 1.2; exit 124", shell=True, timeout=60)).exit_code == 124
        for timeout in (0, -1, float("inf"), float("nan")):
            with pytest.raises(ValueError, match="timeout"):
                await backend.run(["true"], timeout=timeout)


async def test_output_is_whole_or_the_command_is_killed(backend):
    limit = 10 << 20
    whole = await backend.run(f"yes | head -c {limit - 2}; echo e >&2", shell=True)
    assert (whole.stdout == "y\n" * (limit // 2 - 1), whole.stderr) == (True, "e\n")
    with pytest.raises(WorkspaceOutputLimitError) as raised:
        await backend.run(f"yes | head -c {limit + 1}; exec sleep 779", shell=True)
    assert (raised.value.limit, len(raised.value.stdout)) == (limit, limit)
    assert "779" not in (await backend.run("cat /proc/[0-9]*/cmdline", shell=True)).stdout


async def test_a_loss_is_told_once_on_stderr_even_if_a_file_call_came_first(backend, caplog):
    await backend.run("sleep 600 >/dev/null 2>&1 &", shell=True)
    await backend.run("kill -9 -1", shell=True)
    assert await backend.realpath("/work/a/..") == "/work"
    told = await backend.run(["echo", "out"])
    assert (told.stdout, told.stderr.startswith("[playpen] Note that since the command before")) == ("out\n", True)
    assert (await backend.run(["true"])).stderr == ""
    assert "since the command before" in caplog.text


async def test_files_keep_their_modes_and_links_and_need_no_approval():
    async def approve(block):
        asked.append(block.code)
        return True

    asked = []
    async with Backend(on="laptop", approve=approve) as backend:
        workspace = Workspace(backend)
        await workspace.run("mkdir d; echo echo ran >d/x; chmod +x d/x; ln -s x d/link; mkdir -m 555 shut", shell=True)
        await workspace.copy("d", "-copy")
        await workspace.move("-copy", "/workspace/moved")
        with pytest.raises(OSError, match="Permission denied"):
            await backend.move("/work/d", "/work/shut/d")
        assert not await workspace.exists("d/x/below")
        with pytest.raises(ValueError, match="NUL"):
            await workspace.read_bytes("a\0b")
        assert len(asked) == 1
        result = await workspace.run("cd /workspace/moved; ./x; readlink link", shell=True)
        assert result.stdout == "ran\nx\n"


async def test_a_mock_has_a_working_folder_and_no_files():
    backend = Backend(mock="")
    assert (await backend.working_dir(), backend.ref) == ("/work", None)
    with pytest.raises(playpen.Error, match="mock="):
        await backend.read_bytes("/work/f")


def shell_agent(**settings):
    """Returns an agent that runs its prompt as a command, and answers with the output."""

    def reply(messages, info):
        last = messages[-1].parts[-1]
        is_prompt = isinstance(last, UserPromptPart)
        return ModelResponse(
            [ToolCallPart("shell", {"command": last.content}) if is_prompt else TextPart(last.content)]
        )

    async def shell(ctx: RunContext, command: str) -> str:
        return (await ctx.workspace.run(command, shell=True)).stdout

    return Agent(FunctionModel(reply), tools=[shell], capabilities=[Workspaces(on="laptop", **settings)])


async def test_a_conversation_resumes_in_another_process():
    program = """
import sys, test_pydantic_ai
sys.stdout.buffer.write(test_pydantic_ai.shell_agent().run_sync("echo kept | tee /tmp/f").all_messages_json())
"""
    before = set(rig.workspaces())
    saved = subprocess.check_output([sys.executable, "-Bc", program], cwd=rig.REPO / "python/tests")
    history = ModelMessagesTypeAdapter.validate_json(saved)
    [name] = set(rig.workspaces()) - before
    assert (await shell_agent().run("cat /tmp/f", message_history=history)).output == "kept\n"
    with pytest.raises(playpen.Refused, match="memory"):
        await shell_agent(memory="200M").run("cat /tmp/f", message_history=history)
    rig.playpen_cli("workspaces", "remove", name)
    with pytest.raises(WorkspaceUnavailableError):
        await shell_agent().run("cat /tmp/f", message_history=history)
    assert set(rig.workspaces()) == before


async def test_a_ref_cannot_lead_to_another_workspace_of_the_users():
    async with Backend(name="private", on="laptop") as private:
        await private.write_bytes("/work/f", b"mine")
        for agent in (shell_agent(), shell_agent(name="public")):
            with pytest.raises(UserError):
                await agent.run("cat f", workspace=private.ref)
        assert (await shell_agent(name="private").run("cat f", workspace=private.ref)).output == "mine"
