"""The core of every adapter. The playpen program checks the blocks, runs them and words the answer."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from threading import Event, Lock
from typing import TYPE_CHECKING

from . import _child, _mock, _options
from ._approval import Approver, ask
from ._commands import check_names
from ._errors import Error
from ._mock import Mock
from ._options import Options
from ._result import EXIT_CANCELLED, EXIT_PLAYPEN, Answer, Block
from ._run import StrPath, raw_block
from ._threads import in_thread
from ._work_dir import make_work_dir
from ._workspace import Workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_TIMEOUT = 60


class Settings(Options, total=False):
    """The keyword arguments of every adapter."""

    # Its files are sent to the workspace, and outputs land in it.
    work_dir: StrPath | None
    # Asked about each block before it is signed. Only True lets it run.
    approve: Approver | None
    # The output, or (exit code, output), to give in place of running a block.
    mock: Mock | None


class BlockSettings(Settings, total=False):
    """The keyword arguments of the adapters that are given blocks of code."""

    # Runs Python blocks as cells, so that their variables last.
    stateful: bool


class Session:
    """Holds one workspace. Safe for several threads; their batches run one at a time."""

    def __init__(
        self,
        *,
        work_dir: StrPath | None = None,
        approve: Approver | None = None,
        mock: Mock | None = None,
        stateful: bool = False,
        **options: Unpack[Options],
    ) -> None:
        check_names(options, BlockSettings)
        if options.get("timeout") is None:
            options["timeout"] = DEFAULT_TIMEOUT
        self.workspace = Workspace(**options)
        if mock is None:
            _child.find()
        self._sends_work_dir = work_dir is not None
        if work_dir is None:
            self.work_dir = Path("playpen-out", self.workspace.name).resolve()
        else:
            self.work_dir = make_work_dir(work_dir, check=mock is None)
        # The program keeps no state between calls. It hands over what it has learned after each block.
        self._memory: object = {}
        self._approve, self._mock = approve, mock
        self._stateful = bool(stateful)
        self._lock = Lock()
        self._unfinished: set[Event] = set()

    def execute(
        self,
        blocks: Iterable[tuple[str, str]],
        cancel: Event | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> Answer:
        """Runs each (code, language) until one fails. Raises only what `approve` or `mock` raise."""
        cancel = cancel or Event()
        self._unfinished.add(cancel)
        try:
            while not self._lock.acquire(timeout=_child.POLL):
                if cancel.is_set():
                    return Answer(EXIT_CANCELLED, _mock.CANCELLED)
            try:
                approve = partial(ask, self._approve, cancel=cancel, loop=loop)
                if self._mock is not None:
                    return _mock.execute(blocks, self._mock, approve, cancel)
                return self._execute(blocks, approve, cancel)
            finally:
                self._lock.release()
        finally:
            self._unfinished.discard(cancel)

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
        # A batch that still holds the lock after this time is waiting in `approve`, and will sign nothing now.
        locked = self._lock.acquire(timeout=_child.STOP_TIMEOUT + 2)
        try:
            self.workspace.close()
            self._memory = {}
        finally:
            if locked:
                self._lock.release()

    async def aclose(self) -> None:
        await in_thread(lambda _: self.close())

    def _execute(self, blocks: Iterable[tuple[str, str]], approve: Callable[[Block], bool], cancel: Event) -> Answer:
        options, approving = self.workspace.options, False
        params = {
            "blocks": [raw_block(code, language) for code, language in blocks],
            "workspace": self.workspace.name,
            "memory_of_session": self._memory,
            "out": str(self.work_dir),
            "send_out": self._sends_work_dir,
            "stateful": self._stateful,
            "ask": self._approve is not None,
        }
        if cancel.is_set():
            return Answer(EXIT_CANCELLED, _mock.CANCELLED)
        try:
            self.workspace._link.will_be_used()
            params |= self.workspace._link.lifetime()
            with _child.Call("execute", params | _options.params(options), self._remember) as call:
                while "approve" in (message := call.receive(_options.time_limit(options), cancel)):
                    approving = True
                    approved = approve(Block(**message["approve"]))
                    approving = False
                    if not cancel.is_set():
                        call.send(approved=approved)
            return Answer(**message["result"])
        except Error as e:
            if approving:
                raise
            # The program words every other failure, but here it is missing or has died.
            note = f"Playpen could not run this block: {e}. Changing the code will not help; tell the user."
            return Answer(EXIT_PLAYPEN, f"[playpen] {note}\n")

    def _remember(self, event: _child.Message) -> None:
        self._memory = event.get("memory", self._memory)
