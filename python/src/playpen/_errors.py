"""What this package raises. A job that fails is a Result, not an exception."""

import errno


class Error(Exception):
    """Playpen itself failed."""


class NotInstalled(Error):
    """The `playpen` program was not found."""


class Refused(Error):
    """None of the job ran."""


class WorkspaceGone(Refused):
    """The workspace expired, was removed, or went with its machine. `Workspace.remove` starts it afresh."""


class BadBlock(Error, ValueError):
    """The code is empty, has an unknown language, or names a file outside the workspace."""


class Conflict(Error):
    """You and the workspace have changed the same files, so nothing was written."""


def from_message(error: dict[str, str]) -> Exception:
    """Returns the exception that the program has named."""
    if error["exception"] == "OSError":
        numbers = {name: number for number, name in errno.errorcode.items()}
        return OSError(numbers.get(error["errno"], errno.EIO), error["message"])
    known = {kind.__name__: kind for kind in (Refused, WorkspaceGone, BadBlock, Conflict)}
    return known.get(error["exception"], Error)(error["message"])
