"""Finds and calls the `playpen` program."""

from __future__ import annotations

import json
import os
import selectors
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Event
from typing import Any

from ._errors import Error, NotInstalled

# More than the report of a run that reaches every stated limit.
MAX_REPLY = 128 << 20
# Once told to stop, the program waits 5 seconds to hear that the job is dead.
STOP_PATIENCE = 10.0
# How often a wait looks whether it was cancelled.
POLL = 0.05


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


@dataclass(frozen=True)
class Reply:
    """How one call of the program ended."""

    status: int
    stdout: bytes
    stderr: bytes
    overdue: bool

    def document(self) -> Any:
        """Returns the JSON that was printed, or None."""
        try:
            return json.loads(self.stdout)
        except ValueError:
            return None

    def complaint(self) -> str:
        if self.overdue:
            return "playpen did not answer in time; check that playpen-serve is running"
        words = self.stderr[-2000:].decode(errors="replace").strip().removeprefix("playpen: ")
        return words or f"playpen ended with status {self.status} and no report; check that $PLAYPEN_BIN names it"


def call(args: Sequence[str], limit: float, cancel: Event | None = None) -> Reply:
    """Runs the program. After limit seconds, on cancel, or on any exception, it is made to cancel its job."""
    try:
        # In a session of its own it misses the terminal's Ctrl-C. Ours would be its
        # second signal, which ends it before the job.
        process = subprocess.Popen(
            [find(), *args],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as e:
        raise Error(f"cannot start playpen: {e}") from e
    stdout, stderr = bytearray(), bytearray()
    cancel, overdue = cancel or Event(), False
    with process, selectors.DefaultSelector() as pipes:
        assert process.stdout
        assert process.stderr
        pipes.register(process.stdout, selectors.EVENT_READ, stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr)
        try:
            overdue = not _drain(pipes, limit, cancel) and not cancel.is_set()
        finally:
            try:
                if pipes.get_map():
                    process.terminate()
                    _drain(pipes, STOP_PATIENCE, Event())
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
            finally:
                process.kill()
    return Reply(process.returncode, bytes(stdout), bytes(stderr), overdue)


def _drain(pipes: selectors.BaseSelector, limit: float, cancel: Event) -> bool:
    """Reads into each pipe's buffer, and returns whether all have ended."""
    deadline = time.monotonic() + limit
    while pipes.get_map():
        if cancel.is_set() or time.monotonic() > deadline:
            return False
        for pipe, _ in pipes.select(POLL):
            if not (data := os.read(pipe.fd, 1 << 16)):
                pipes.unregister(pipe.fileobj)
            elif len(pipe.data) + len(data) > MAX_REPLY:
                raise Error(f"playpen printed more than {MAX_REPLY >> 20} MiB; check that $PLAYPEN_BIN names it")
            pipe.data.extend(data)
    return True
