"""The core of every adapter: blocks in, an exit code and words for the model out."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import wait
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Lock
from typing import TYPE_CHECKING, NamedTuple

from . import _block, _program, _words
from ._block import BadBlock, Block
from ._errors import Error, WorkspaceGone
from ._options import Options
from ._result import EXIT_CANCELLED, EXIT_PLAYPEN, Result
from ._run import StrPath, execute
from ._threads import in_thread
from ._workdir import WorkDir
from ._workspace import Workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_TIMEOUT = 60

Approver = Callable[[Block], bool | Awaitable[bool]]
Mock = str | Callable[[Block], str | tuple[int, str]]


class Settings(Options, total=False):
    """The keyword arguments of every adapter."""

    # Its files are sent to the workspace, and outputs land in it.
    work_dir: StrPath | None
    # Asked about each block before it is signed. Only True lets it run.
    approve: Approver | None
    # The output, or (exit code, output), to give in place of running a block.
    mock: Mock | None


class Answer(NamedTuple):
    exit_code: int
    output: str


@dataclass
class _Turn:
    """One batch of blocks, and what has come of it so far."""

    cancel: Event
    loop: asyncio.AbstractEventLoop | None
    output: str = ""
    notes: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def fail(self, exit_code: int, note: str) -> int:
        self.notes.append(note)
        return exit_code


class Session:
    """Holds one workspace. Safe for several threads; their batches run one at a time."""

    def __init__(
        self,
        *,
        work_dir: StrPath | None = None,
        approve: Approver | None = None,
        mock: Mock | None = None,
        **options: Unpack[Options],
    ) -> None:
        if options.get("timeout") is None:
            options["timeout"] = DEFAULT_TIMEOUT
        self.workspace = Workspace(**options)
        if mock is None:
            _program.find()
        self.work_dir = Path(Path("playpen-out", self.workspace.name) if work_dir is None else work_dir).resolve()
        self._inputs = None if work_dir is None else WorkDir(self.work_dir)
        self._approve, self._mock = approve, mock
        self._lock = Lock()
        self._unfinished: set[Event] = set()

    def execute(
        self,
        blocks: Iterable[tuple[str, str]],
        cancel: Event | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> Answer:
        """Runs each (code, language) until one fails. Raises only what `approve` or `mock` raise."""
        turn, exit_code = _Turn(cancel or Event(), loop), 0
        self._unfinished.add(turn.cancel)
        try:
            while not self._lock.acquire(timeout=_program.POLL):
                if turn.cancel.is_set():
                    return Answer(EXIT_CANCELLED, _words.compose("", [_words.CANCELLED], []))
            try:
                for code, language in blocks:
                    if exit_code := self._step(code, language, turn):
                        break
            finally:
                self._lock.release()
        finally:
            self._unfinished.discard(turn.cancel)
        return Answer(exit_code, _words.compose(turn.output, turn.notes, list(dict.fromkeys(turn.files))))

    async def aexecute(
        self, blocks: Iterable[tuple[str, str]], link: Callable[[Callable[[], None]], None] | None = None
    ) -> Answer:
        """Like `execute`. link is given a function that cancels the batch, and that never blocks."""
        loop = asyncio.get_running_loop()

        def work(cancel: Event) -> Answer:
            if link:
                link(cancel.set)
            return self.execute(blocks, cancel, loop)

        return await in_thread(work)

    def close(self) -> None:
        """Cancels what is running and removes the workspace. A later block starts in a new one."""
        for cancel in self._unfinished.copy():
            cancel.set()
        # A batch that holds out is waiting in `approve`, and will sign nothing now.
        locked = self._lock.acquire(timeout=_program.STOP_PATIENCE + 2)
        try:
            self._discard()
        finally:
            if locked:
                self._lock.release()

    async def aclose(self) -> None:
        await in_thread(lambda _: self.close())

    def _discard(self) -> None:
        if self._inputs:
            self._inputs.forget()
        self.workspace.close()

    def _step(self, code: str, language: str, turn: _Turn) -> int:
        try:
            block = _block.parse(code, language)
        except BadBlock as e:
            return turn.fail(1, f"This block did not run: {e}.")
        approved = not turn.cancel.is_set() and self._approved(block, turn)
        if turn.cancel.is_set():
            return turn.fail(EXIT_CANCELLED, _words.CANCELLED)
        if not approved:
            return turn.fail(1, _words.NOT_APPROVED)
        if self._mock is not None:
            answer = self._mock if isinstance(self._mock, str) else self._mock(block)
            exit_code, output = (0, answer) if isinstance(answer, str) else answer
            turn.output += output
            return exit_code
        try:
            result = self._run(block, turn.cancel)
        except BadBlock as e:
            return turn.fail(1, f"This block did not run: {e}.")
        except (Error, OSError) as e:
            return turn.fail(EXIT_PLAYPEN, _words.GONE if isinstance(e, WorkspaceGone) else _words.failure(e))
        turn.output += result.stderr + result.stdout  # The order of AutoGen's own executors.
        if self._inputs and (names := self._inputs.take_left_out()):
            turn.notes.append(_words.not_sent(names))
        turn.notes += _words.explain(result, self.workspace.options)
        turn.files += [output.path for output in result.outputs]
        return result.exit_code or (EXIT_PLAYPEN if result.dropped else 0)

    def _approved(self, block: Block, turn: _Turn) -> bool:
        verdict = True if self._approve is None else self._approve(block)
        if not inspect.isawaitable(verdict):
            return verdict is True
        if turn.loop is None:
            if inspect.iscoroutine(verdict):
                verdict.close()
            raise TypeError("this executor is synchronous, so approve= cannot be an async function")
        asked = asyncio.run_coroutine_threadsafe(asyncio.wait_for(verdict, None), turn.loop)
        while not wait([asked], _program.POLL).done:
            if turn.cancel.is_set():
                asked.cancel()
                return False
        return asked.result() is True

    def _run(self, block: Block, cancel: Event) -> Result:
        try:
            with TemporaryDirectory(prefix="playpen-") as temp:
                staged = self._inputs.stage(Path(temp)) if self._inputs else {}
                words = [f"--out={self.work_dir}", *block.stage(Path(temp))]
                result = self.workspace._use(lambda flags: execute([*flags, *words], self.workspace.options, cancel))
        except WorkspaceGone:
            self._discard()
            raise
        if self._inputs and result.machine:
            self._inputs.sent(staged, (output.path for output in result.outputs))
        return result
