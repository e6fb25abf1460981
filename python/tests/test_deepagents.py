"""What is particular to the adapter of Deep Agents. test_remote.py has the rest."""

import asyncio
import runpy
import subprocess
import sys

import pytest
from deepagents import create_deep_agent
from deepagents.middleware.summarization import SummarizationMiddleware
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

import playpen
import rig
from playpen import deepagents
from playpen.deepagents import Sandbox

_model = runpy.run_path(str(rig.REPO / "examples/agents/deepagents_model.py"))
call, says = _model["call"], _model["says"]


@pytest.fixture(scope="module")
def sandbox(fleet):
    with Sandbox(on="laptop") as sandbox:
        yield sandbox


def tool_results(sandbox, *calls):
    messages = create_deep_agent(says(*calls, "Done."), backend=sandbox).invoke({"messages": "Go."})["messages"]
    return [message.text for message in messages if message.type == "tool"]


def test_an_agent_fixes_a_test_and_apply_makes_it_pass_on_the_host(science):
    def tests_on_the_host():
        command = [sys.executable, "-Bc", "import test_shop; test_shop.test_total()"]
        return subprocess.run(command, cwd="playpen-out/shop", capture_output=True).returncode

    chat = subprocess.check_output(
        [sys.executable, rig.REPO / "examples/agents/deepagents_fix.py", "laptop"], text=True
    )
    assert chat.index("1 failed") < chat.index("1 passed") < chat.index(" M shop.py")
    assert tests_on_the_host() == 1
    diff = rig.playpen_cli("diff", "shop-fix")
    assert (diff.count("diff --git"), "+    return price * count\n" in diff) == (1, True)
    rig.playpen_cli("apply", "--yes", "shop-fix")
    assert tests_on_the_host() == 0
    rig.playpen_cli("workspaces", "remove", "shop-fix")


def test_a_large_result_is_saved_for_the_model_to_read(sandbox):
    large = call("execute", command="seq 100000")
    path = f"/large_tool_results/{large.tool_calls[0]['id']}"
    pointer, page = tool_results(sandbox, large, call("read_file", file_path=path, offset=54320, limit=1))
    assert (path in pointer, "54321" in pointer, "54321" in page) == (True, False, True)


def test_the_history_is_saved_and_added_to(sandbox):
    summarise = SummarizationMiddleware(
        says("Summary.", "Summary."), backend=sandbox, trigger=("messages", 3), keep=("messages", 1)
    )
    agent = create_agent(says("Yes.", "Yes."), middleware=[summarise], checkpointer=InMemorySaver())
    for topic in ("apples", "pears"):
        turns = [HumanMessage(f"{topic} " + "好" * 7000), AIMessage("I see."), HumanMessage("And?")]
        agent.invoke({"messages": turns}, {"configurable": {"thread_id": "t"}})
    saved = sandbox.execute("cat /conversation_history/*").output
    assert (saved.count("apples"), saved.count("pears")) == (1, 1)


def test_an_edit_that_is_too_long_for_one_argument(sandbox):
    sandbox.write("/tmp/long", "é")
    assert sandbox.edit("/tmp/long", "é", "é" * 24000).error is None
    assert sandbox.download_files(["/tmp/long"])[0].content.decode() == "é" * 24000


def test_timeouts():
    with Sandbox(on="laptop", timeout=1) as sandbox:
        assert sandbox.id == sandbox.name
        stopped = sandbox.execute("printf 'so far'; sleep 600")
        assert stopped.exit_code == 124
        assert stopped.output.startswith("so far\n[playpen] The code was stopped at its time limit")
        assert [sandbox.execute("sleep 1.2", timeout=timeout).exit_code for timeout in (60, 0)] == [0, 0]


def test_long_output_keeps_its_start_and_its_end(sandbox):
    response = sandbox.execute("seq 500000; echo end >&2; exit 3")
    assert (response.truncated, response.exit_code, len(response.output) <= 1 << 20) == (True, 3, True)
    assert (response.output[:4], response.output[-11:]) == ("1\n2\n", "500000\nend\n")


def test_a_file_tool_answers_in_full_or_with_an_error(sandbox, monkeypatch):
    sandbox.execute("cd /tmp; yes $(printf %01000d 0) | head -2000 >some; yes $(printf %01000d 0) | head -11000 >many")
    assert len(sandbox.grep("0", "/tmp/some").matches) == 2000
    assert "10 MiB" in sandbox.grep("0", "/tmp/many").error
    sandbox.execute("mkfifo /tmp/pipe")
    monkeypatch.setattr(deepagents, "DEFAULT_EXECUTE_TIMEOUT", 0.5)
    assert "time limit" in sandbox.grep("0", "/tmp/pipe").error
    with playpen.Workspace(on="laptop", live=True, env={"PATH": "/work"}) as without_python:
        without_python.exec(["/bin/ln", "-s", "/bin/bash"])
        assert "python3" in Sandbox(name=without_python.name).ls("/work").error


@pytest.mark.anyio
@pytest.mark.parametrize("form", ["", "a"])
async def test_a_loss_is_kept_from_the_file_tools_and_told_to_the_next_command(sandbox, form):
    async def use(tool, *args):
        answer = getattr(sandbox, form + tool)(*args)
        return await answer if form else answer

    sandbox.execute("echo text >/tmp/f; sleep 600 >/dev/null 2>&1 &")
    sandbox.execute("kill -9 -1")
    assert (await use("read", "/tmp/f")).file_data["content"].strip() == "text"
    assert (await use("execute", "echo out")).output.startswith("out\n[playpen] Note that since the command before")
    assert (await use("execute", "echo out")).output == "out\n"


@pytest.mark.anyio
async def test_the_file_tools_are_not_put_to_approve_and_run_none_of_the_models_code():
    asked = []
    with Sandbox(on="laptop", approve=asked.append) as sandbox:
        sandbox.write("/work/json.py", "open('/work/ran', 'w')\n")
        for tool, args in [
            ("write", ("/work/f", "a")),
            ("edit", ("/work/f", "a", "aa", True)),
            ("read", ("/work/f",)),
            ("ls", ("/work",)),
            ("grep", ("a", "/work")),
            ("glob", ("*", "/work")),
        ]:
            assert getattr(sandbox, tool)(*args).error is None
            assert (await getattr(sandbox, "a" + tool)(*args)).error is None
        assert (await sandbox.adelete("/work/f")).error is None
        assert [entry["path"] for entry in sandbox.ls("/work").entries] == ["/work/json.py"]
    assert asked == []


def test_the_file_tools_cannot_drive_a_terminal_and_a_download_is_exact(sandbox):
    content = b"\x1b]0;title\x07"
    sandbox.upload_files([("/tmp/odd/\x1b[2J.txt", content), ("/tmp/odd/f.txt", content)])
    answers = tool_results(
        sandbox,
        call("read_file", file_path="/tmp/odd/f.txt"),
        call("grep", pattern="title", path="/tmp/odd", output_mode="content"),
    )
    sandbox.execute(r"touch /tmp/odd/$'\x9b2J'")
    answers += [entry["path"] for entry in sandbox.ls("/tmp/odd").entries if "2J" in entry["path"]]
    assert [("\x1b" in answer, "\ufffd" in answer) for answer in answers] == [(False, True)] * 4
    assert sandbox.download_files(["/tmp/odd/f.txt"])[0].content == content


def test_transfers_and_file_tools_answer_with_errors(sandbox):
    paths = ["/usr/f", "/work", "f", "/a\0b", "/tmp/fine", "/tmp/fine/below"]
    errors = [response.error for response in sandbox.upload_files([(path, b"") for path in paths])]
    assert errors == ["permission_denied", "is_directory", "invalid_path", "invalid_path", None, "invalid_path"]
    for other, words in [(Sandbox(name="absent"), "no workspace named"), (Sandbox(mock="42"), "mock=")]:
        for answer in (other.ls("/work"), *other.download_files(["/f"]), *other.upload_files([("/f", b"")])):
            assert words in answer.error


@pytest.mark.anyio
async def test_cancelling_the_task_kills_the_command(sandbox):
    command = asyncio.create_task(sandbox.aexecute("echo up780; exec sleep 780"))
    await asyncio.to_thread(rig.eventually, lambda: rig.has_printed("up780"))
    command.cancel()
    with pytest.raises(asyncio.CancelledError):
        await command
    assert "780" not in sandbox.execute("cat /proc/[0-9]*/cmdline").output
