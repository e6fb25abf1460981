"""For smolagents: `CodeAgent(tools, model, executor=Executor())`."""

from __future__ import annotations

import inspect
import re
import secrets
import warnings
from typing import TYPE_CHECKING, Any

from . import _smolagents_guest
from ._adapter import missing
from ._errors import Error, WorkspaceGone
from ._remote import Remote, RemoteSettings
from ._result import Result
from ._session import DEFAULT_TIMEOUT

try:
    from smolagents import Tool, serialization
    from smolagents.local_python_executor import CodeOutput, PythonExecutor
    from smolagents.tools import get_tools_definition_code

    from . import _smolagents_answer
except ImportError as e:
    raise missing(__name__, "smolagents>=1.26") from e

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Executor"]

# The value of a step that has called final_answer starts with this.
_ANSWERED = "Final answer: "
# This builtin holds the token of the set-up that the interpreter has been given.
_MARK = "_playpen_setup"
_SETUP_TIMEOUT = 600
_NEW_WORKSPACE = "[playpen] The workspace was destroyed, so this step ran in a new one. Files and variables are lost.\n"
_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


class Executor(PythonExecutor):  # type: ignore[misc]
    """Runs an agent's steps as the cells of one workspace, which the first creates and `cleanup` removes."""

    def __init__(self, **settings: Unpack[RemoteSettings]) -> None:
        if settings.get("timeout") is None:
            settings["timeout"] = DEFAULT_TIMEOUT
        self._settings = settings
        self._remote = Remote("smolagents", **settings)
        self._tools: dict[str, str] = {}
        self._variables = _serialize({})
        self._token = secrets.token_hex(8)
        # What the model has yet to be told.
        self._news = ""

    @property
    def name(self) -> str:
        """The workspace's name, for `playpen diff` and `playpen.Workspace`."""
        return self._remote.name

    def send_variables(self, variables: dict[str, Any]) -> None:
        """Keeps them for the interpreter, which gets them with the tools or before the next step."""
        self._variables = _serialize(variables)
        self._token = secrets.token_hex(8)

    def send_tools(self, tools: dict[str, Tool]) -> None:
        """Defines the tools in the interpreter, from their source. It installs no package."""
        self._tools = {name: _source_of(name, tool) for name, tool in tools.items()}
        self._token = secrets.token_hex(8)
        if self._remote.mock is None:
            self._prepare()

    def __call__(self, code_action: str) -> CodeOutput:
        """Runs a step. One that fails raises playpen.Error, which the agent shows to its model."""
        if self._remote.mock is None:
            self._prepare()
        result = self._remote.cell(code_action)
        logs, self._news = self._news + result.answer, ""
        if self._remote.mock is not None and result.ok and "final_answer(" in code_action:
            return CodeOutput(output=result.stdout, logs="", is_final_answer=True)
        if result.exit_code != 0:
            raise Error(f"The code ended with status {result.exit_code}.\n{logs}")
        if (result.value or "").startswith(_ANSWERED) and (encoded := self._take_answer()) is not None:
            return CodeOutput(output=_printable(_smolagents_answer.decode(encoded)), logs=logs, is_final_answer=True)
        return CodeOutput(output=_printable(result.value), logs=logs, is_final_answer=False)

    def cleanup(self) -> None:
        """Removes a workspace that it has made. A later run starts in a new one."""
        self._remote.close()
        self._remote, self._news = Remote("smolagents", **self._settings), ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup()

    @property
    def _answer_path(self) -> str:
        return f"/tmp/playpen-answer-{self._token}.json"

    def _prepare(self) -> None:
        """Sends the tools and variables, unless the interpreter still has them."""
        try:
            mark = self._own_cell(f"__import__('builtins').__dict__.get({_MARK!r})").value
        except WorkspaceGone:
            if self._settings.get("name") is not None:
                raise
            self.cleanup()
            mark, self._news = None, _NEW_WORKSPACE
        if mark == repr(self._token):
            return
        result = self._own_cell(self._setup_code())
        if not result.ok:
            hint = "a package that they need must be on the machine, or in wheels= or container="
            raise Error(f"the agent's tools and variables could not be set up; {hint}\n{result.answer}")

    def _own_cell(self, code: str) -> Result:
        """Runs code that is not the model's, and so needs no approval."""
        result = self._remote.open().cell(code, timeout=_SETUP_TIMEOUT, out=f"playpen-out/{self.name}")
        if result.restarted:
            self._news += result.advice
        return result

    def _setup_code(self) -> str:
        setup = {
            "serializer": inspect.getsource(serialization),
            "variables": self._variables,
            "tools": self._tools,
            "answer_path": self._answer_path,
            "answer_label": _ANSWERED,
        }
        program = inspect.getsource(_smolagents_guest)
        program += f"\ninstall(setup, variables)\nimport builtins\nbuiltins.{_MARK} = {self._token!r}\n"
        # An earlier step may have given the name `exec` to something else.
        return f"__import__('builtins').exec({program!r}, {{'setup': {setup!r}, 'variables': (lambda: 0).__globals__}})"

    def _take_answer(self) -> bytes | None:
        """Returns what final_answer has written, or None if the step's value only looks like an answer."""
        workspace = self._remote.open()
        try:
            encoded = workspace.read(self._answer_path)
        except FileNotFoundError:
            return None
        workspace.delete(self._answer_path)
        return encoded


def _serialize(variables: dict[str, Any]) -> str:
    try:
        return str(serialization.SafeSerializer.dumps(variables, allow_pickle=False))
    except serialization.SerializationError as e:
        raise TypeError(f"{e}; give additional_args plain values, or put a file in work_dir=") from None


def _source_of(name: str, tool: object) -> str:
    if not isinstance(tool, Tool):
        raise TypeError(f"{name} is a managed agent, which cannot run in the sandbox; give it a run of its own")
    for parameter in inspect.signature(type(tool)).parameters.values():
        has_default = parameter.default is not parameter.empty
        if has_default and getattr(tool, parameter.name, parameter.default) != parameter.default:
            message = f"the tool {name} is made anew in the sandbox, with the default for {parameter.name}="
            warnings.warn(f"{message}; put the value in its class", stacklevel=2)
    try:
        return str(get_tools_definition_code({name: tool}))
    except (TypeError, OSError) as e:
        hint = "define it in a file of yours, and give tools= again to an agent that you load"
        raise TypeError(f"the tool {name} has no source to send to the sandbox; {hint}") from e


def _printable(value: object) -> object:
    """Keeps text from driving the terminal, on which the agent prints it. Text in a list or a dict is shown quoted."""
    return _CONTROL_CODES.sub("\ufffd", value) if isinstance(value, str) else value
