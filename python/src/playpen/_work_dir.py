"""A folder whose files go to a workspace, and in which its outputs land. The playpen program does the copying."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from threading import Event, Lock
from typing import Any

from . import _child
from ._errors import Error
from ._run import StrPath


def check_work_dir(path: Path) -> None:
    try:
        _child.call("check_work_dir", {"out": str(path)}, 30)
    except Error as e:
        raise ValueError(*e.args) from None


class WorkDir:
    """Holds what the program has learned of the folder, for commands that may run side by side."""

    def __init__(self, path: StrPath) -> None:
        self._path = Path(path).resolve()
        check_work_dir(self._path)
        self._path.mkdir(parents=True, exist_ok=True)
        self._seen: dict[str, object] = {}
        self._sending = Lock()

    def params(self) -> dict[str, Any]:
        return {"out": str(self._path), "send_out": True, "memory_of_session": {"seen": self._seen.copy()}}

    def send(self, call: Callable[[dict[str, Any]], Any], cancel: Event) -> None:
        """Sends what has changed. Two threads must not both send a file, as the second could undo an edit."""
        while not self._sending.acquire(timeout=_child.POLL):
            if cancel.is_set():
                raise Error("cancelled before work_dir was sent")
        try:
            self._seen.update(call(self.params()))
        finally:
            self._sending.release()

    def hear(self, event: _child.Message) -> None:
        self._seen.update(event.get("seen", {}))
