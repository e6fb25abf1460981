"""Run code that you do not trust on a machine that you can afford to lose.

This package speaks to the `playpen` program, which signs each job. Each public module in it is the adapter for the
agent framework of that name.
"""

from ._detached import Detached, Progress
from ._errors import Conflict, Error, NotInstalled, Refused, WorkspaceGone
from ._files import Entry
from ._options import Options
from ._output import Chunk
from ._result import Block, Connection, Denial, Output, Result, Skipped
from ._run import arun, run
from ._workspace import Workspace

__all__ = [
    "Block",
    "Chunk",
    "Conflict",
    "Connection",
    "Denial",
    "Detached",
    "Entry",
    "Error",
    "NotInstalled",
    "Options",
    "Output",
    "Progress",
    "Refused",
    "Result",
    "Skipped",
    "Workspace",
    "WorkspaceGone",
    "arun",
    "run",
]
