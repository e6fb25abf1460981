"""Runs that share their files."""

from __future__ import annotations

import os
import secrets
import warnings
import weakref
from collections.abc import Callable
from threading import Event
from typing import TYPE_CHECKING

from . import _options, _program
from ._errors import Error, Refused, WorkspaceGone
from ._options import Options
from ._result import Result
from ._run import Call, StrPath, submit
from ._threads import in_thread

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_HOST_PATIENCE = 30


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
        _remove(self.name)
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
        return self._use(lambda flags: submit(script, args, {**self.options, **call}, flags, cancel))

    def _use(self, run: Callable[[list[str]], Result]) -> Result:
        """Gives run the flags that put it in this workspace, and not in a later one of its name."""
        if self._temporary and not self._cleanup:
            _program.find()
            self._cleanup = weakref.finalize(self, _abandon, self.name, os.getpid())
        try:
            result = run([f"--workspace={self.name}", *(["--resume"] if self._begun else [])])
        except Refused as e:
            if (state := _state(self.name)) == "destroyed" or (self._begun and state is None):
                raise WorkspaceGone(*e.args) from None
            raise
        self._begun = self._begun or bool(result.machine)
        return result


def _state(name: str) -> str | None:
    """Returns None if there is no such workspace, or no host at all."""
    reply = _program.call(["workspaces", "--json"], _HOST_PATIENCE)
    if reply.overdue:
        raise Error(reply.complaint())
    return next((w["state"] for w in reply.document() or () if w["name"].lower() == name.lower()), None)


def _remove(name: str) -> None:
    reply = _program.call(["workspaces", "remove", "--", name], _HOST_PATIENCE)
    if reply.status != 0 and _state(name):
        raise Error(reply.complaint())


def _abandon(name: str, owner: int) -> None:
    if os.getpid() != owner:  # A forked child must leave its parent's workspace alone.
        return
    try:
        _remove(name)
    except Error as e:
        warnings.warn(f"the workspace {name} is left to expire: {e}", stacklevel=1)
