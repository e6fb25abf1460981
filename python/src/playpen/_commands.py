"""The methods of a Workspace that run commands and cells, and reach their ports."""

from __future__ import annotations

import asyncio
import base64
import inspect
import math
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, asynccontextmanager, contextmanager
from threading import Event
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, overload

from . import _child, _options
from ._detached import Detached
from ._link import Link
from ._output import Chunk, OnOutput, Relay
from ._result import Result, from_report
from ._run import StrPath, absolute, as_file
from ._threads import in_thread

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A string goes to bash. A list is the command's own words.
Command = str | Sequence[StrPath]


class _Waiting(TypedDict, total=False):
    # In seconds. None is the workspace's own, and math.inf is no limit.
    timeout: float | None
    on_output: OnOutput | None
    # Globs for the changed files to bring back, and where those land.
    collect: Sequence[str] | None
    out: StrPath | None


class ExecOptions(_Waiting, total=False):
    cwd: StrPath | None
    env: Mapping[str, str] | None
    stdin: str | bytes | None
    merge: bool


class CellOptions(_Waiting, total=False):
    fresh: bool


W = TypeVar("W", ExecOptions, CellOptions)


class Commands:
    _link: Link

    @overload
    def exec(self, command: Command, *, detach: Literal[False] = False, **how: Unpack[ExecOptions]) -> Result: ...
    @overload
    def exec(self, command: Command, *, detach: Literal[True], **how: Unpack[ExecOptions]) -> Detached: ...
    def exec(self, command: Command, *, detach: bool = False, **how: Unpack[ExecOptions]) -> Result | Detached:
        """Runs a command. What it starts in the background lives on. A command that fails is a Result."""
        return self._exec(command, detach, how, Event())

    @overload
    async def aexec(
        self, command: Command, *, detach: Literal[False] = False, **how: Unpack[ExecOptions]
    ) -> Result: ...
    @overload
    async def aexec(self, command: Command, *, detach: Literal[True], **how: Unpack[ExecOptions]) -> Detached: ...
    async def aexec(self, command: Command, *, detach: bool = False, **how: Unpack[ExecOptions]) -> Result | Detached:
        """Like `exec`. Cancelling the task kills the command. `on_output` is called on the loop, and may be async."""
        loop = asyncio.get_running_loop()
        return await in_thread(lambda cancel: self._exec(command, detach, _on_loop(how, loop, cancel), cancel))

    def cell(self, code: str, **how: Unpack[CellOptions]) -> Result:
        """Runs Python in the interpreter that keeps its variables. `value` is the repr of its last expression."""
        return self._cell(code, how, Event())

    async def acell(self, code: str, **how: Unpack[CellOptions]) -> Result:
        loop = asyncio.get_running_loop()
        return await in_thread(lambda cancel: self._cell(code, _on_loop(how, loop, cancel), cancel))

    @contextmanager
    def forward(self, port: int, local_port: int = 0) -> Iterator[str]:
        """Gives an address on this computer's loopback that leads to that port. Do not trust what it serves."""
        with ExitStack() as forwarding:
            yield self._forward(forwarding, port, local_port, Event())

    @asynccontextmanager
    async def aforward(self, port: int, local_port: int = 0) -> AsyncIterator[str]:
        forwarding = ExitStack()
        try:
            yield await in_thread(lambda cancel: self._forward(forwarding, port, local_port, cancel))
        finally:
            await in_thread(lambda _: forwarding.close())

    def _exec(self, command: Command, detach: bool, how: ExecOptions, cancel: Event) -> Result | Detached:
        check_names(how, ExecOptions)
        words = ["bash", "-c", command] if isinstance(command, str) else [os.fspath(word) for word in command]
        if not words:
            raise ValueError("the command is empty; give a program and its arguments")
        if detach and how.get("on_output"):
            raise TypeError("on_output= and detach= do not go together; call poll() on the result for its output")
        env = {**(self._link.options.get("env") or {}), **(how.get("env") or {})}
        params = {"args": words, "path": os.fspath(how.get("cwd") or ""), "merge": bool(how.get("merge"))}
        with ExitStack() as cleanup:
            params["env"] = {str(name): str(value) for name, value in env.items()}
            if (stdin := how.get("stdin")) is not None:
                params["stdin_file"] = cleanup.enter_context(as_file(stdin))
            if detach:
                return Detached(self._link.call("exec", params | _limits(how, None) | {"detach": True}, cancel))
            return self._wait_for("exec", params, how, cancel)

    def _cell(self, code: str, how: CellOptions, cancel: Event) -> Result:
        check_names(how, CellOptions)
        params = {"code": base64.b64encode(code.encode()).decode(), "fresh": bool(how.get("fresh"))}
        return self._wait_for("cell", params, how, cancel)

    def _wait_for(self, method: str, params: Mapping[str, Any], how: _Waiting, cancel: Event) -> Result:
        options = self._link.options
        limits = _limits(how, options.get("timeout"))
        timeout = how.get("timeout") or options.get("timeout")
        limit = _options.time_limit({"timeout": timeout, "patience": options.get("patience")})
        relay = Relay(how.get("on_output"))
        streams = {"streams": how.get("on_output") is not None}
        report = self._link.call(method, {**params, **limits, **streams}, cancel, limit, relay.hear)
        relay.finish()
        return from_report(report)

    def _forward(self, forwarding: ExitStack, port: int, local_port: int, cancel: Event) -> str:
        if not (0 < port < 65536 and 0 <= local_port < 65536):
            raise ValueError(f"cannot forward {local_port}:{port}; a port is a number from 1 to 65535")
        self._link.prepare(cancel)
        params = self._link.place() | {"port": port, "local_port": local_port}
        call = forwarding.enter_context(_child.Call("forward", params))
        return str(call.receive(_options.time_limit({}), cancel).get("address"))


def check_names(how: Mapping[str, object], known: type) -> None:
    if unknown := sorted(how.keys() - known.__annotations__.keys()):
        raise TypeError(f"unknown option {unknown[0]!r}; the options are {', '.join(known.__annotations__)}")


def _limits(how: _Waiting, default_timeout: float | None) -> dict[str, Any]:
    """Returns the parameters that say how long a command may take, and what comes back from it."""
    timeout = default_timeout if how.get("timeout") is None else how["timeout"]
    if timeout != math.inf:
        _options.check({"timeout": timeout})
    if isinstance(how.get("collect"), str):
        raise TypeError(f"collect= takes a list; write collect=[{how['collect']!r}]")
    out = how.get("out")
    return {
        "timeout": "" if timeout in (None, math.inf) else f"{timeout:f}",
        "endless": timeout == math.inf,
        "collect": list(how.get("collect") or ()),
        "dir": os.getcwd(),
        "out": "" if out is None else absolute(out),
    }


def _on_loop(how: W, loop: asyncio.AbstractEventLoop, cancel: Event) -> W:
    """Returns the options with an `on_output` that another thread can call."""
    on_output = how.get("on_output")
    if on_output is None:
        return how

    async def give(chunk: Chunk) -> None:
        if inspect.isawaitable(answer := on_output(chunk)):
            await answer

    def from_thread(chunk: Chunk) -> None:
        if cancel.is_set():
            return
        given = asyncio.run_coroutine_threadsafe(give(chunk), loop)
        while not wait([given], _child.POLL).done:
            if cancel.is_set():
                given.cancel()
                return
        given.result()

    changed = how.copy()
    changed["on_output"] = from_thread
    return changed
