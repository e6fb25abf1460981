"""For Pydantic AI: `agent.run(prompt, workspace=Backend())`."""

from __future__ import annotations

import errno
import math
import posixpath
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any

from ._adapter import missing
from ._errors import WorkspaceGone
from ._files import Entry
from ._output import inert
from ._remote import MAX_OUTPUT, Remote, RemoteSettings, with_advice
from ._workspace import Workspace

try:
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.workspaces import (
        CommandResult,
        FileEntry,
        WorkspaceOutputLimitError,
        WorkspaceRef,
        WorkspaceTimeoutError,
        WorkspaceUnavailableError,
    )
except ImportError as e:
    raise missing(__name__, "pydantic-ai-slim>=2.84") from e

if TYPE_CHECKING:
    from pydantic_ai import RunContext
    from typing_extensions import Self, Unpack

__all__ = ["Backend", "Workspaces"]

PROVIDER = "playpen"
WORKING_DIR = "/work"
# How many seconds a move or a copy may take.
_FILE_TIMEOUT = 600
_GENERATED_NAME = re.compile(r"py-[0-9a-f]{16}")

# Pydantic AI may drop a Backend and come back with its ref, so garbage collection must not remove the workspace.
_in_use: set[Remote] = set()


class Backend:
    """Runs commands and keeps files in one live workspace, which starts at first use.

    Leaving an `async with` block removes a workspace that it has made. Otherwise one with no `name` goes when Python
    exits, and a named one stays.
    """

    def __init__(self, **settings: Unpack[RemoteSettings]) -> None:
        self._remote = Remote("pydantic-ai", writable_root=True, **settings)
        self._timeout = settings.get("timeout") or math.inf

    @property
    def name(self) -> str:
        """The name that `playpen workspaces` shows."""
        return self._remote.name

    @property
    def ref(self) -> WorkspaceRef | None:
        """None until the workspace has been made, and then the same for good."""
        is_known = self._remote.created or not self._remote.may_make
        return WorkspaceRef(provider=PROVIDER, id=self.name) if is_known else None

    async def working_dir(self) -> str:
        if self._remote.mock is None:
            with self._reaching():
                await self._remote.aopen()
        return WORKING_DIR

    async def run(
        self,
        command: str | Sequence[str],
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        """Runs a command. Lines that start with [playpen] are added to stderr, and nothing is added to stdout."""
        if isinstance(command, str) != shell:
            raise TypeError("a command that is a string needs shell=True, and one that is a list needs shell=False")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError(f"timeout={timeout!r} is not a length of time; give seconds, or None for no limit")
        timeout = timeout or self._timeout
        with self._reaching():
            result = await self._remote.acapture(command, env=env, timeout=timeout)
        stdout, stderr = inert(result.stdout), inert(with_advice(result.stderr, result))
        if result.truncated:
            message = f"the command printed more than {MAX_OUTPUT >> 20} MiB; send its output to a file"
            raise WorkspaceOutputLimitError(message, limit=MAX_OUTPUT, stdout=stdout, stderr=stderr)
        if result.state == "timed_out":
            raise WorkspaceTimeoutError(f"the command timed out after {timeout:g} s", stdout=stdout, stderr=stderr)
        return CommandResult(exit_code=result.exit_code, stdout=stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        async with self._files() as files:
            return await files.aread(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._files() as files:
            await files.awrite(path, data)

    async def stat(self, path: str) -> FileEntry:
        async with self._files() as files:
            return _file_entry(path, await files.astat(path))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        async with self._files() as files:
            entries = await files.alist(path)
        return [_file_entry(posixpath.join(path, entry), entry) for entry in entries]

    async def make_dir(self, path: str) -> None:
        async with self._files() as files:
            await files.amkdir(path)

    async def remove(self, path: str) -> None:
        try:
            async with self._files() as files:
                await files.adelete(path)
        except OSError as e:
            if e.errno == errno.EINVAL:
                raise ValueError(f"cannot remove {path!r}, as it is or holds the working folder") from e
            raise

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except OSError as e:
            if e.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return False
            raise
        return True

    async def realpath(self, path: str) -> str:
        return (await self._use_program("realpath", "-mz", "--", path)).removesuffix("\0")

    # Without these two, Pydantic AI would pass each file through this computer, and lose execute bits and links.
    async def move(self, src: str, dst: str) -> None:
        await self.make_dir(posixpath.dirname(dst))
        await self._use_program("mv", "-fT", "--", src, dst)

    async def copy(self, src: str, dst: str) -> None:
        await self.make_dir(posixpath.dirname(dst))
        await self._use_program("cp", "-RPT", "--preserve=mode", "--remove-destination", "--", src, dst)

    async def aclose(self) -> None:
        """Removes a workspace that it has made."""
        await self._remote.aclose()
        _in_use.discard(self._remote)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @asynccontextmanager
    async def _files(self) -> AsyncIterator[Workspace]:
        with self._reaching():
            yield await self._remote.aopen()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """Surrounds every use of the workspace."""
        if self._remote.temporary:
            _in_use.add(self._remote)
        try:
            yield
        except WorkspaceGone as e:
            message = f"there is no workspace named {self.name!r} now; use a new Backend, or workspace='new'"
            raise WorkspaceUnavailableError(message) from e

    async def _use_program(self, *words: str) -> str:
        with self._reaching():
            result = await self._remote.acapture(words, own=True, timeout=_FILE_TIMEOUT)
        if not result.ok or result.truncated:
            raise OSError(inert(result.error or result.stderr[:1000].strip() or f"{words[0]} has failed"))
        return result.stdout


class Workspaces(AbstractCapability[Any]):
    """A capability that gives each conversation a workspace, and finds it again from the message history.

    It takes the settings of Backend. Its workspaces outlast Python, until they are removed or expire.
    """

    def __init__(self, **settings: Unpack[RemoteSettings]) -> None:
        Backend(**settings)  # A mistake in the settings is raised here, and not in the first run.
        self._settings = settings

    def get_workspace(self, ctx: RunContext[Any], *, ref: WorkspaceRef | None) -> Backend | None:
        if ref is None:
            backend = Backend(**self._settings)
            backend._remote.keep()
            return backend
        if not self._owns(ref):
            return None
        settings = self._settings.copy()
        settings["name"], settings["source"] = ref.id, None
        backend = Backend(**settings)
        backend._remote.may_make = False
        return backend

    def _owns(self, ref: WorkspaceRef) -> bool:
        """A message history may come from a stranger, so it cannot lead to a workspace whose name can be guessed."""
        name = self._settings.get("name")
        is_our_name = ref.id == name if name else bool(_GENERATED_NAME.fullmatch(ref.id))
        return ref.provider == PROVIDER and is_our_name


def _file_entry(path: str, entry: Entry) -> FileEntry:
    size = None if entry.is_dir else entry.size
    return FileEntry(name=posixpath.basename(path.rstrip("/")), path=path, is_dir=entry.is_dir, size=size)
