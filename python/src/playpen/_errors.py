"""What this package raises. A job that fails is a Result, not an exception."""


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
