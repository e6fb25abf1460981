"""A command that nobody waits for."""

from __future__ import annotations

import time
from dataclasses import dataclass

from . import _child
from ._link import HOST_TIMEOUT
from ._threads import in_thread


@dataclass(frozen=True)
class Progress:
    """A detached command as it stands. `exit_code` is None until it has ended."""

    state: str
    exit_code: int | None
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Detached:
    """What `exec(detach=True)` returns. `id` is for `playpen logs` and `playpen cancel`."""

    id: str

    def poll(self) -> Progress:
        """Returns its state, and its output so far."""
        report = _child.call("show_run", {"run_id": self.id}, HOST_TIMEOUT)
        return Progress(report["state"], report["exit_code"], report["stdout"], report["stderr"])

    def cancel(self) -> None:
        """Kills it and all that it started, and waits a few seconds for that."""
        if self.poll().exit_code is None:
            _child.call("cancel_run", {"run_id": self.id}, HOST_TIMEOUT)
        deadline = time.monotonic() + _child.STOP_TIMEOUT
        while self.poll().exit_code is None and time.monotonic() < deadline:
            time.sleep(_child.POLL)

    async def apoll(self) -> Progress:
        return await in_thread(lambda _: self.poll())

    async def acancel(self) -> None:
        await in_thread(lambda _: self.cancel())
