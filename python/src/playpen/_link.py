"""The life of one workspace on its machine, and the calls that reach it."""

from __future__ import annotations

import logging
import os
import secrets
import subprocess
import warnings
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from threading import Event, Lock
from typing import Any

from . import _child, _options
from ._errors import Error
from ._options import Options

HOST_TIMEOUT = 30
# These are the methods by which an adapter changes files.
_CHANGING = ("exec", "cell", "write", "delete")
_UNAPPLIED = (
    "playpen: removing the workspace %s, and with it the changes to %d file(s) that were not applied to %s; "
    "to keep such changes, apply them first, or give the workspace a name and do not close it"
)

log = logging.getLogger("playpen")
# This is false while an adapter fills a workspace with files that are not the model's work.
lands_changes = ContextVar("lands_changes", default=True)


class Link:
    """Starts a workspace at first use, if it is to be live, and removes a temporary one. Safe for several threads."""

    def __init__(self, name: str | None, options: Options, start: Mapping[str, Any] | None) -> None:
        self.name = "py-" + secrets.token_hex(8) if name is None else name
        self.options = options
        self.temporary = name is None
        # Whether its processes are ended when Python has gone, even if that was killed.
        self.ends_with_python = self.temporary
        # The process that has used it first. A forked child must leave its parent's workspace alone.
        self._owner: int | None = None
        # Once anything has run in it, a later call must not land in a new workspace of the same name.
        self.begun = False
        self.is_to_be_live = start is not None
        # Its changed files are sent before each call, and the files that a call changes land in it.
        self.work_dir: Path | None = None
        self._start = start
        self._started = self._sent = False
        self._starting = Lock()
        self._cleanup: weakref.finalize[[str, int], Link] | None = None

    def call(
        self,
        method: str,
        params: Mapping[str, Any],
        cancel: Event,
        limit: float | None = None,
        on_event: Callable[[_child.Message], None] = lambda _: None,
    ) -> Any:
        """Calls a method in the workspace. Limit is the longest that it may take, if that is not as for a run."""
        # These two are the way out of a conflict, so they must not first try to send the folder.
        if method not in ("diff", "apply") or not (self.begun or self.describe()["exists"]):
            self.prepare(cancel)

        def hear(event: _child.Message) -> None:
            _log_note(event)
            on_event(event)

        usual = _options.time_limit({"patience": self.options.get("patience")})
        if self.work_dir:
            work_dir = {"out": str(self.work_dir), "send_out": True}
            _child.call("send_work_dir", self.place() | work_dir, usual, cancel, hear)
            if method in _CHANGING and lands_changes.get() and not params.get("detach"):
                params = {**params, **work_dir}
        params = {**params, **self.lifetime()}
        return _child.call(method, {**self.place(), **params}, usual if limit is None else limit, cancel, hear)

    def place(self) -> dict[str, Any]:
        """Returns the parameters that say where the workspace is."""
        policy = _options.params(self.options)
        kept = ("local", "on", "wait", "patience", "secret_values", "labels")
        return {"workspace": self.name} | {name: policy[name] for name in kept}

    def lifetime(self) -> dict[str, bool]:
        """Returns the parameter that ties the workspace to Python. Each call has it, since the child may be new."""
        return {"ends_with_python": self.ends_with_python and self._owner == os.getpid()}

    def prepare(self, cancel: Event) -> None:
        """Starts a workspace that is to be live, unless that has been done."""
        self.will_be_used()
        if self.is_to_be_live and not self._started:
            self.start(cancel, again=False)

    def start(self, cancel: Event, again: bool = True) -> None:
        self.will_be_used()
        while not self._starting.acquire(timeout=_child.POLL):
            if cancel.is_set():
                raise Error("cancelled before the workspace was started")
        try:
            if again or not self._started:
                params = _options.params(self.options) | {"workspace": self.name, "resume": self.begun, "timeout": ""}
                limit = _options.time_limit({"patience": self.options.get("patience")})
                params |= {**(self._start or {}), **self.lifetime()}
                if self._sent and not again:  # Only its owner's own call may end in a conflict with the agent's work.
                    params["source"] = ""
                _child.call("start", params, limit, cancel, _log_note)
                self._started = self._sent = self.begun = True
        finally:
            self._starting.release()

    def stop(self) -> None:
        _child.call("stop", {"workspace": self.name}, HOST_TIMEOUT)
        self._started = False

    def describe(self) -> dict[str, bool]:
        """Returns whether it `exists` and is `live`, by the host's records."""
        answer: dict[str, bool] = _child.call("describe", {"workspace": self.name}, HOST_TIMEOUT)
        return answer

    def remove(self) -> None:
        _child.call("remove_workspace", {"workspace": self.name}, HOST_TIMEOUT)
        self.begun = self._started = self._sent = False
        self._owner = None
        if self._cleanup:
            self._cleanup.detach()
            self._cleanup = None

    def close(self) -> None:
        if self._cleanup:
            self.discard()

    def discard(self) -> None:
        """Removes it on its owner's behalf, with a warning if it holds changes to `source`."""
        if self._sent and self._start and self._start["source"]:
            with suppress(Error):  # It must be removed even if its machine is away.
                if count := _child.call("count_changes", self.place(), HOST_TIMEOUT):
                    log.warning(_UNAPPLIED, self.name, count, self._start["source"])
        self.remove()

    def will_be_used(self) -> None:
        self._owner = self._owner or os.getpid()
        if self.temporary and not self._cleanup:
            _child.find()
            self._cleanup = weakref.finalize(self, _abandon, self.name, os.getpid())


def _log_note(event: _child.Message) -> None:
    if "note" in event:
        log.warning("playpen: %s", event["note"])


def _abandon(name: str, owner: int) -> None:
    """Removes a workspace that nobody closed.

    It starts a process of its own, because it runs during garbage collection or at exit. There it may hold any lock,
    and can start no thread.
    """
    if os.getpid() != owner:  # A forked child must leave its parent's workspace alone.
        return
    try:
        command = [_child.find(), "workspaces", "remove", "--", name]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=HOST_TIMEOUT, check=False)
    except (Error, OSError, subprocess.TimeoutExpired) as e:
        warnings.warn(f"the workspace {name} is left to expire: {e}", stacklevel=1)
