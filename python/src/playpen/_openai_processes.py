"""The commands of the OpenAI Agents SDK's shell tool, which go on while the model does other things."""

from __future__ import annotations

import asyncio
import re
import secrets
from collections.abc import Callable, Coroutine
from threading import Lock
from typing import Any

from agents.sandbox.session.pty_types import PtyExecUpdate, truncate_text_by_tokens

from ._output import Chunk, OnOutput, inert
from ._result import EXIT_CANCELLED, Result

DEFAULT_TOKENS = 10_000
# Of the output that the model has not read, this much of the start and of the end is held.
_HELD = 512 << 10
# These sequences set a colour or move the cursor, and would only be noise to the model.
_STYLING = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")

# This runs a command on a terminal of its own, and types there whatever is written to a FIFO.
_ON_TERMINAL = """
import os, pty, sys
os.dup2(os.open(sys.argv[1], os.O_RDWR), 0)
try:
    status = pty.spawn(sys.argv[2:])
finally:
    os.unlink(sys.argv[1])
sys.exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
"""


def new_keyboard() -> str:
    """Returns a path for the FIFO that a terminal's input goes through."""
    return f"/tmp/playpen-keys-{secrets.token_hex(8)}"


def on_terminal(command: list[str], keyboard: str) -> list[str]:
    return ["python3", "-I", "-c", _ON_TERMINAL, keyboard, *command]


class Process:
    """A command under way, and its output since the model last looked. `keyboard` is None without a terminal."""

    def __init__(self, run: Callable[[OnOutput], Coroutine[Any, Any, Result]], keyboard: str | None) -> None:
        self.keyboard = keyboard
        self._lock = Lock()
        self._unread = bytearray()
        self._left_out = 0
        self._task = asyncio.create_task(run(self._hear))

    @property
    def ended(self) -> bool:
        return self._task.done()

    async def update(self, process_id: int, seconds: float, max_tokens: int | None, news: str) -> PtyExecUpdate:
        """Waits that long at most for its end, and returns what it has written. `news` comes after that."""
        await asyncio.wait([self._task], timeout=seconds)
        exit_code = None
        if self._task.cancelled():
            exit_code = EXIT_CANCELLED
        elif self._task.done():
            result = self._task.result()
            exit_code, news = result.exit_code, news + result.advice
        output, tokens = truncate_text_by_tokens(self._take_output(), max_tokens or DEFAULT_TOKENS)
        if news and output and not output.endswith("\n"):
            output += "\n"
        return PtyExecUpdate(process_id if exit_code is None else None, (output + news).encode(), exit_code, tokens)

    async def kill(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    def _hear(self, chunk: Chunk) -> None:
        with self._lock:
            self._unread += chunk.encode()
            self._left_out += len(self._unread[_HELD:-_HELD])
            del self._unread[_HELD:-_HELD]

    def _take_output(self) -> str:
        with self._lock:
            if self._left_out:
                self._unread[_HELD:_HELD] = b"\n[playpen: %d bytes cut here]\n" % self._left_out
            output = self._unread.decode(errors="replace")
            self._unread, self._left_out = bytearray(), 0
        return inert(_STYLING.sub("", output))
