"""Runs that share their files."""

from __future__ import annotations

import os
import secrets
import subprocess
import warnings
import weakref
from threading import Event
from typing import TYPE_CHECKING

from . import _child, _options
from ._errors import Error
from ._options import Options
from ._result import Result
from ._run import Call, StrPath, submit
from ._threads import in_thread

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_HOST_TIMEOUT = 30


class Workspace:
    """Keeps files and installed packages between runs, on one machine. Its first run creates it.

    With no name it is temporary: it is removed when closed or collected, or when Python exits.
    A named one lasts until `remove`. The options are the defaults of its runs.
    """

    def __init__(self, name: str | None = None, **options: Unpack[Options]) -> None:
        _options.check(options)
        self.name = "py-" + secrets.token_hex(8) if name is None else name
        self.options = options
        self._temporary = name is None
        self._begun = False
        self._cleanup: weakref.finalize[[str, int], Workspace] | None = None

    def run(self, script: StrPath | None = None, *args: str, **call: Unpack[Call]) -> Result:
        """Like `playpen.run`. Raises WorkspaceGone if the workspace was destroyed."""
        return self._submit(script, args, call, Event())

    async def arun(self, script: StrPath | None = None, *args: str, **call: Unpack[Call]) -> Result:
        """Like `run`. Cancelling the task kills the job."""
        return await in_thread(lambda cancel: self._submit(script, args, call, cancel))

    def remove(self) -> None:
        """Destroys it, if it exists, and stops its runs. The next run starts in an empty one."""
        _child.call("remove_workspace", {"workspace": self.name}, _HOST_TIMEOUT)
        self._begun = False
        if self._cleanup:
            self._cleanup.detach()
            self._cleanup = None

    def close(self) -> None:
        """Removes a temporary workspace."""
        if self._cleanup:
            self.remove()

    async def aclose(self) -> None:
        await in_thread(lambda _: self.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _submit(self, script: StrPath | None, args: tuple[str, ...], call: Call, cancel: Event) -> Result:
        self._will_be_used()
        # Once a run has begun in it, a later one must not land in a new workspace of the same name.
        place = {"workspace": self.name, "resume": self._begun}
        result = submit(script, args, {**self.options, **call}, place, cancel)
        self._begun = self._begun or bool(result.machine)
        return result

    def _will_be_used(self) -> None:
        if self._temporary and not self._cleanup:
            _child.find()
            self._cleanup = weakref.finalize(self, _abandon, self.name, os.getpid())


def _abandon(name: str, owner: int) -> None:
    """Removes a workspace that nobody closed.

    It starts a process of its own, because it runs during garbage collection or at exit. There it may hold any lock,
    and can start no thread.
    """
    if os.getpid() != owner:  # A forked child must leave its parent's workspace alone.
        return
    try:
        command = [_child.find(), "workspaces", "remove", "--", name]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_HOST_TIMEOUT, check=False)
    except (Error, OSError, subprocess.TimeoutExpired) as e:
        warnings.warn(f"the workspace {name} is left to expire: {e}", stacklevel=1)
