"""For LangChain's Deep Agents: `create_deep_agent(model, backend=Sandbox())`."""

from __future__ import annotations

import dataclasses
import errno
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ._adapter import missing
from ._errors import Error
from ._output import inert
from ._remote import MAX_OUTPUT, Remote, RemoteSettings, with_advice
from ._result import Result

try:
    from deepagents.backends import DEFAULT_EXECUTE_TIMEOUT, protocol
    from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
    from deepagents.backends.sandbox import BaseSandbox
except ImportError as e:
    raise missing(__name__, "deepagents>=0.7") from e

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Sandbox"]

# A model asks for no timeout with 0. It gets the longest that Deep Agents lets it name.
_LONGEST_TIMEOUT = 3600
_EXIT_NO_SUCH_PROGRAM = 127
_TRANSFER_ERRORS = {
    errno.ENOENT: protocol.FILE_NOT_FOUND,
    errno.EACCES: protocol.PERMISSION_DENIED,
    errno.EPERM: protocol.PERMISSION_DENIED,
    errno.EROFS: protocol.PERMISSION_DENIED,
    errno.EISDIR: protocol.IS_DIRECTORY,
    errno.ENOTDIR: protocol.INVALID_PATH,
}
# The file tools' scripts start in /work. Without -I, a json.py there would run in place of Python's own.
_ISOLATE_PYTHON = 'python3() { command python3 -I "$@"; }\n'

# BaseSandbox's file tools pass scripts to `execute` and parse what it returns. This is true while one of them runs.
_in_file_tool = ContextVar("in_file_tool", default=False)

Method = TypeVar("Method", bound=Callable[..., Any])


def _file_tool(method: Method, result_type: Callable[..., object]) -> Method:
    """Wraps a file tool of BaseSandbox, so that it sets `_in_file_tool` and returns a failure as its `error`."""

    @wraps(method)
    def plain(*args: Any, **kwargs: Any) -> Any:
        before = _in_file_tool.set(True)
        try:
            return _all_inert(method(*args, **kwargs))
        except Error as e:
            return result_type(error=str(e))
        finally:
            _in_file_tool.reset(before)

    @wraps(method)
    async def awaitable(*args: Any, **kwargs: Any) -> Any:
        before = _in_file_tool.set(True)
        try:
            return _all_inert(await method(*args, **kwargs))
        except Error as e:
            return result_type(error=str(e))
        finally:
            _in_file_tool.reset(before)

    return cast(Method, awaitable if inspect.iscoroutinefunction(method) else plain)


class Sandbox(BaseSandbox):
    """Runs commands and keeps files in one live workspace, which starts at first use.

    Leaving a `with` block removes a workspace that it has made. Otherwise one with no `name` goes when Python exits,
    and a named one stays.
    """

    def __init__(self, **settings: Unpack[RemoteSettings]) -> None:
        self._remote = Remote("deepagents", writable_root=True, **settings)
        self._timeout = settings.get("timeout") or DEFAULT_EXECUTE_TIMEOUT

    @property
    def name(self) -> str:
        """The name that `playpen workspaces` shows."""
        return self._remote.name

    @property
    def id(self) -> str:
        return self.name

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Runs a command in bash. Lines that start with [playpen] tell of a limit, a loss or a blocked network."""
        if _in_file_tool.get():
            script = _ISOLATE_PYTHON + command
            return _to_parse(self._remote.capture(script, own=True, merge=True, timeout=DEFAULT_EXECUTE_TIMEOUT))
        return _to_read(self._remote.exec(command, merge=True, timeout=self._seconds(timeout)))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Like `execute`. Cancelling the task kills the command."""
        if _in_file_tool.get():
            script = _ISOLATE_PYTHON + command
            return _to_parse(await self._remote.acapture(script, own=True, merge=True, timeout=DEFAULT_EXECUTE_TIMEOUT))
        return _to_read(await self._remote.aexec(command, merge=True, timeout=self._seconds(timeout)))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    ls = _file_tool(BaseSandbox.ls, protocol.LsResult)
    als = _file_tool(BaseSandbox.als, protocol.LsResult)
    read = _file_tool(BaseSandbox.read, protocol.ReadResult)
    aread = _file_tool(BaseSandbox.aread, protocol.ReadResult)
    write = _file_tool(BaseSandbox.write, protocol.WriteResult)
    awrite = _file_tool(BaseSandbox.awrite, protocol.WriteResult)
    edit = _file_tool(BaseSandbox.edit, protocol.EditResult)
    aedit = _file_tool(BaseSandbox.aedit, protocol.EditResult)
    grep = _file_tool(BaseSandbox.grep, protocol.GrepResult)
    agrep = _file_tool(BaseSandbox.agrep, protocol.GrepResult)
    glob = _file_tool(BaseSandbox.glob, protocol.GlobResult)
    aglob = _file_tool(BaseSandbox.aglob, protocol.GlobResult)
    # The inherited `adelete` calls this on a thread.
    delete = _file_tool(BaseSandbox.delete, protocol.DeleteResult)

    def close(self) -> None:
        """Removes a workspace that it has made."""
        self._remote.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _seconds(self, timeout: int | None) -> float:
        return self._timeout if timeout is None else timeout or _LONGEST_TIMEOUT

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not _is_valid(path):
            return FileUploadResponse(path, error=protocol.INVALID_PATH)
        try:
            self._remote.open().write(path, content)
        except (Error, OSError) as e:
            return FileUploadResponse(path, error=_transfer_error(e))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path, error=protocol.INVALID_PATH)
        try:
            return FileDownloadResponse(path, content=self._remote.open().read(path))
        except (Error, OSError) as e:
            return FileDownloadResponse(path, error=_transfer_error(e))


def _to_read(result: Result) -> ExecuteResponse:
    """Returns the response to a command of the model's."""
    return ExecuteResponse(inert(with_advice(result.stdout, result)), result.exit_code, result.truncated)


def _to_parse(result: Result) -> ExecuteResponse:
    """Returns the exact output of a file tool's script. The tools would take a part of it for the whole answer."""
    if result.truncated:
        raise Error(f"the answer is more than {MAX_OUTPUT >> 20} MiB; ask for less")
    if result.state not in ("succeeded", "failed"):
        raise Error(result.advice.strip() or result.state)
    if result.exit_code == _EXIT_NO_SUCH_PROGRAM:
        raise Error("Deep Agents' file tools need bash and python3 on the machine, or in the container")
    return ExecuteResponse(result.stdout, result.exit_code)


def _all_inert(value: Any) -> Any:
    """Returns a file tool's result with `inert` applied to all the text in it."""
    if isinstance(value, str):
        return inert(value)
    if isinstance(value, list):
        return [_all_inert(item) for item in value]
    if isinstance(value, dict):
        return {key: _all_inert(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        vars(value).update(_all_inert(vars(value)))
    return value


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "\0" not in path


def _transfer_error(error: Error | OSError) -> str:
    number = error.errno if isinstance(error, OSError) else None
    return _TRANSFER_ERRORS.get(number or 0, str(error))
