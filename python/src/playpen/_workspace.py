"""Runs that share their files, and in a live workspace their processes and variables too."""

from __future__ import annotations

import builtins
import os
from threading import Event
from typing import TYPE_CHECKING

from . import _options
from ._commands import Commands
from ._files import Files
from ._link import Link
from ._options import Options
from ._result import Result
from ._run import Call, StrPath, absolute, submit
from ._threads import in_thread

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Workspace(Commands, Files):
    """Keeps files and installed packages between runs, on one machine. Its first use creates it.

    With `live=True` its sandbox stays up, for `exec`, `cell` and `forward`. `source` is a folder to copy into it, for
    `diff` and `apply`, and `writable_root` lets commands make folders such as /workspace. Either implies `live`.

    With no name it is temporary: it is removed when closed or collected, or when Python exits.
    A named one lasts until `remove`. The options are the defaults of its runs, and the policy of a live one.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        live: bool = False,
        source: StrPath | None = None,
        writable_root: bool = False,
        **options: Unpack[Options],
    ) -> None:
        _options.check(options)
        if source == "":
            raise ValueError("source= is empty; name a folder, or give None")
        start = {"source": "" if source is None else absolute(source), "writable_root": writable_root}
        self._link = Link(name, options, start if live or any(start.values()) else None)
        self.name = self._link.name
        self.options = options

    def run(self, script: StrPath | None = None, *args: str, **call: Unpack[Call]) -> Result:
        """Like `playpen.run`. Raises WorkspaceGone if the workspace was destroyed."""
        return self._submit(script, args, call, Event())

    async def arun(self, script: StrPath | None = None, *args: str, **call: Unpack[Call]) -> Result:
        """Like `run`. Cancelling the task kills the job."""
        return await in_thread(lambda cancel: self._submit(script, args, call, cancel))

    def start(self) -> None:
        """Makes it live now. If it is already, this sends your newer edits in `source`."""
        self._link.start(Event())

    async def astart(self) -> None:
        await in_thread(self._link.start)

    def stop(self) -> None:
        """Ends its processes, and keeps its files. With `live=True`, its next use starts it again."""
        self._link.stop()

    async def astop(self) -> None:
        await in_thread(lambda _: self.stop())

    def diff(self) -> str:
        """Returns its changes to `source` as a unified diff. `apply` then writes exactly these."""
        return str(self._link.call("diff", {}, Event()))

    async def adiff(self) -> str:
        return str(await in_thread(lambda cancel: self._link.call("diff", {}, cancel)))

    def apply(self, *paths: StrPath) -> builtins.list[str]:
        """Writes the last diff into `source`, or the part of it at those paths, and returns the files' paths.

        With no such diff it takes one. It asks nobody, so never offer it to a model. Raises Conflict.
        """
        return self._apply(paths, Event())

    async def aapply(self, *paths: StrPath) -> builtins.list[str]:
        return await in_thread(lambda cancel: self._apply(paths, cancel))

    def remove(self) -> None:
        """Destroys it, if it exists, and stops its runs. The next run starts in an empty one."""
        self._link.remove()

    async def aremove(self) -> None:
        await in_thread(lambda _: self.remove())

    def close(self) -> None:
        """Removes a temporary workspace."""
        self._link.close()

    async def aclose(self) -> None:
        await in_thread(lambda _: self.close())

    def __enter__(self) -> Self:
        self._enter(Event())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await in_thread(self._enter)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _enter(self, cancel: Event) -> None:
        """Starts a workspace that is to be live. If that fails, no `with` block is there to close it."""
        try:
            if self._link.is_to_be_live:
                self._link.prepare(cancel)
        except BaseException:
            self.close()
            raise

    def _apply(self, paths: tuple[StrPath, ...], cancel: Event) -> builtins.list[str]:
        return list(self._link.call("apply", {"paths": [os.fspath(path) for path in paths]}, cancel))

    def _submit(self, script: StrPath | None, args: tuple[str, ...], call: Call, cancel: Event) -> Result:
        self._link.prepare(cancel)
        place = {"workspace": self.name, "resume": self._link.begun, **self._link.lifetime()}
        result = submit(script, args, {**self.options, **call}, place, cancel)
        self._link.begun = self._link.begun or bool(result.machine)
        return result
