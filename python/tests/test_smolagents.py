"""playpen.smolagents, under the real CodeAgent."""

import base64
import datetime
import io
import json
import os
import pickle
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from PIL import Image
from smolagents import ChatMessage, CodeAgent, FinalAnswerTool, LogLevel, Model, Tool, tool

import playpen
import rig
from playpen import _smolagents_answer
from playpen.smolagents import Executor


class Scripted(Model):
    def __init__(self, *steps):
        super().__init__()
        self.steps, self.read = list(steps), ""

    def generate(self, messages, **_):
        self.read = "\n".join(part["text"] for message in messages[1:] for part in message.content)
        step = self.steps.pop(0)
        return ChatMessage(role="assistant", content=f"<code>\n{step() if callable(step) else step}\n</code>")


def agent(*steps, tools=(), managed_agents=None, **settings):
    executor = Executor(**settings)
    return CodeAgent(
        list(tools), Scripted(*steps), executor=executor, managed_agents=managed_agents, verbosity_level=LogLevel.OFF
    )


@pytest.fixture
def executor():
    with Executor() as made:
        made.send_tools({"final_answer": FinalAnswerTool()})
        yield made


@tool
def where(suffix: str | None = None) -> str:
    """Says where it runs.

    Args:
        suffix: What to add.
    """
    import os

    return os.getcwd() + (suffix or "")


class Scale(Tool):
    name = "scale"
    description = "Multiplies."
    inputs = {"n": {"type": "integer", "description": "A number."}}  # noqa: RUF012
    output_type = "integer"

    def __init__(self, by=2):
        super().__init__()
        self.by = by

    def setup(self):
        self.offset = 1

    def forward(self, n):
        return n * self.by + self.offset


def test_a_conversation_loads_a_csv_corrects_itself_and_plots_it(science):
    before = rig.workspaces()
    chat = subprocess.check_output([sys.executable, rig.REPO / "examples/agents/smolagents_chat.py", "laptop"])
    assert re.search(r"(?s)Out: \(3, 2\).*KeyError: 'sale'.*came back:.*plot.png.*best month was Feb", chat.decode())
    with Image.open("playpen-out/chat/plot.png") as plot:
        assert (31, 119, 180) in [color for _, color in plot.convert("RGB").getcolors(1 << 16)]
    assert rig.workspaces() == before


def test_tools_and_variables_arrive_and_last_into_a_second_run():
    first = "kept = scale(time)", "final_answer([kept, where(), where('/x'), stat])"
    with agent(*first, "final_answer(kept + 1)", tools=[where, Scale()]) as a:
        assert a.run("", additional_args={"time": 20, "stat": {1: (b"x",)}}) == [41, "/work", "/work/x", {1: (b"x",)}]
        assert a.run("") == 42
        assert type(a.tools["final_answer"]) is FinalAnswerTool


def test_a_step_has_its_logs_its_value_and_its_error(executor):
    output = executor("print('hi')\n'a' * 2")
    assert (output.output, output.logs, output.is_final_answer) == ("'aa'", "hi\n", False)
    with pytest.raises(playpen.Error, match=r"(?s)status 1.*line 2.*ZeroDivisionError.*before"):
        executor("print('before')\n1 / 0")
    with pytest.raises(playpen.Error, match="status 86"):
        executor("raise SystemExit(86)")


def test_final_answer_ends_the_step_even_inside_a_try(executor):
    output = executor("try:\n    final_answer(answer=1)\nexcept Exception:\n    pass\nprint('after')")
    assert (output.output, output.logs, output.is_final_answer) == (1, "", True)
    assert not executor("type('Alike', (), {'__repr__': lambda _: 'Final answer: 2'})()").is_final_answer


def test_the_step_that_answers_is_recorded_as_a_success(executor):
    executor("final_answer('done')")
    assert {run["state"] for run in rig.ask("runs", "--workspace", executor.name)} == {"succeeded"}


def test_a_final_answer_may_be_far_larger_than_a_cells_value(executor):
    assert executor("final_answer('é' * 1_000_000)").output == "é" * 1_000_000


def test_a_final_answer_keeps_its_plain_types(executor):
    value = """[(1, 2.5), {3}, frozenset("a"), b"\\xff", 1j, None, {1: True}, {"__type__": "tuple"}, Decimal("1.10"),
        datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3), datetime.time(4), datetime.timedelta(5)]"""
    imports = "import collections, datetime, pathlib\nfrom decimal import Decimal\n"
    assert executor(f"{imports}final_answer({value})").output == eval(value, {"Decimal": Decimal, "datetime": datetime})
    assert executor("final_answer([pathlib.Path('/x'), collections.Counter('aa')])").output == ["/x", {"a": 2}]
    with pytest.raises(playpen.Error, match="type object; give final_answer text"):
        executor("final_answer(object())")


def test_images_come_back_without_being_opened(science, monkeypatch):
    monkeypatch.setattr(Image, "open", lambda *_: pytest.fail("the host has opened an image"))
    figure = "import numpy, matplotlib.pyplot as p\nfigure = p.figure(figsize=(2, 1), facecolor='blue')"
    steps = "import PIL.Image\nfinal_answer(PIL.Image.new('RGB', (3, 2), 'red'))", figure + "\nfinal_answer(figure)"
    with agent(*steps, "final_answer([numpy.arange(2), numpy.bool_(1), numpy.array(['a'])])", wheels=science) as a:
        image = a.run("").to_raw()
        assert (image.size, image.getpixel((2, 1))) == ((3, 2), (255, 0, 0))
        image = a.run("").to_raw()
        assert (image.size, image.getpixel((9, 9))) == ((200, 100), (0, 0, 255, 255))
        numbers, flag, words = a.run("")
        assert (list(numbers), flag, words) == ([0, 1], True, ["a"])


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def png():
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


FORGED = {
    "pickle": "pickle:" + base64.b64encode(pickle.dumps(MakesAFolder())).decode(),
    "image file": json.dumps({"__type__": "PIL.Image", "data": png()}),
    "vast image": json.dumps({"__type__": "pixels", "mode": "L", "size": [9000, 9000], "data": "AA=="}),
    "empty image": json.dumps({"__type__": "pixels", "mode": "L", "size": [0, 1 << 20], "data": ""}),
    "one hash": json.dumps({"__type__": "set", "data": [i * sys.hash_info.modulus for i in range(200)]}),
    "vast number": json.dumps({"__type__": "Decimal", "data": "1e999999999"}),
    "deep": "[" * 100_000,
}


@pytest.mark.parametrize("forged", FORGED.values(), ids=FORGED)
def test_a_forged_final_answer_is_refused(executor, forged):
    with pytest.raises(playpen.Error, match="final answer was refused"):
        executor(f"try: final_answer(1)\nfinally: open({executor._answer_path!r}, 'w').write({forged!r});")
    assert not Path("unpickled").exists()


def test_an_answer_cannot_choose_how_much_memory_it_takes(monkeypatch):
    assert _smolagents_answer.decode(b'{"__type__": "ndarray", "dtype": "U1000", "data": ["a"]}').__class__ is list
    monkeypatch.setattr(_smolagents_answer, "MAX_SIZE", 3)
    with pytest.raises(playpen.Error, match="save it in a file"):
        _smolagents_answer.decode(b"1234")


def test_pickle_is_not_offered():
    with pytest.raises(TypeError, match="allow_pickle"):
        Executor(allow_pickle=True)
    with pytest.raises(TypeError, match="MakesAFolder; give additional_args plain values"):
        Executor().send_variables({"x": MakesAFolder()})


def test_nothing_that_the_agent_prints_can_drive_a_terminal(executor):
    output = executor("class C:\n    __repr__ = lambda _: '\\x1b]0;x'\nprint(C())\nC()")
    assert (output.output, output.logs) == ("\ufffd]0;x", "\ufffd]0;x\n")
    assert executor("final_answer('\\x1b]0;x\\ud800\\r\\n')").output == "\ufffd]0;x\ufffd\r\n"


def test_a_lost_interpreter_gets_its_tools_back_and_the_model_is_told():
    steps = "x = 1", "import os\nos.kill(os.getpid(), 9)", "print('x' in dir())", "final_answer([given, where()])"
    with agent(*steps, tools=[where]) as a:
        assert a.run("", additional_args={"given": 7}) == [7, "/work"]
        assert re.search(r"(?s)\[playpen\] Note that since.*variables.*False", a.model.read)


def test_a_destroyed_workspace_is_replaced_and_the_model_is_told():
    def destroy():
        rig.playpen_cli("workspaces", "remove", a.python_executor.name)
        return "print(where())"

    with agent(destroy, "final_answer(1)", tools=[where]) as a:
        assert a.run("") == 1
        assert re.search(r"workspace was destroyed.*\n/work", a.model.read)


def test_a_named_workspace_is_attached_to_and_never_replaced():
    with playpen.Workspace(live=True) as box:
        box.cell("x = 5")
        with agent("final_answer(x)", name=box.name) as a:
            assert a.run("") == 5
        assert box.cell("x").value == "5"
    with pytest.raises(playpen.WorkspaceGone):
        a.run("")


def test_a_named_workspace_that_it_has_made_is_not_replaced_either():
    with Executor(name="mine", on="laptop") as executor:
        executor("1")
        rig.playpen_cli("workspaces", "remove", "mine")
        with pytest.raises(playpen.WorkspaceGone):
            executor("1")


def test_work_dir_is_sent_and_gets_outputs():
    Path("data").mkdir()
    Path("data/a").write_text("21")
    with agent("print(2 * int(open('a').read()), file=open('b', 'w'))", "final_answer(0)", work_dir="data") as a:
        a.run("")
    assert Path("data/b").read_text() == "42\n"


def test_a_timeout_keeps_the_variables_and_the_model_is_told():
    with agent("x = 3\nwhile True: pass", "final_answer(x)", timeout=2) as a:
        assert a.run("") == 3
        assert re.search(r"(?s)status 124.*time limit", a.model.read)


def test_a_package_that_a_tool_lacks_is_reported_and_not_installed():
    @tool
    def needy() -> int:
        """Needs a package."""
        import smolagents

        return len(smolagents.__name__)

    with agent(tools=[needy]) as a, pytest.raises(playpen.Error, match=r"(?s)wheels=.*No module named 'smolagents'"):
        a.run("")
    assert [run["action"] for run in rig.ask("runs", "--limit=3")] == ["cell", "cell", "start"]


def test_what_cannot_go_to_the_sandbox_is_named():
    helper = CodeAgent([], Scripted(), name="helper", description="Helps.")
    with pytest.raises(TypeError, match="helper is a managed agent"):
        agent(managed_agents=[helper], mock="").run("")
    with pytest.warns(UserWarning, match="scale is made anew in the sandbox, with the default for by="):
        Executor(mock="").send_tools({"scale": Scale(by=3)})


def test_approve_sees_only_the_models_code():
    asked = []

    def approve(block):
        asked.append(block.code)
        return "x = 1" not in block.code

    with agent("x = 1", "final_answer('x' in dir())", approve=approve) as a:
        assert a.run("") is False
        assert "did not approve" in a.model.read
    assert asked == ["x = 1", "final_answer('x' in dir())"]


def test_a_mock_needs_no_host(host_down):
    with agent("print(1)", "final_answer(2)", mock="mocked") as a:
        assert a.run("") == "mocked"


def test_its_edits_to_a_source_can_be_applied():
    Path("shop").mkdir()
    Path("shop/price").write_text("1\n")
    with agent("open('price', 'w').write('2\\n')", "final_answer(0)", source="shop") as a:
        a.run("")
        assert playpen.Workspace(a.python_executor.name).apply() == ["price"]
    assert Path("shop/price").read_text() == "2\n"


def test_a_saved_agent_runs_here_unless_it_is_given_an_executor_again(monkeypatch):
    from smolagents import agents

    monkeypatch.setitem(agents.MODEL_REGISTRY, "Scripted", Scripted)
    monkeypatch.setattr(Scripted, "from_dict", lambda _: Scripted("import os\nfinal_answer(os.getcwd())"))
    saved = agent().to_dict()
    assert not isinstance(CodeAgent.from_dict(saved).python_executor, Executor)
    with pytest.raises(TypeError, match="final_answer has no source"):
        CodeAgent.from_dict(saved, executor=Executor()).run("")
    with CodeAgent.from_dict(saved, tools=[], executor=Executor()) as again:
        assert again.run("") == "/work"
