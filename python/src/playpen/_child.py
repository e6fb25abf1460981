"""Keeps one `playpen stdio` child process, and makes calls to it. internal/operator/stdio describes the messages."""

from __future__ import annotations

import itertools
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from tempfile import TemporaryFile
from threading import Event, Lock, Thread
from typing import Any

from . import _errors
from ._errors import Error, NotInstalled, Refused

VERSION = 2
# This is more than the report of a run that reaches every stated limit.
MAX_REPLY = 128 << 20
# Once it is told to stop, the program waits 5 seconds to hear that the job is dead.
STOP_TIMEOUT = 10.0
# A wait looks this often whether it was cancelled.
POLL = 0.05
# The child reads these when it starts, so a change in one of them needs a new child.
_VARIABLES = ("XDG_DATA_HOME", "HOME", "PATH", "TMPDIR", "COSIGN_PASSWORD")

Message = dict[str, Any]


def find() -> str:
    """Returns the path of $PLAYPEN_BIN, or else of `playpen` on $PATH."""
    named = os.environ.get("PLAYPEN_BIN")
    if path := shutil.which(named or "playpen"):
        return os.path.abspath(path)
    cause = f"$PLAYPEN_BIN is {named}, which is not a program" if named else "the playpen program is not on $PATH"
    raise NotInstalled(
        f"{cause}; run `make build` in Playpen's source folder, "
        "then add its bin/ to $PATH or set $PLAYPEN_BIN to bin/playpen"
    )


def host_variable() -> dict[str, str]:
    """Returns $PLAYPEN_HOME as an absolute path, if it is set."""
    home = os.environ.get("PLAYPEN_HOME")
    return {"PLAYPEN_HOME": os.path.abspath(home)} if home else {}


class _Child:
    """Two threads of its own do all reading and writing, so that an interrupted caller never leaves half a message."""

    def __init__(self, program: str, settings: object) -> None:
        self.settings = settings
        self.alive = True
        # `calls` has the inbox of each call that is under way. `_lock` guards it.
        self.calls: dict[int, SimpleQueue[Message]] = {}
        self.outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._stderr = TemporaryFile()  # noqa: SIM115 - The reading thread closes it.
        # In a session of its own it misses the terminal's Ctrl-C, and ends when its stdin does.
        self.process = subprocess.Popen(
            [program, "stdio"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            bufsize=0,
            cwd="/",
            env={**os.environ, **host_variable()},
            start_new_session=True,
        )
        _children.add(self)
        Thread(target=self._write, name="playpen", daemon=True).start()
        Thread(target=self._read, name="playpen", daemon=True).start()

    def end_if_unused(self) -> None:
        """Ends a child that has been replaced, once its calls are over. `_lock` must be held."""
        if self is not _current and not self.calls:
            self.outbox.put(None)

    def _write(self) -> None:
        assert self.process.stdin
        with self.process.stdin as pipe, suppress(OSError):
            for line in iter(self.outbox.get, None):
                unsent = memoryview(line)
                while unsent:
                    unsent = unsent[os.write(pipe.fileno(), unsent) :]

    def _read(self) -> None:
        assert self.process.stdout
        cause = ""
        with self.process.stdout as pipe, open(pipe.fileno(), "rb", closefd=False) as lines:
            try:
                while line := lines.readline(MAX_REPLY):
                    message = json.loads(line)
                    if inbox := self.calls.get(message["id"]):
                        inbox.put(message)
            except (ValueError, LookupError, TypeError):
                cause = "playpen printed something that is not a report, or is too long"
        self.process.kill()
        self.outbox.put(None)
        status = self.process.wait()
        with self._stderr:
            self._stderr.seek(0)
            said = self._stderr.read(2000).decode(errors="replace").strip().removeprefix("playpen: ")
        cause = cause or said or f"playpen ended with status {status} and no report"
        with _lock:
            self.alive = False
            _children.discard(self)
            for inbox in self.calls.values():
                inbox.put({"died": f"{cause}; check that $PLAYPEN_BIN names the program that goes with this package"})


_lock = Lock()
_children: set[_Child] = set()
_current: _Child | None = None
_ids = itertools.count(1)


def _forget_children() -> None:
    """Runs in a forked process, which must neither use its parent's children nor keep their pipes open."""
    global _current
    for child in _children:
        child.process.returncode = 0
        for pipe in (child.process.stdin, child.process.stdout):
            assert pipe
            pipe.close()
    _children.clear()
    _current = None
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_children)


class Call:
    """One call of a method. Leaving the `with` block early cancels it, and waits until its job is dead."""

    def __init__(self, method: str, params: Mapping[str, Any], on_event: Callable[[Message], None] | None = None):
        global _current
        self._id, self._on_event = next(_ids), on_event
        self._inbox: SimpleQueue[Message] = SimpleQueue()
        self._over = False
        self._run_id = ""
        request = self._encode({"version": VERSION, "method": method, "params": params})
        program = find()
        settings = (program, host_variable(), [os.environ.get(name) for name in _VARIABLES])
        with _lock:
            previous = _current
            if not (_current and _current.alive and _current.settings == settings):
                try:
                    _current = _Child(program, settings)
                except OSError as e:
                    raise Error(f"cannot start playpen: {e}") from e
            if previous:
                previous.end_if_unused()
            self._child = _current
            self._child.calls[self._id] = self._inbox
            self._child.outbox.put(request)

    def _encode(self, message: Message) -> bytes:
        try:
            return json.dumps({"id": self._id, **message}, ensure_ascii=False).encode() + b"\n"
        except UnicodeEncodeError as e:
            near = e.object[max(0, e.start - 30) : e.end]
            raise Refused(f"{near!a} is not UTF-8 text; rename it, or pass such data in a file") from None

    def send(self, **message: Any) -> None:
        self._child.outbox.put(self._encode(message))

    def receive(self, limit: float, cancel: Event | None = None) -> Message:
        """Returns the next result, question or address. Limit is the longest that the child may be silent."""
        deadline = time.monotonic() + limit + STOP_TIMEOUT
        while time.monotonic() < deadline:
            if cancel and cancel.is_set():
                self.send(cancel=True)
                cancel, deadline = None, time.monotonic() + STOP_TIMEOUT
            with suppress(Empty):
                message = self._inbox.get(timeout=POLL)
                if self._take(message):
                    return message
                deadline = time.monotonic() + limit + STOP_TIMEOUT
        self._over = True
        self._child.process.kill()
        raise Error("gave up, as playpen did not answer in time; check that playpen-serve is running")

    def _take(self, message: Message) -> bool:
        """Acts on a message, and returns whether it is for the caller."""
        self._over = any(kind in message for kind in ("result", "error", "died"))
        self._run_id = message.get("submitted", self._run_id)
        if "died" in message:
            if self._run_id:  # Nobody follows the run any more, so a new child stops it.
                with suppress(Error):
                    call("cancel_run", {"run_id": self._run_id}, 0)
            raise Error(message["died"])
        if "error" in message:
            raise _errors.from_message(message["error"])
        if self._on_event:
            self._on_event(message)
        return any(kind in message for kind in ("result", "approve", "address"))

    def __enter__(self) -> Call:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with suppress(Error, OSError):
                while not self._over:
                    self.send(cancel=True)
                    self.receive(0)
        finally:
            with _lock:
                del self._child.calls[self._id]
                self._child.end_if_unused()


def call(
    method: str,
    params: Mapping[str, Any],
    limit: float,
    cancel: Event | None = None,
    on_event: Callable[[Message], None] | None = None,
) -> Any:
    """Returns the result of a method that asks no questions."""
    with Call(method, params, on_event) as c:
        return c.receive(limit, cancel)["result"]
