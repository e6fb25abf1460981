"""The adapters, in the real frameworks."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ag2 import Agent
from ag2.events import ToolCallEvent, ToolResultEvent
from ag2.testing import TestConfig as ScriptedConfig
from ag2.tools import SandboxCodeTool
from ag2.tools.code import CodeEnvironment
from autogen import ConversableAgent
from autogen.coding import CodeExecutor as ClassicCodeExecutor
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeExecutor
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from autogen_ext.models.replay import ReplayChatCompletionClient
from PIL import Image

import rig
import table
from playpen import ag2, ag2classic, autogen

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:Using LocalCommandLineCodeExecutor")]


@pytest.mark.parametrize("framework", ["autogen", "ag2classic", "ag2"])
def test_a_conversation_fails_corrects_itself_and_gets_its_plot(framework):
    before = rig.workspaces()
    example = rig.REPO / f"examples/agents/{framework}_chat.py"
    chat = subprocess.check_output([sys.executable, example, "laptop"], text=True)
    assert re.search(
        r"(?s)no attribute 'bar'.*drew 3 bars\n\[playpen\] Files that came back: plot.png.*TERMINATE", chat
    )
    with Image.open("playpen-out/chat/plot.png") as plot:
        assert (plot.size, plot.getpixel((30, 0)), plot.getpixel((10, 0))) == ((60, 70), 60, 255)
    runs = rig.ask("runs", "--limit=3")
    assert [(r["machine"], r["exit_code"]) for r in runs] == [("laptop", 0), ("laptop", 1), ("laptop", 0)]
    assert rig.workspaces() == before


async def execute(executor, *blocks, token=None):
    result = await executor.execute_code_blocks([CodeBlock(*b) for b in blocks], token or CancellationToken())
    return result.exit_code, result.output


async def both(*blocks, timeout=60):
    async with LocalCommandLineCodeExecutor(timeout=timeout) as theirs, autogen.Executor(timeout=timeout) as ours:
        return await asyncio.gather(execute(theirs, *blocks), execute(ours, *blocks))


@pytest.mark.parametrize(
    "blocks",
    [
        [],
        [("print('é✓', end='')", "python"), ("print(2)", "Python"), ("print(3)", "py")],
        [("echo a", "sh"), ("echo {b,c}", "bash"), ("echo d", "SHELL")],
        [("import sys; print('out'); print('err', file=sys.stderr)", "python")],
        [("echo first; exit 7", "sh"), ("echo second", "sh")],
        [("x = 1", "python"), ("print('x' in globals(), __name__)", "python")],
        [("echo kept > f", "sh"), ("print(open('f').read())", "python")],
        [("# filename: m.py\nX = 4", "python"), ("import m; print(m.X)", "python")],
        [("# plot.py\nimport os; print(os.path.exists('plot.py'))", "python")],
        [("print(1)\r\nprint(2)\r\n", "python")],
        [("raise ValueError('no')", "python")],
        [("def (", "python")],
        [("no-such-command", "bash")],
    ],
)
async def test_it_agrees_with_the_local_executor(blocks):
    def comparable(exit_code, output):
        """Leaves out what the guide lists: the block's path, and Playpen's own lines."""
        return exit_code, re.sub(r"(/\S*/)?(tmp_code_\w+|block)\.\w+|\[playpen\] .*\n", "", output)

    theirs, ours = await both(*blocks)
    assert comparable(*ours) == comparable(*theirs)


@pytest.mark.parametrize(
    ("block", "exit_codes"),
    [
        (("{}", "json"), (1, 1)),
        (("# filename: ../a.py\n1", "python"), (1, 1)),
        (("", "python"), (0, 1)),
        (("1", "python3"), (1, 0)),
        (("true\r\n", "sh"), (127, 0)),
        (("kill -9 $$", "sh"), (-9, 137)),
    ],
)
async def test_the_listed_differences(block, exit_codes):
    theirs, ours = await both(block)
    assert (theirs[0], ours[0]) == exit_codes


async def test_both_time_out_but_only_ours_keeps_the_output():
    theirs, ours = await both(("echo before; exec sleep 30", "sh"), timeout=2)
    assert (theirs, ours[0], ours[1][:7]) == ((124, "\nTimeout"), 124, "before\n")


async def test_autogens_token_kills_the_job_and_restart_empties_the_workspace():
    async with autogen.Executor() as executor:
        token = CancellationToken()
        task = asyncio.create_task(execute(executor, ("touch f; echo token is up; sleep 300", "sh"), token=token))
        await asyncio.to_thread(rig.eventually, lambda: rig.has_printed("token is up"))
        token.cancel()
        exit_code, output = await task
        assert (exit_code, output[:11], rig.ask("show", "last")["state"]) == (130, "token is up", "cancelled")
        assert (await execute(executor, ("echo ran", "sh"), token=token))[0] == 130
        assert await execute(executor, ("ls", "sh")) == (0, "f\n")
        await executor.restart()
        assert await execute(executor, ("ls", "sh")) == (0, "")
    assert executor.workspace not in rig.workspaces()


async def test_autogen_saves_and_loads_it_but_never_without_its_approver():
    saved = autogen.Executor(mock="hi", allow=["a.test"], work_dir=Path("w")).dump_component()
    loaded = CodeExecutor.load_component(saved.model_dump(mode="json"))
    assert (await execute(loaded, ("1", "py")), loaded.dump_component()) == ((0, "hi"), saved)
    with pytest.raises(ValueError, match="cannot be saved"):
        autogen.Executor(approve=lambda block: False).dump_component()


def test_classic_runs_no_json_and_restarts():
    with ag2classic.Executor() as executor:
        assert isinstance(executor, ClassicCodeExecutor)

        def reply(message):
            result = executor.execute_code_blocks(executor.code_extractor.extract_code_blocks(message))
            return result.exit_code, result.output

        exit_code, output = reply("```sh\r\ntouch f\r\n```\n```json\n{}\n```")
        assert exit_code == 1
        assert "unknown language 'json'" in output
        assert reply("```sh\nls\n```") == (0, "f\n")
        executor.restart()
        assert reply("```sh\nls\n```") == (0, "")
    assert executor.workspace not in rig.workspaces()


async def test_ag2_takes_calls_at_once_and_refuses_other_languages():
    async with ag2.Environment() as environment:
        assert isinstance(environment, CodeEnvironment)
        results = await asyncio.gather(*(environment.run("echo >> ~/n; wc -l < ~/n", "bash") for _ in range(3)))
        assert sorted(r.output for r in results) == ["1\n", "2\n", "3\n"]
        assert (await environment.run("1", "typescript")).exit_code == 1


async def chat_with_autogen(replies, **settings):
    async with autogen.Executor(**settings) as executor:
        coder = AssistantAgent("coder", model_client=ReplayChatCompletionClient([*replies, "TERMINATE"]))
        agents = [coder, CodeExecutorAgent("runner", code_executor=executor)]
        team = RoundRobinGroupChat(agents, termination_condition=TextMentionTermination("TERMINATE"))
        return [message.content for message in (await team.run(task="Plot.")).messages if message.source == "runner"]


async def chat_with_ag2classic(replies, **settings):
    script = iter([*replies, None])
    coder = ConversableAgent("coder", llm_config=False, human_input_mode="NEVER")
    coder.register_reply(ConversableAgent, lambda *_, **__: (True, next(script)))
    with ag2classic.Executor(**settings) as executor:
        runner = ConversableAgent("runner", human_input_mode="NEVER", code_execution_config={"executor": executor})
        chat = runner.initiate_chat(coder, message="Plot.", silent=True)
    return [message["content"] for message in chat.chat_history[2::2]]


async def chat_with_ag2(replies, **settings):
    blocks = [
        {"code": reply.removeprefix("```python\n").removesuffix("```"), "language": "python"} for reply in replies
    ]
    model = ScriptedConfig(*(ToolCallEvent("run_code", arguments=json.dumps(block)) for block in blocks), "Done.")
    async with ag2.Environment(**settings) as environment:
        reply = await Agent("coder", config=model, tools=[SandboxCodeTool(environment)]).ask("Plot.")
        return [e.result.parts[0].content for e in await reply.history.get_events() if isinstance(e, ToolResultEvent)]


@pytest.mark.filterwarnings("ignore:No approval function")
@pytest.mark.parametrize("chat", [chat_with_autogen, chat_with_ag2classic, chat_with_ag2])
async def test_an_agent_loads_a_csv_and_plots_it_over_several_steps(chat, science):
    Path("w").mkdir()
    Path("w/sales.csv").write_text(table.CSV)
    answers = await chat([f"```python\n{step}```" for step in table.STEPS], work_dir="w", wheels=science, stateful=True)
    expected = ["loaded 6 rows", "kept 3 rows", "KeyError", "plotted 15 in all; the file has 3 rows"]
    assert all(words in answer for words, answer in zip(expected, answers, strict=True)), answers
    with Image.open("w/sales.png") as plot:
        assert table.count_bars(plot) == 3
    assert Path("w/sales.csv").read_text() == table.CSV
