"""The methods of a Workspace that use its files. A relative path starts at /work, and errors are the usual OSErrors."""

from __future__ import annotations

import base64
import builtins
import os
from threading import Event
from typing import Any

from ._link import Link
from ._run import StrPath, as_file
from ._threads import in_thread


class Entry(str):
    """The name of a file in a workspace. But for `is_link`, its attributes describe what a link leads to."""

    is_dir: bool
    is_link: bool
    size: int
    # The permission bits, and the time of the last change in ISO 8601.
    mode: int
    modified: str

    @property
    def name(self) -> str:
        return str(self)


def _entry(info: dict[str, Any]) -> Entry:
    entry = Entry(info["name"])
    entry.is_dir, entry.is_link = info["is_folder"], info["is_link"]
    entry.size, entry.mode, entry.modified = info["size"], info["mode"], info["modified"]
    return entry


class Files:
    _link: Link

    def read(self, path: StrPath) -> bytes:
        """Returns the content of a file of up to 64 MiB."""
        return base64.b64decode(self._use("read", path) or "")

    def write(self, path: StrPath, data: str | bytes) -> None:
        """Writes a file, and makes its folders. One that is there keeps its mode."""
        self._write(path, data, None)

    def list(self, path: StrPath = ".") -> builtins.list[Entry]:
        """Returns the names in a folder, sorted."""
        return [_entry(info) for info in self._use("list", path) or ()]

    def stat(self, path: StrPath) -> Entry:
        return _entry(self._use("stat", path))

    def mkdir(self, path: StrPath) -> None:
        """Makes a folder and those above it, unless they are there."""
        self._use("mkdir", path)

    def delete(self, path: StrPath) -> None:
        """Removes a file, a link, or a folder with all that is in it."""
        self._use("delete", path)

    def upload(self, local: StrPath, path: StrPath = "") -> None:
        """Copies a file or a folder in, as `playpen cp` does."""
        os.stat(_local(local))
        self._use("put", path, target=_local(local))

    def download(self, path: StrPath, local: StrPath) -> None:
        """Copies a file or a folder out, as `playpen cp` does."""
        self._use("get", path, target=_local(local))

    async def aread(self, path: StrPath) -> bytes:
        return base64.b64decode(await self._ause("read", path) or "")

    async def awrite(self, path: StrPath, data: str | bytes) -> None:
        await in_thread(lambda cancel: self._write(path, data, cancel))

    async def alist(self, path: StrPath = ".") -> builtins.list[Entry]:
        return [_entry(info) for info in await self._ause("list", path) or ()]

    async def astat(self, path: StrPath) -> Entry:
        return _entry(await self._ause("stat", path))

    async def amkdir(self, path: StrPath) -> None:
        await self._ause("mkdir", path)

    async def adelete(self, path: StrPath) -> None:
        await self._ause("delete", path)

    async def aupload(self, local: StrPath, path: StrPath = "") -> None:
        os.stat(_local(local))
        await self._ause("put", path, target=_local(local))

    async def adownload(self, path: StrPath, local: StrPath) -> None:
        await self._ause("get", path, target=_local(local))

    def _write(self, path: StrPath, data: str | bytes, cancel: Event | None) -> None:
        with as_file(data) as content:
            self._use("write", path, cancel, stdin_file=content)

    def _use(self, method: str, path: StrPath, cancel: Event | None = None, **params: str) -> Any:
        if "\0" in os.fspath(path):
            raise ValueError(f"the path {path!r} holds a NUL character, which no file's name can")
        return self._link.call(method, {"path": os.fspath(path), **params}, cancel or Event())

    async def _ause(self, method: str, path: StrPath, **params: str) -> Any:
        return await in_thread(lambda cancel: self._use(method, path, cancel, **params))


def _local(path: StrPath) -> str:
    """Makes a path absolute, and keeps a "/" or a "/." at its end, which mean something to a copy."""
    return os.path.join(os.getcwd(), os.path.expanduser(path))
