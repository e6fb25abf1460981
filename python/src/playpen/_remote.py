"""The core of the adapters whose frameworks bring their own tools, and ask only for commands and files."""

from __future__ import annotations

import asyncio
import shlex
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from threading import Event, Lock
from typing import TYPE_CHECKING

from . import _child, _mock
from ._approval import ask
from ._commands import Command, ExecOptions, check_names
from ._errors import Error, WorkspaceGone
from ._link import log
from ._options import with_framework
from ._output import Capture, OnOutput
from ._result import Block, Result
from ._run import StrPath
from ._session import Settings
from ._threads import in_thread
from ._work_dir import make_work_dir
from ._workspace import Workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack

# These say only where a workspace is, or how long to wait for it. All other options are part of its policy.
_NOT_POLICY = ("on", "local", "wait", "timeout", "patience", "labels")
# The most bytes that `capture` holds.
MAX_OUTPUT = 10 << 20
# Linux refuses an argument of 128 KiB, so a script of more bytes than this goes through stdin.
_MAX_SCRIPT = 100_000


class RemoteSettings(Settings, total=False):
    """The keyword arguments of those adapters."""

    name: str | None
    # A folder to copy in, for `playpen diff` and `playpen apply`.
    source: StrPath | None


class Remote:
    """Starts a live workspace at first use, or attaches to one. Safe for several threads."""

    def __init__(self, framework: str, *, writable_root: bool = False, **settings: Unpack[RemoteSettings]) -> None:
        check_names(settings, RemoteSettings)
        name, source = settings.pop("name", None), settings.pop("source", None)
        work_dir = settings.pop("work_dir", None)
        self._approve, self.mock = settings.pop("approve", None), settings.pop("mock", None)
        given = [option for option, value in settings.items() if value not in (None, False)]
        self._has_policy = source is not None or any(option not in _NOT_POLICY for option in given)
        # Whether it makes the workspace if there is none.
        self.may_make = name is None or self._has_policy or "on" in given or "local" in given
        settings["labels"] = with_framework(settings, framework)
        self._workspace = Workspace(name, live=True, source=source, writable_root=writable_root, **settings)  # type: ignore[misc]
        self.name = self._workspace.name
        self._opening = Lock()
        self._opened = self._made = False
        # Losses that were told to one of the adapter's own commands wait here for the model's next one.
        self._untold: SimpleQueue[str] = SimpleQueue()
        if self.mock is None:
            _child.find()
            self._workspace._link.work_dir = None if work_dir is None else make_work_dir(work_dir)

    @property
    def opened(self) -> bool:
        """Whether it has been used."""
        return self._opened

    @property
    def created(self) -> bool:
        """Whether it has had a workspace, even one that then failed to take `source`."""
        return self._opened or self._made

    @property
    def temporary(self) -> bool:
        """Whether its workspace is removed when it is collected, or when Python exits."""
        return self._workspace._link.temporary

    def keep(self) -> None:
        """Lets a workspace with no name outlast Python, as a named one does. Call it before the first use."""
        self._workspace._link.temporary = self._workspace._link.ends_with_python = False

    def stop_with_python(self) -> None:
        """Has the processes of a named workspace ended when Python has gone. Its files stay."""
        self._workspace._link.ends_with_python = True

    def open(self, cancel: Event | None = None) -> Workspace:
        """Returns the workspace, which is live. Raises WorkspaceGone if there is none to attach to."""
        if self.mock is not None:
            raise Error("mock= answers commands and has no files; leave it out to use them")
        link = self._workspace._link
        with self._opening:
            if self._opened:
                return self._workspace
            there = {"exists": False, "live": False} if link.temporary else link.describe()
            if not there["exists"] and not self.may_make:
                raise WorkspaceGone(f"there is no workspace named {self.name!r}; `playpen workspaces` lists them")
            link.begun = there["exists"]
            # A workspace that is live keeps its policy, and one that was stopped gets none that nobody has chosen.
            if not self._has_policy and (there["live"] or not self.may_make):
                link.is_to_be_live = False
            try:
                link.prepare(cancel or Event())
                self._opened = True
            finally:
                if not there["exists"]:
                    # A start that has failed or was cancelled may have made it all the same.
                    self._made = self._opened or link.describe()["exists"]
        return self._workspace

    async def aopen(self) -> Workspace:
        return self._workspace if self._opened else await in_thread(self.open)

    def close(self) -> None:
        """Removes a workspace that it has made. Any later use raises WorkspaceGone."""
        with self._opening:
            if self._made:
                self._workspace._link.discard()
                self._workspace._link.is_to_be_live = not self._opened
                self._made = False

    async def aclose(self) -> None:
        await in_thread(lambda _: self.close())

    def exec(self, command: Command, **how: Unpack[ExecOptions]) -> Result:
        """Like `Workspace.exec`, with `approve`, `mock` and `work_dir`. Read long output through `on_output`."""
        return self._exec(command, how, Event(), None)

    async def aexec(self, command: Command, **how: Unpack[ExecOptions]) -> Result:
        """Like `exec`. `on_output` is called on another thread."""
        loop = asyncio.get_running_loop()
        return await in_thread(lambda cancel: self._exec(command, how, cancel, loop))

    def capture(self, command: Command, *, own: bool = False, **how: Unpack[ExecOptions]) -> Result:
        """Like `exec`, with the output whole. Past MAX_OUTPUT the command is killed, and the result is `truncated`.

        `own` says that the adapter has written the command and will parse its output. Such a command is not put to
        `approve` or `mock`, and what it hears of a loss goes into the `advice` of the next one that is not `own`.
        """
        return self._capture(command, own, how, Event(), None)

    async def acapture(self, command: Command, *, own: bool = False, **how: Unpack[ExecOptions]) -> Result:
        loop = asyncio.get_running_loop()
        return await in_thread(lambda cancel: self._capture(command, own, how, cancel, loop))

    def cell(self, code: str, *, shown: str | None = None, on_output: OnOutput | None = None) -> Result:
        """Like `Workspace.cell`. `approve` and `mock` get `shown` in place of the code, if that is given."""
        cancel = Event()
        block = Block(code if shown is None else shown, "python", "")
        if answer := self._answer_without_running(block, on_output, cancel, None):
            return answer
        out = f"playpen-out/{self.name}"  # A work_dir takes its place.
        return self.open(cancel)._cell(code, {"on_output": on_output, "out": out}, cancel)

    def _exec(
        self, command: Command, how: ExecOptions, cancel: Event, loop: asyncio.AbstractEventLoop | None
    ) -> Result:
        block = Block(command if isinstance(command, str) else shlex.join(map(str, command)), "bash", "")
        if "\0" in block.code:
            raise ValueError("a command cannot hold a NUL character; write such data to a file, or use printf")
        if answer := self._answer_without_running(block, how.get("on_output"), cancel, loop):
            return answer
        return self._with_untold_losses(self._run(command, how, cancel))

    def _capture(
        self, command: Command, own: bool, how: ExecOptions, cancel: Event, loop: asyncio.AbstractEventLoop | None
    ) -> Result:
        how["on_output"] = output = Capture(MAX_OUTPUT, cancel.set)
        result = self._run(command, how, cancel) if own else self._exec(command, how, cancel, loop)
        if own and result.restarted and result.state in ("succeeded", "failed"):
            self._untold.put(result.advice)
        return replace(result, stdout=output.text("stdout"), stderr=output.text("stderr"), truncated=output.overflowed)

    def _run(self, command: Command, how: ExecOptions, cancel: Event) -> Result:
        if isinstance(command, str) and len(command.encode()) > _MAX_SCRIPT and how.get("stdin") is None:
            command, how = 'eval "$(cat)"', {**how, "stdin": command}
        workspace = self.open(cancel)
        try:
            result = workspace._exec(command, False, how, cancel)
        except WorkspaceGone as e:
            # The program's own words name methods of Workspace, which an adapter does not have.
            raise WorkspaceGone(f"the workspace {self.name} is gone, with its files; start a new conversation") from e
        assert isinstance(result, Result)
        if result.restarted:
            log.warning("playpen: %s", "; ".join(result.notes))
        return result

    def _with_untold_losses(self, result: Result) -> Result:
        with suppress(Empty):
            while True:
                result = replace(result, restarted=True, advice=self._untold.get_nowait() + result.advice)
        return result

    def _answer_without_running(
        self, block: Block, on_output: OnOutput | None, cancel: Event, loop: asyncio.AbstractEventLoop | None
    ) -> Result | None:
        if not ask(self._approve, block, cancel, loop):
            return _mock.result(1, _mock.NOT_APPROVED, on_output)
        if self.mock is not None:
            return _mock.result(*_mock.answer(self.mock, block), on_output)
        return None


def with_advice(output: str, result: Result) -> str:
    """Returns the output with the result's advice after it, on lines of its own."""
    needs_line_end = output and result.advice and not output.endswith("\n")
    return output + ("\n" if needs_line_end else "") + result.advice
