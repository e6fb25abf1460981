"""Run code that you do not trust on a machine that you can afford to lose.

This package speaks to the `playpen` program, which signs each job. The adapters for
agent frameworks are `playpen.autogen`, `playpen.ag2classic` and `playpen.ag2`.
"""

from ._errors import Error, NotInstalled, Refused, WorkspaceGone
from ._options import Options
from ._result import Block, Denial, Output, Result, Skipped
from ._run import arun, run
from ._workspace import Workspace

__all__ = [
    "Block",
    "Denial",
    "Error",
    "NotInstalled",
    "Options",
    "Output",
    "Refused",
    "Result",
    "Skipped",
    "Workspace",
    "WorkspaceGone",
    "arun",
    "run",
]
