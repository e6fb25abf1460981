"""One session of the OpenAI Agents SDK, in a live workspace."""

from __future__ import annotations

import asyncio
import io
import itertools
import math
import posixpath
import shlex
from contextlib import AsyncExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Literal, cast

from agents.sandbox import errors
from agents.sandbox.files import FileEntry
from agents.sandbox.session import BaseSandboxSession, SandboxSessionState
from agents.sandbox.session.pty_types import PtyExecUpdate, clamp_pty_yield_time_ms, resolve_pty_write_yield_time_ms
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User
from agents.sandbox.util.parse_utils import parse_ls_la

from . import _mock, _openai_snapshots
from ._approval import Approver, ask
from ._commands import ExecOptions
from ._errors import Error
from ._link import lands_changes, log
from ._openai_processes import Process, new_keyboard, on_terminal
from ._output import Chunk
from ._remote import Remote
from ._result import Block, Result
from ._threads import in_thread
from ._workspace import Workspace

ONE_USER = "a Playpen sandbox has one user and no sudo; leave out run_as, user, and the manifest's users and groups"

_CTRL_C = "\x03"
_OWN_TIMEOUT = 60
# Linux refuses an argument of 128 KiB.
_MAX_WORD = 100_000
_UNFIT_COMMAND = b"[playpen] This command did not run: it has a NUL or over 100,000 bytes. Put the data in a file.\n"
# This makes the manifest's root lead to the folder that holds the files, and then looks for bash.
_MAKE_ROOT = 'mkdir -p "$2" "$(dirname "$1")"; ln -sT "$2" "$1"; [ "$1" -ef "$2" ] || exit; command -v bash; exit 0'


class State(SandboxSessionState):
    """What the SDK saves of a session. It holds no settings, so it cannot widen the policy of whoever resumes it."""

    type: Literal["playpen"] = "playpen"
    workspace: str


class Session(BaseSandboxSession):
    """A `shared` workspace is the client's. Any other is stopped and removed with the session."""

    state: State

    def __init__(self, state: State, remote: Remote, approve: Approver | None, shared: bool) -> None:
        self.state = state
        self._remote, self._approve, self._shared = remote, approve, shared
        self._starting = self._started = self._has_bash = self._unsaved = False
        self._env: dict[str, str] = {}
        self._processes: dict[int, Process] = {}
        self._process_ids = itertools.count(1000)
        self._forwards = AsyncExitStack()
        self._endpoints: dict[int, ExposedPortEndpoint] = {}
        # What the model has yet to be told.
        self._news = ""

    @property
    def _folder(self) -> str:
        """Where the files under the manifest's root really are."""
        root = posixpath.normpath(self.state.manifest.root)
        return root if PurePosixPath(root).is_relative_to("/work") else "/work"

    # Its life.

    async def start(self) -> None:
        self._starting = True
        # In work_dir, the files of a manifest or a snapshot would replace the results of an earlier session.
        before = lands_changes.set(False)
        try:
            if self._remote.mock is None:
                await super().start()
            self._started = True
        finally:
            self._starting = False
            lands_changes.reset(before)

    async def running(self) -> bool:
        if not self._started or self._remote.mock is not None:
            return self._started
        return (await self._describe())["live"]

    async def remove(self) -> None:
        """Removes its own workspace, unless that has the only copy of files that were to be saved."""
        await self._before_shutdown()
        if not (self._shared or self._unsaved) and self._remote.mock is None:
            await Workspace(self._remote.name).aremove()

    async def _describe(self) -> dict[str, bool]:
        return await in_thread(lambda _: Workspace(self._remote.name)._link.describe())

    async def _ensure_backend_started(self) -> None:
        was_ours = self.state.workspace == self._remote.name and self.state.workspace_root_ready
        self.state.workspace_root_ready = was_ours and (await self._describe())["exists"]
        self.state.workspace = self._remote.name
        self._set_start_state_preserved(self.state.workspace_root_ready)
        await self._remote.aopen()

    async def _prepare_backend_workspace(self) -> None:
        root = posixpath.normpath(self.state.manifest.root)
        self._env = {"PWD": root, **await self.state.manifest.environment.resolve()}
        result = await self._own_command(["sh", "-c", _MAKE_ROOT, "sh", root, self._folder])
        if not result.ok:
            message = f"cannot make the manifest's root, {root}; give Manifest(root='/work')\n{result.answer}"
            raise errors.WorkspaceStartError(path=Path(root), message=message)
        self._has_bash = bool(result.stdout)

    async def _after_start_failed(self) -> None:
        """Removes a workspace that is half filled, so that no later session takes it for the whole."""
        if not (self._shared or self._workspace_state_preserved_on_start()):
            with suppress(Error):
                await self._remote.aclose()

    async def _before_shutdown(self) -> None:
        self._started = False
        await self.pty_terminate_all()
        self._endpoints.clear()
        await self._forwards.aclose()

    async def _shutdown_backend(self) -> None:
        if self._remote.opened and not self._shared and (await self._describe())["live"]:
            await (await self._remote.aopen()).astop()

    # Commands.

    def _prepare_exec_command(
        self, *command: str | Path, shell: bool | list[str], user: str | User | None
    ) -> list[str]:
        _check_user(user)
        # Models write bash, whatever the shell is called.
        if self._has_bash and shell in (True, ["sh", "-c"]):
            shell = ["bash", "-lc" if shell is True else "-c"]
        return super()._prepare_exec_command(*command, shell=shell, user=None)

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        words = [str(word) for word in command]
        if not self._starting and not await self._approved(shlex.join(words)):
            return ExecResult(stdout=b"", stderr=_mock.NOT_APPROVED.encode(), exit_code=1)
        output = {"stdout": bytearray(), "stderr": bytearray()}

        def hear(chunk: Chunk) -> None:
            output[chunk.stream] += chunk.data

        result = await self._run(words, {"timeout": timeout, "on_output": hear})
        if result.state == "timed_out":
            raise errors.ExecTimeoutError(command=words, timeout_s=timeout, context={"output": result.answer})
        self._keep_news(result)
        stderr = bytes(output["stderr"]) + result.advice.encode()
        return ExecResult(stdout=bytes(output["stdout"]), stderr=stderr, exit_code=result.exit_code)

    async def _run(self, command: list[str], how: ExecOptions) -> Result:
        how["cwd"], how["env"] = self._folder, self._env
        try:
            return await self._remote.aexec(command, **how)
        except Error as e:
            raise errors.ExecTransportError(command=command, message=str(e), cause=e) from e

    async def _own_command(self, command: list[str], stdin: str | None = None) -> Result:
        """Runs a command that is not the model's, and so needs no approval."""
        workspace = await self._remote.aopen()
        result = await workspace.aexec(command, stdin=stdin, timeout=_OWN_TIMEOUT)
        self._keep_news(result)
        return result

    async def _approved(self, code: str) -> bool:
        loop = asyncio.get_running_loop()
        return await in_thread(lambda cancel: ask(self._approve, Block(code, "bash", ""), cancel, loop))

    def _keep_news(self, result: Result) -> None:
        """Keeps word of a loss that has come to a command whose output the model may never see."""
        if result.restarted:
            self._news += result.advice

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        words = self._prepare_exec_command(*command, shell=shell, user=user)
        if any("\0" in word or len(word.encode()) > _MAX_WORD for word in words):
            return PtyExecUpdate(None, _UNFIT_COMMAND, 1, None)
        if not await self._approved(shlex.join(words)):
            return PtyExecUpdate(None, _mock.NOT_APPROVED.encode(), 1, None)
        keyboard = None
        if tty and self._remote.mock is None:
            keyboard = new_keyboard()
            await self._own_command(["mkfifo", keyboard])
            words = on_terminal(words, keyboard)
        process_id = next(self._process_ids)
        self._processes[process_id] = Process(
            lambda hear: self._run(words, {"timeout": timeout, "merge": True, "on_output": hear}), keyboard
        )
        wait = clamp_pty_yield_time_ms(_milliseconds(10 if yield_time_s is None else yield_time_s))
        return await self._update(process_id, wait, max_output_tokens)

    async def pty_write_stdin(
        self, *, session_id: int, chars: str, yield_time_s: float | None = None, max_output_tokens: int | None = None
    ) -> PtyExecUpdate:
        process = self._resolve_pty_session_entry(pty_processes=self._processes, session_id=session_id)
        if chars and not process.ended:
            await self._type(process, chars)
        wait = resolve_pty_write_yield_time_ms(yield_time_ms=_milliseconds(yield_time_s or 0), input_empty=not chars)
        return await self._update(session_id, wait, max_output_tokens)

    async def pty_terminate_all(self) -> None:
        processes, self._processes = self._processes, {}
        await asyncio.gather(*(process.kill() for process in processes.values()))

    async def _type(self, process: Process, chars: str) -> None:
        if process.keyboard is None and chars == _CTRL_C:
            await process.kill()
        elif process.keyboard is None:
            raise RuntimeError("stdin is not available for this process")  # The SDK looks for these very words.
        elif await self._approved(chars):  # What is typed into a shell is code too.
            await self._own_command(["sh", "-c", '[ -p "$1" ] && cat > "$1"', "sh", process.keyboard], chars)
        else:
            self._news += _mock.NOT_APPROVED

    async def _update(self, process_id: int, milliseconds: int, max_tokens: int | None) -> PtyExecUpdate:
        process = self._resolve_pty_session_entry(pty_processes=self._processes, session_id=process_id)
        news, self._news = self._news, ""
        update = await process.update(process_id, milliseconds / 1000, max_tokens, news)
        if update.exit_code is not None:
            self._processes.pop(process_id, None)
        return update

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        if port not in self._endpoints:
            try:
                workspace = await self._remote.aopen()
                address = await self._forwards.enter_async_context(workspace.aforward(port))
            except Error as e:
                raise errors.ExposedPortUnavailableError(
                    port=port, exposed_ports=self.state.exposed_ports, reason="backend_unavailable", cause=e
                ) from e
            host, _, local_port = address.rpartition(":")
            self._endpoints[port] = ExposedPortEndpoint(host, int(local_port))
        return self._endpoints[port]

    # Files.

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        _check_user(user)
        path = self.normalize_path(path)
        try:
            return io.BytesIO(await (await self._remote.aopen()).aread(path))
        except FileNotFoundError as e:
            raise errors.WorkspaceReadNotFoundError(path=path, cause=e) from e
        except (OSError, Error) as e:
            raise errors.WorkspaceArchiveReadError(path=path, context={"reason": str(e)}, cause=e) from e

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        _check_user(user)
        path = self.normalize_path(path, for_write=True)
        stream = cast(IO[bytes], coerce_write_payload(path=path, data=data).stream)
        content = b"".join(iter(lambda: stream.read(1 << 20), b""))
        try:
            await (await self._remote.aopen()).awrite(path, content)
        except (OSError, Error) as e:
            raise errors.WorkspaceArchiveWriteError(path=path, message=str(e), cause=e) from e

    async def ls(self, path: Path | str, *, user: str | User | None = None) -> list[FileEntry]:
        root = self._workspace_root_path()
        if self.normalize_path(path) != root:
            return await super().ls(path, user=user)
        # The root is a link, which `ls` would show in place of the files.
        _check_user(user)
        result = await self._exec_checked_nonzero("env", "LC_ALL=C", "TIME_STYLE=locale", "ls", "-la", self._folder)
        return parse_ls_la(result.stdout.decode(errors="replace"), base=str(root))

    # Snapshots.

    async def _persist_snapshot(self) -> None:
        if self._remote.mock is None:
            self._unsaved = True
            await super()._persist_snapshot()
            self._unsaved = False

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        return False

    async def _can_skip_snapshot_restore_on_resume(self, *, is_running: bool) -> bool:
        """A workspace that is still there is at least as new as its snapshot."""
        return True

    async def _restore_snapshot_into_workspace_on_resume(self) -> None:
        if self._shared:
            raise Error(
                f"a snapshot may not replace the files of {self._remote.name}, since a diff would then undo your own "
                "edits; give the name= of the session's workspace, or leave out name= and source="
            )
        await super()._restore_snapshot_into_workspace_on_resume()

    async def _clear_workspace_root_on_resume(self) -> None:
        """Does nothing. Only a new workspace gets a snapshot, and all that it has is what `work_dir` has just sent."""

    async def persist_workspace(self) -> io.IOBase:
        try:
            workspace = await self._remote.aopen()
            return await _openai_snapshots.save(workspace, self._folder, self._persist_workspace_skip_relpaths())
        except (OSError, Error) as e:
            message = f"no snapshot was made of the workspace {self._remote.name}, so it is not removed: {e}"
            log.warning("playpen: %s", message)  # At the end of a run, the SDK drops the error.
            raise errors.WorkspaceArchiveWriteError(path=Path(self._folder), message=message, cause=e) from e

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        try:
            await _openai_snapshots.restore(await self._remote.aopen(), self._folder, cast(IO[bytes], data))
        except (OSError, Error) as e:
            message = f"the snapshot was not restored: {e}"
            raise errors.WorkspaceArchiveWriteError(path=Path(self._folder), message=message, cause=e) from e


def _check_user(user: str | User | None) -> None:
    if user:
        raise ValueError(ONE_USER)


def _milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)
